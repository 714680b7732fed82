"""Each task's own temporary folder."""

import os
import pwd
import re
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

_OWN_FOLDER = re.compile(r"/rmbus-task-[0-9a-f]{8}-")
# Neither command follows a link or enters another file system. The first opens up folders that are read-only.
_REMOVE = 'find "$0" -xdev -type d ! -perm -700 -exec chmod u+rwx {} ";"; exec find "$0" -xdev -delete'


def is_scratch(path: str) -> bool:
    """Whether it is in some task's own folder, on any node."""
    return bool(_OWN_FOLDER.search(path))


class Scratch:
    def __init__(self, folder_code: str) -> None:
        self._parent = os.environ.get("TMPDIR") or "/tmp"
        self._prefix = f"rmbus-task-{folder_code}-"

    def make(self, owner: pwd.struct_passwd | None) -> str:
        folder = tempfile.mkdtemp(prefix=self._prefix, dir=self._parent)
        if owner:
            os.chown(folder, owner.pw_uid, owner.pw_gid)
        return folder

    def remove(self, folder: str) -> None:
        """A full folder may take minutes, so a child removes it. That runs as its owner, who can't misuse it."""
        with suppress(OSError):
            os.rmdir(folder)  # noqa: PTH106
            return
        with suppress(OSError):
            found = os.lstat(folder)
            is_own = found.st_uid == os.geteuid()
            remover = subprocess.Popen(
                ["/bin/sh", "-c", _REMOVE, folder],
                cwd="/",
                env={"PATH": os.defpath},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                user=None if is_own else found.st_uid,
                group=None if is_own else found.st_gid,
                extra_groups=None if is_own else [],
            )
            remover.returncode = 0  # The supervisor reaps its children itself.

    def remove_all(self) -> None:
        """What an earlier supervisor of this state folder has left."""
        for folder in Path(self._parent).glob(self._prefix + "*"):
            self.remove(str(folder))
