"""The #SBATCH lines of a script."""

import re
from collections.abc import Iterator

from rmbus.slurm.errors import Failure
from rmbus.slurm.syntax.flag_values import BAD_VALUE
from rmbus.slurm.syntax.flags import BadUsage, Option, Parser

_DIRECTIVE = re.compile(r"#(?:SBATCH|SLURM)(.*)")
_NEAR_MISS = re.compile(r"(?:\s+#SBATCH|(?i:#SBATCH))\s+-")
_OTHER_SYSTEM = re.compile(r"#(PBS|BSUB)\s+-")
_PIECE = re.compile(
    r"""\s+|\#.*|"(?P<double>(?:\\.|[^"\\])*)"|'(?P<single>(?:\\.|[^'\\])*)'|(?P<bare>\\.?|[^\s"'#\\]+)"""
)
_ONLY_ON_COMMAND_LINE = ("help", "usage", "version", "wrap")


class Directives:
    """Only those above the first command count. Making one raises Failure, which names the line."""

    def __init__(self, parser: Parser, script: str) -> None:
        self.options: list[Option] = []
        self.warnings: list[str] = []
        self.foreign: str | None = None  # The first directive of PBS or LSF, which Slurm would translate.
        words: list[tuple[str, int]] = []
        for number, line in enumerate(script.split("\n"), 1):
            if line.lstrip()[:1] not in ("", "#"):
                break
            if found := _DIRECTIVE.match(line):
                words += ((word, number) for word in _words(found[1], number))
            elif _NEAR_MISS.match(line) and not self.warnings:
                self.warnings.append(f"line {number} is a comment, as a directive starts with #SBATCH in column 1")
            elif found := _OTHER_SYSTEM.match(line):
                self.foreign = self.foreign or f"#{found[1]} (line {number})"
        self._read(parser, words)

    def _read(self, parser: Parser, words: list[tuple[str, int]]) -> None:
        """As in Slurm, a flag that ends a line takes its value from the next."""
        position = 0
        while position < len(words):
            word, number = words[position]
            place = f"line {number}"
            if word.lower() in ("hetjob", "packjob", ":"):
                raise Failure(f"{word} is not supported by rmbus: all of a job's nodes are alike ({place})", BAD_VALUE)
            try:
                given, stray, used = _one_flag(parser, [each for each, _ in words[position : position + 2]])
            except BadUsage as error:
                raise Failure(f"{error} ({place})", BAD_VALUE) from None
            if stray or any(each.name in _ONLY_ON_COMMAND_LINE for each in given):
                raise Failure(f"Invalid directive found in batch script: {word[:200]} ({place})", BAD_VALUE)
            self.options += (each._replace(place=place) for each in given)
            position += used


def _one_flag(parser: Parser, words: list[str]) -> tuple[list[Option], list[str], int]:
    """What the first word gives, with the second if it needs that for its value, and how many words that took."""
    try:
        return *parser.read(words[:1]), 1
    except BadUsage:
        return *parser.read(words), 2


def _words(text: str, number: int) -> Iterator[str]:
    """Quotes group words, a backslash keeps the next character, and a # starts a comment even within a word."""
    position = 0
    word: list[str] = []
    while position < len(text):
        if not (piece := _PIECE.match(text, position)):
            raise Failure(f"Unmatched `{text[position]}` in [{text[:200]}] (line {number})")
        position = piece.end()
        if piece.lastgroup:
            word.append(re.sub(r"\\(.?)", r"\1", piece[piece.lastgroup]))
        elif word:
            yield "".join(word)
            word = []
    if word:
        yield "".join(word)
