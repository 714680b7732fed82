"""Each task's own temporary folder.

Making and removing a folder can cost more than a short task does, as the file system has to find and free a block. So
a folder that its task has left as it found it gets a new name, and is kept for a moment for its owner's next task.
"""

import os
import pwd
import re
import secrets
import stat
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

_OWN_FOLDER = re.compile(r"/rmbus-task-[0-9a-f]{8}-")
_PRIVATE_FOLDER = stat.S_IFDIR | 0o700
# Neither command follows a link or enters another file system. The first opens up folders that are read-only.
_REMOVE = 'find "$0" -xdev -type d ! -perm -700 -exec chmod u+rwx {} ";"; exec find "$0" -xdev -delete'


def is_scratch(path: str) -> bool:
    """Whether it is in some task's own folder, on any node."""
    return bool(_OWN_FOLDER.search(path))


class Scratch:
    def __init__(self, folder_code: str) -> None:
        self._parent = os.environ.get("TMPDIR") or "/tmp"
        self._prefix = f"rmbus-task-{folder_code}-"
        self._spares: dict[str, tuple[int, int]] = {}  # Each with its user and group.

    @property
    def has_spares(self) -> bool:
        return bool(self._spares)

    def make(self, owner: pwd.struct_passwd | None) -> str:
        ids = (owner.pw_uid, owner.pw_gid) if owner else (os.geteuid(), os.getegid())
        if spare := next((folder for folder, its_ids in self._spares.items() if its_ids == ids), None):
            del self._spares[spare]
            return spare
        folder = tempfile.mkdtemp(prefix=self._prefix, dir=self._parent)
        if owner:
            os.chown(folder, owner.pw_uid, owner.pw_gid)
        return folder

    def give_back(self, folder: str) -> None:
        with suppress(OSError):
            spare = f"{self._parent}/{self._prefix}{secrets.token_hex(8)}"
            os.rename(folder, spare)  # noqa: PTH104
            folder, found = spare, os.lstat(spare)
            if found.st_mode == _PRIVATE_FOLDER and _is_empty(spare):
                self._spares[spare] = found.st_uid, found.st_gid
                return
        self._remove(folder)

    def remove_spares(self) -> None:
        while self._spares:
            self._remove(self._spares.popitem()[0])

    def remove_all(self) -> None:
        """What an earlier supervisor of this state folder has left."""
        for folder in Path(self._parent).glob(self._prefix + "*"):
            self._remove(str(folder))

    def _remove(self, folder: str) -> None:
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


def _is_empty(folder: str) -> bool:
    with os.scandir(folder) as entries:
        return next(entries, None) is None and not os.listxattr(folder)
