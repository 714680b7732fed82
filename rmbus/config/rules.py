"""Submission rules: lines of `[USER@]HOST NL=label Q=class TA=tag`, in the format of YARN's preprocessor."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rmbus.config.errors import ConfigError, suggestion
from rmbus.config.labels import parse_label
from rmbus.config.parse import MAX_CONFIG_BYTES, read_config_text
from rmbus.config.patterns import Pattern, TimeLimit, TooSlow, too_slow
from rmbus.messages.apps import RulesReply
from rmbus.messages.replies import Refused

MAX_RULES = 10_000
MAX_WARNINGS = 10
MAX_LINE_LENGTH = 8192


_KEYS = ("NL", "Q", "TA")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_SPACED_EQUALS = re.compile(r" = ?|= (?=[^ =]+(?: |$))")
_PLAIN_HOST = re.compile(r"[\w.:-]+")


class Rule(NamedTuple):
    line: int
    text: str
    user: str | None
    host: str
    pattern: Pattern | None
    label: tuple[str, str] | None
    class_name: str | None
    tags: tuple[str, ...]

    def __str__(self) -> str:
        return f"line {self.line}: {self.text}"


class Match(NamedTuple):
    rule: Rule | None
    warnings: list[str]


class Rules(NamedTuple):
    text: str
    by_host: dict[tuple[str | None, str], Rule]  # In the file's order.

    def match(self, host: str, user: str) -> Match:
        """The exact name, else the first pattern that matches all of it, else `*`. A user's own rule goes first.

        Raises Refused if the patterns take too long. To pass over the rule would let a submitter choose to escape it.
        """
        host = host.strip().lower()
        if rule := self.by_host.get((user, host)) or self.by_host.get((None, host)):
            return Match(rule, [])
        limit = TimeLimit()
        missed: list[tuple[int, Pattern]] = []
        for rule in self.by_host.values():
            if rule.pattern and rule.user in (None, user):
                try:
                    if rule.pattern.matches(host, limit):
                        return Match(rule, _near_misses(missed, host, limit))
                except TooSlow:
                    raise Refused("invalid", too_slow(f"the submission rule on line {rule.line}", host)) from None
                missed.append((rule.line, rule.pattern))
        return Match(self.by_host.get((user, "*")) or self.by_host.get((None, "*")), _near_misses(missed, host, limit))

    def preview(self, host: str, user: str) -> RulesReply:
        rule, warnings = self.match(host, user)
        if rule is None:
            return RulesReply(ok=True, message=f"No rule applies to {user} on {host}.", warnings=warnings)
        return RulesReply(
            ok=True,
            message=f"{user} on {host} gets the rule on {rule}",
            warnings=warnings,
            line=rule.line,
            class_name=rule.class_name,
            labels=dict([rule.label] if rule.label else []),
            tags=list(rule.tags),
        )


def _near_misses(missed: list[tuple[int, Pattern]], host: str, limit: TimeLimit) -> list[str]:
    """Warnings get only the time that is left."""
    warnings: list[str] = []
    with suppress(TooSlow):
        for line, pattern in missed:
            if len(warnings) < MAX_WARNINGS and pattern.matches(host, limit, in_part=True):
                warnings.append(f"the rule on line {line} matches only part of {host}, so it does not apply")
    return warnings


def parse_rules(text: str) -> Rules:
    """Raises ConfigError, which names the line. Of two lines for one host, the later wins."""
    by_host = {}
    for number, line in enumerate(text.splitlines(), 1):
        if len(line) > MAX_LINE_LENGTH:
            raise ConfigError(f"line {number}", f"it is longer than {MAX_LINE_LENGTH} characters")
        if tokens := _SPACED_EQUALS.sub("=", " ".join(_COMMENT.sub("", line).split())).split():
            try:
                rule = _parse_line(number, tokens)
            except ValueError as error:
                raise ConfigError(f"line {number}", str(error)) from None
            if len(tokens) > 1:
                by_host[rule.user, rule.host] = rule
            if len(by_host) > MAX_RULES:
                raise ConfigError(f"line {number}", f"there are more than {MAX_RULES} rules")
    return Rules(text, by_host)


def _parse_line(number: int, tokens: list[str]) -> Rule:
    user, at, host = tokens[0].rpartition("@")
    if host.partition("=")[0].upper() in _KEYS and "=" in host:
        raise ValueError("it must start with a host, a pattern or *")
    if not host or (at and not user):
        raise ValueError(f"{tokens[0][:80]!r} is not HOST or USER@HOST")
    values: dict[str, list[str]] = {key: [] for key in _KEYS}
    for token in tokens[1:]:
        key, _, value = token.partition("=")
        if not value or len(value) > 255 or not value.isprintable():
            raise ValueError(f"{token[:80]!r} is not KEY=VALUE, with a value of 1 to 255 printable characters")
        if key.upper() not in values:
            raise ValueError(f"{key[:80]!r} is not a key; {suggestion(key, _KEYS)}")
        values[key.upper()].append(value)
    label = parse_label(values["NL"][-1]) if values["NL"] else None
    class_name = values["Q"][-1] if values["Q"] else None
    name = host.lower() if _PLAIN_HOST.fullmatch(host) else host
    return Rule(number, " ".join(tokens), user or None, name, _pattern(host), label, class_name, tuple(values["TA"]))


def _pattern(host: str) -> Pattern | None:
    if host == "*":
        return None
    try:
        return Pattern.of(host, re.IGNORECASE)
    except ValueError as error:
        raise ValueError(f"{host[:80]!r} is not a regular expression: {error}") from None


def read_rules_text(path: Path) -> str:
    if path.exists() and not path.is_file():
        raise ConfigError("", "it is not a plain file")
    if len(text := read_config_text(path)) > MAX_CONFIG_BYTES:
        raise ConfigError("", f"it is longer than {MAX_CONFIG_BYTES} characters")
    return text
