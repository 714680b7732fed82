"""The file of `srun --multi-prog`, in which each line has a range of tasks and their command."""

import shlex
from pathlib import Path

from rmbus.messages.indexes import Indexes
from rmbus.slurm.errors import Failure

_LONGEST_FILE = 60_000


def multi_prog(name: str, arguments: list[str], tasks: int) -> list[str]:
    """One command for all tasks, in which a shell picks each task's own. Raises Failure."""
    try:
        with Path(name).open(encoding="utf-8-sig") as file:
            if len(text := file.read(_LONGEST_FILE + 1)) > _LONGEST_FILE:
                raise Failure(f"configuration file {name} has more than {_LONGEST_FILE} characters")
    except (OSError, UnicodeError) as error:
        raise Failure(f"Unable to open configuration file {name}: {getattr(error, 'strerror', error)}") from None
    left, cases = set(range(tasks)), []
    for number, line in enumerate(text.replace("\\\n", " ").splitlines(), 1):
        try:
            if words := _words(line):
                cases += _cases(words, left)
        except ValueError as error:
            raise Failure(f"Line {number} of configuration file {name} invalid: {error}") from None
    if left:
        raise Failure(f"Configuration file {name} invalid, no record for task id {min(left)}")
    return ["/bin/sh", "-c", f"case $SLURM_PROCID in {' '.join(cases)} esac", name, *arguments]


def _words(line: str) -> list[str]:
    """Only single quotes group words."""
    reader = shlex.shlex(line, posix=True)
    reader.whitespace_split, reader.quotes = True, "'"
    return list(reader)


def _cases(words: list[str], left: set[int]) -> list[str]:
    """Its tasks are taken out of `left`. %t is a task's number, and %o its place in the line's list."""
    if len(words) < 2:
        raise ValueError("it has no command")
    listed = Indexes.of(left) if words[0] == "*" else Indexes.parse(words[0], "its list of tasks")
    own = sorted(task for task in left if task in listed)
    left.difference_update(own)
    by_command: dict[str, list[str]] = {}
    for task in own:
        command = shlex.join(words[1:]).replace("%t", str(task)).replace("%o", str(listed.position(task)))
        by_command.setdefault(command, []).append(str(task))
    return [f'{"|".join(tasks)}) exec {command} "$@";;' for command, tasks in by_command.items()]
