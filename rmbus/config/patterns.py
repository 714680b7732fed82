"""Regular expressions that an admin writes, and that run on names that others choose."""

import math
import re
import time
import warnings
from dataclasses import dataclass, field

import regex

MAX_PATTERN_LENGTH = 4096
MAX_MATCH_SECONDS = 0.05
MAX_REPEATS = 100_000

_CHOICE = re.compile(r"[*+?{|]")
_REPEATED_GROUP = re.compile(r"\)[*+{]")
_LEAST_COUNT = re.compile(r"(\)?)\{([0-9]+)")


class TooSlow(Exception):
    """A match ran out of time."""


class TimeLimit:
    """The processor time for all the matches of one name. A busy machine doesn't use it up."""

    def __init__(self) -> None:
        self._end = time.thread_time() + MAX_MATCH_SECONDS

    def left(self) -> float:
        if (seconds := self._end - time.thread_time()) <= 0:
            raise TooSlow
        return seconds


@dataclass(frozen=True, slots=True)
class Pattern:
    text: str
    _compiled: "re.Pattern[str] | regex.Pattern[str]" = field(compare=False, repr=False)

    @staticmethod
    def of(text: str, flags: int = 0) -> "Pattern":
        """Raises ValueError with the cause.

        The syntax is that of `re`. Only `regex` can stop a match, but it takes six times as long to compile. So it is
        spared the patterns that have too few choices to backtrack for long, which most of a large file's are.
        """
        plain = compile_pattern(text, flags)
        if len(_CHOICE.findall(text)) <= 2 and not _REPEATED_GROUP.search(text):
            return Pattern(text, plain)
        # `regex` writes counted repeats out, and those of a group may be nested.
        counts = [(group, max(int(digits), 1)) for group, digits in _LEAST_COUNT.findall(text)]
        longest = max((count for group, count in counts if not group), default=1)
        if longest * math.prod(count for group, count in counts if group) > MAX_REPEATS:
            raise ValueError(f"its counted repeats multiply to more than {MAX_REPEATS}")
        try:
            return Pattern(text, regex.compile(text, flags, cache_pattern=False))
        except (regex.error, RecursionError) as error:
            raise ValueError(str(error)) from None

    def matches(self, name: str, limit: TimeLimit | None, *, in_part: bool = False) -> bool:
        """Raises TooSlow."""
        compiled, seconds = self._compiled, limit.left() if limit else None
        if isinstance(compiled, re.Pattern):
            return bool((compiled.search if in_part else compiled.fullmatch)(name))
        try:
            return bool((compiled.search if in_part else compiled.fullmatch)(name, timeout=seconds))
        except TimeoutError:
            raise TooSlow from None


def too_slow(subject: str, name: str) -> str:
    return (
        f"{subject} had not matched {name} after {MAX_MATCH_SECONDS * 1000:g} ms; an admin has to simplify it, "
        "as by not repeating a group whose parts can match the same text"
    )


def compile_pattern(text: str, flags: int = 0) -> re.Pattern[str]:
    """Raises ValueError with the cause."""
    if len(text) > MAX_PATTERN_LENGTH:
        raise ValueError(f"it is longer than {MAX_PATTERN_LENGTH} characters")
    try:
        # Python only warns of [[:digit:]] and of Java's [a-z&&[^x]], and then reads them as something else.
        with warnings.catch_warnings(action="error"):
            return re.compile(text, flags)
    except (re.error, Warning, RecursionError, OverflowError) as error:
        raise ValueError(str(error)) from None
