"""The words of a command of scontrol's, and the records that it prints."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from rmbus.slurm.errors import Failure, printable, stop
from rmbus.slurm.syntax.flags import Options

Record = list[str]  # Its lines.


class Command(NamedTuple):
    name: str
    words: list[str]
    options: Options

    def required(self) -> list[str]:
        if not self.words:
            stop(f"too few arguments for keyword:{self.name}")
        return self.words

    def only_word(self) -> str | None:
        if len(self.words) > 1:
            stop(f"too many arguments for keyword:{self.name}")
        return self.words[0] if self.words else None

    def entity(self) -> tuple[str, list[str]]:
        """The first word and the others, from `job 7` or `job=7` alike."""
        first, *rest = self.required()
        name, equals, value = first.partition("=")
        return name, [value, *rest] if equals else rest

    def print_records(self, records: Iterable[Record]) -> None:
        between, end = (" ", "\n") if "oneliner" in self.options else ("\n   ", "\n\n")
        print("".join(between.join(map(printable, record)) + end for record in records), end="")


def keyword_in(word: str, keywords: Mapping[str, int]) -> str | None:
    """The keyword that this word starts, in any case. Each comes with the least length that it may be cut to."""
    found = (each for each, least in keywords.items() if len(word) >= least and each.startswith(word.lower()))
    return next(found, None)


def unsupported(what: str, why: object) -> Failure:
    return Failure(f"{what[:80]} is not supported by rmbus: {why}")
