"""`rmbus slurm`."""

import shlex
import shutil
from pathlib import Path

import click

from rmbus.cli.output import printable, say
from rmbus.slurm.install import install as install_commands
from rmbus.slurm.start import COMMANDS


@click.group()
def slurm() -> None:
    """Run scripts and tools that were written for Slurm."""


@slurm.command()
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path))
def install(folder: Path) -> None:
    """Put sbatch, srun, squeue and Slurm's other commands in FOLDER. A real Slurm's files are never replaced."""
    try:
        install_commands(folder)
    except ValueError as error:
        raise click.ClickException(printable(error)) from None
    say(f"Installed {', '.join(COMMANDS)} in {folder}.")
    if not ((found := shutil.which("sbatch")) and Path(found).samefile(folder / "sbatch")):
        say(f"To use them: export PATH={shlex.quote(str(folder.absolute()))}:$PATH")
