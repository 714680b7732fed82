"""Command lines, read from a table as GNU's getopt_long reads them."""

import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from rmbus.slurm.errors import Exit, Failure, tell, warn
from rmbus.slurm.notes import CLUSTER_NAME
from rmbus.version import VERSION

SLURM_VERSION = "22.05.8"  # The release whose behaviour the commands follow. Tools choose their flags by it.

_SPELLING = re.compile(r"(?:-(?P<letter>\S) )?--(?P<name>[\w-]+)(?P<aliases>(?: --[\w-]+)*)(?P<value>=|\[=)?")


class Flag:
    """`spelling` is like `-H --hold`, `-t --time=TIME`, `--nice[=N]` or, with an alias, `-j --jobs --job=LIST`.

    A flag with a `refusal` fails the command, and one with `advice` gets a warning. Each says why it has no effect.
    """

    def __init__(self, spelling: str, help: str = "", *, refusal: str = "", advice: str = "") -> None:
        found = _SPELLING.match(spelling)
        assert found, spelling
        self.spelling, self.help, self.refusal, self.advice = spelling, help, refusal, advice
        self.name: str = found["name"]
        self.letter: str | None = found["letter"]
        self.names = [self.name, *(alias[2:] for alias in found["aliases"].split())]
        self.takes_value, self.needs_value = bool(found["value"]), found["value"] == "="


def refused(reason: str, *spellings: str) -> list[Flag]:
    return [Flag(each, refusal=reason) for each in spellings]


def advisory(reason: str, *spellings: str) -> list[Flag]:
    return [Flag(each, advice=reason) for each in spellings]


class Option(NamedTuple):
    """A flag as it was given, by its first long name. `place` says where, if not on the command line."""

    name: str
    value: str = ""
    place: str = ""


class Options(dict[str, str]):
    """The last value of each flag, in the order that those came. A flag without a value has an empty one."""

    def __init__(self, given: Iterable[Option] = ()) -> None:
        self.given = list(given)
        for name, value, _ in self.given:
            self.pop(name, None)
            self[name] = value

    def every(self, name: str) -> list[str]:
        return [each.value for each in self.given if each.name == name]

    def listed(self, name: str) -> list[str]:
        """The items of its last value, which commas separate."""
        return [item.strip() for item in self.get(name, "").split(",") if item.strip()]

    def last_of(self, *names: str) -> str | None:
        """Which of these flags came last."""
        return next((name for name in reversed(self) if name in names), None)

    def place_of(self, name: str) -> str:
        """Such as " (line 3)", to end a message about this flag."""
        place = next((each.place for each in reversed(self.given) if each.name == name), "")
        return f" ({place})" if place else ""


def require_this_cluster(options: Options) -> None:
    if set(options.get("clusters", "all").split(",")).isdisjoint(("", "all", CLUSTER_NAME)):
        cause = f"it reaches one cluster, which is named {CLUSTER_NAME}{options.place_of('clusters')}"
        raise Failure(f"--clusters={options['clusters'][:80]} is not supported by rmbus: {cause}")


class BadUsage(ValueError):
    """In getopt's words."""


_OWN_FLAGS = (Flag("--help", "Show this"), Flag("--usage", "The same"), Flag("-V --version", "Show the version"))


class Parser:
    """`usage` follows the command's name in its help, and `code` is its exit code after a wrong flag.

    It adds --help, --usage and -V --version, unless the table has them. Of two flags with one name, the later counts.
    """

    def __init__(self, command: str, usage: str, flags: Iterable[Flag], code: int = 1) -> None:
        self.command, self.usage, self.code = command, usage, code
        self.flags = {flag.name: flag for flag in (*_OWN_FLAGS, *flags)}
        self._by_name = {name: flag for flag in self.flags.values() for name in flag.names}
        self._by_letter = {flag.letter: flag for flag in self.flags.values() if flag.letter}

    def parse(self, arguments: list[str], *, permute: bool = True) -> tuple[Options, list[str]]:
        """The flags, and the other words. Without `permute`, the first of those ends the flags."""
        given, words = self.read_command_line(arguments, permute=permute)
        return self.settle(given), words

    def read_command_line(self, arguments: list[str], *, permute: bool = True) -> tuple[list[Option], list[str]]:
        """The first half of `parse`, for a command that has flags from elsewhere too. It answers --help."""
        try:
            given, words = self.read(arguments, permute=permute)
        except BadUsage as error:
            tell(self.command, error)
            print(f'Try "{self.command} --help" for more information', file=sys.stderr)
            raise Exit(self.code) from None
        for name, _, _ in given:
            if name in ("help", "usage", "version"):
                print(f"slurm {SLURM_VERSION} (rmbus {VERSION})" if name == "version" else self._help())
                raise Exit(0)
        return given, words

    def read_variables(self, flag_of: Mapping[str, str], environment: Mapping[str, str]) -> list[Option]:
        """The flags that variables stand for. One that takes no value is set by nothing, `yes` or a number but 0."""
        given = []
        for variable, name in flag_of.items():
            if (value := environment.get(variable)) is None:
                continue
            if self.flags[name].takes_value:
                if value or not self.flags[name].needs_value:
                    given.append(Option(name, value, f"${variable}"))
            elif re.fullmatch(r"|yes|-?0*[1-9]\d*", value, re.IGNORECASE):
                given.append(Option(name, "", f"${variable}"))
        return given

    def settle(self, given: Iterable[Option]) -> Options:
        """The second half of `parse`. It refuses what it must, and warns once for each kind of advice."""
        options = Options(given)
        ignored: dict[str, list[str]] = {}
        for flag in map(self.flags.__getitem__, options):
            if flag.refusal:
                message = f"--{flag.name} is not supported by rmbus: {flag.refusal}{options.place_of(flag.name)}"
                raise Failure(message, self.code)
            if flag.advice:
                ignored.setdefault(flag.advice, []).append(f"--{flag.name}")
        if "quiet" not in options:
            for advice, names in ignored.items():
                warn(self.command, f"{', '.join(names)} {'is' if len(names) == 1 else 'are'} ignored: {advice}")
        return options

    def read(self, arguments: Iterable[str], *, permute: bool = True) -> tuple[list[Option], list[str]]:
        """It prints nothing, and raises BadUsage."""
        given: list[Option] = []
        words: list[str] = []
        rest = iter(arguments)
        for word in rest:
            if word == "--":
                words += rest
            elif word.startswith("--"):
                given.append(self._read_long(word, rest))
            elif word.startswith("-") and word != "-":
                given += self._read_short(word, rest)
            else:
                words += [word] if permute else [word, *rest]
        return given, words

    def _read_long(self, word: str, rest: Iterator[str]) -> Option:
        name, equals, value = word[2:].partition("=")
        names = [name] if name in self._by_name else sorted(each for each in self._by_name if each.startswith(name))
        if not names:
            raise BadUsage(f"unrecognized option '{word[:200]}'")
        flag = self._by_name[names[0]]
        if any(self._by_name[each] is not flag for each in names):
            listed = " ".join(f"'--{each}'" for each in names)
            raise BadUsage(f"option '{word[:200]}' is ambiguous; possibilities: {listed}")
        if equals and not flag.takes_value:
            raise BadUsage(f"option '--{names[0]}' doesn't allow an argument")
        if flag.needs_value and not equals:
            value = _value_from(rest, f"option '--{names[0]}' requires an argument")
        return Option(flag.name, value)

    def _read_short(self, word: str, rest: Iterator[str]) -> Iterator[Option]:
        for end, letter in enumerate(word[1:], 2):
            if (flag := self._by_letter.get(letter)) is None:
                raise BadUsage(f"invalid option -- '{letter}'")
            if not flag.takes_value:
                yield Option(flag.name)
                continue
            value = word[end:]
            if flag.needs_value and not value:
                value = _value_from(rest, f"option requires an argument -- '{letter}'")
            yield Option(flag.name, value)
            return

    def _help(self) -> str:
        flags = sorted(self.flags.values(), key=lambda flag: flag.name)
        lines = [f"Usage: {self.command} {self.usage}", ""]
        for flag in flags:
            if not (flag.refusal or flag.advice):
                spelling = flag.spelling.replace(" --", ", --")
                lines.append(f"  {spelling if flag.letter else '    ' + spelling:<34} {flag.help}".rstrip())
        for title, names in (
            ("Ignored, with a warning", [flag.name for flag in flags if flag.advice]),
            ("Refused", [flag.name for flag in flags if flag.refusal]),
        ):
            if names:
                lines += ["", f"{title}:"]
                lines += ["  --" + " --".join(names[first : first + 6]) for first in range(0, len(names), 6)]
        return "\n".join([*lines, "", "This is rmbus's version of Slurm's command."])


def _value_from(rest: Iterator[str], complaint: str) -> str:
    if (value := next(rest, None)) is None:
        raise BadUsage(complaint)
    return value
