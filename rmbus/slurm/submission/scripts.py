"""Finding and reading a batch script. Each function raises Failure."""

import os
import sys
from pathlib import Path

from rmbus.client.inputs import read_script
from rmbus.slurm.errors import Failure, complain


def wrapped(command: str) -> str:
    return f"#!/bin/sh\n# This script was created by sbatch --wrap.\n\n{command}\n"


def read_batch_script(name: str | None, folder: str | None) -> str:
    """From standard input if there is no name. Line endings and a byte order mark from Windows are mended."""
    try:
        with find_script(name, folder).open("rb") if name else sys.stdin.buffer as file:
            text = read_script(file)
    except OSError:
        raise Failure(f"Unable to open file {name or 'stdin'}") from None
    except ValueError as error:
        raise Failure(f"The batch script can't be used: {error}") from None
    if not text.strip():
        raise Failure("Batch script contains only whitespace!" if text else "Batch script is empty!")
    if not (text.startswith("#!") and text.partition("\n")[0][2:].strip()):
        complain("sbatch", "This does not look like a batch script.  The first")
        complain("sbatch", "line must start with #! followed by the path to an interpreter.")
        raise Failure("For instance: #!/bin/sh")
    return text


def find_script(name: str, folder: str | None) -> Path:
    """Slurm looks in the folder of --chdir, in this one, and then on PATH."""
    folders = [folder or ".", ".", *([] if name.startswith(".") else os.get_exec_path())]
    return next((path for each in folders if os.access(path := Path(each, name), os.R_OK)), Path(name))
