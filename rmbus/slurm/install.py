"""Putting Slurm's commands into a folder."""

import os
import sys
from pathlib import Path

from rmbus.slurm.start import COMMANDS

_MARK = "# Written by `rmbus slurm install`."
_LONGEST_FIRST_LINE = 255  # Linux reads no more of a #! line.


def install(folder: Path) -> None:
    """Replaces those of an earlier install, and nothing else. Raises ValueError."""
    # -E keeps a job's `module load python` from breaking the commands. A shell in between would drop the functions
    # that the user has exported, such as `module` itself.
    first_line = f"#!{sys.executable} -E"
    if len(sys.executable.split()) > 1 or len(os.fsencode(first_line)) > _LONGEST_FIRST_LINE:
        raise ValueError(f"{sys.executable} can't be named in a #! line; install rmbus at a short path with no spaces")
    if others := [name for name in COMMANDS if os.path.lexists(folder / name) and not _is_ours(folder / name)]:
        raise ValueError(f"{folder} has {', '.join(others)} already, which rmbus did not write; name another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name in COMMANDS:
        draft = folder / f".{name}.{os.getpid()}"
        draft.write_text(f'{first_line}\n{_MARK}\nfrom rmbus.slurm.start import start\n\nstart("{name}")\n')
        draft.chmod(0o755)
        draft.replace(folder / name)


def _is_ours(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return _MARK.encode() in file.read(1024).splitlines()
