"""Checkpoint and backup files."""

import os
import tempfile
from pathlib import Path

from rmbus.journal.archive import from_archive, to_archive
from rmbus.journal.frames import JournalError
from rmbus.journal.history import History


def read_history(path: Path) -> History:
    try:
        return from_archive(path.read_bytes())
    except JournalError as error:
        raise JournalError(f"{path} can't be used, and was left as it is: {error}") from None


def write_history(path: Path, history: History) -> None:
    """After a power cut the file is whole, whether it is the old one or the new."""
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.writelines(to_archive(history))
            file.flush()
            os.fsync(descriptor)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
