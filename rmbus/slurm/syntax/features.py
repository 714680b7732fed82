"""Slurm's features, which are rmbus's labels, and --constraint."""

import re
from collections.abc import Iterable, Mapping

from rmbus.slurm.syntax.flag_values import Unsupported

_YES = ("", "true", "yes")
_TOKEN = re.compile(r"[&|,!()\[\]]|[^&|,!()\[\]\s]+")
_MOST_TOKENS = 200


def features_of(labels: Mapping[str, str]) -> list[str]:
    """`gpu=a100` is the feature a100, and `infiniband=yes` is infiniband."""
    return list(dict.fromkeys(key if value.lower() in _YES else value for key, value in labels.items()))


def label_for(feature: str, labels: Mapping[str, str]) -> tuple[str, str] | None:
    """The label that gives a node this feature, which may also be written as KEY=VALUE."""
    named = (each for each in labels.items() if feature in (*features_of(dict([each])), "=".join(each)))
    return next(named, None)


class Constraint:
    """Features joined by & (or a comma) and |, from left to right, with ! and parentheses. Raises ValueError."""

    def __init__(self, text: str) -> None:
        self._tokens: list[str] = _TOKEN.findall(text)
        if "*" in text or "[" in text:
            raise Unsupported("all of a job's nodes meet one constraint, with no counts or brackets")
        if len(self._tokens) > _MOST_TOKENS:
            raise ValueError(f"it has more than {_MOST_TOKENS} parts")
        self.features = [each for each in self._tokens if each not in "&|,!()]"]
        self.needs_all = not {"|", "!"}.intersection(self._tokens)
        self.is_met_by(())

    def is_met_by(self, features: Iterable[str]) -> bool:
        rest = self._tokens[::-1]
        is_met = _joined(rest, set(features))
        if rest:
            raise ValueError(f"{rest[-1]!r} is out of place")
        return is_met


def _joined(rest: list[str], features: set[str]) -> bool:
    """`rest` has the tokens that are left, last first."""
    is_met = _single(rest, features)
    while rest and rest[-1] in ("&", ",", "|"):
        operator, other = rest.pop(), _single(rest, features)
        is_met = (is_met or other) if operator == "|" else (is_met and other)
    return is_met


def _single(rest: list[str], features: set[str]) -> bool:
    if not rest or (token := rest.pop()) in ("&", ",", "|", ")", "]"):
        raise ValueError("a feature is missing")
    if token == "!":
        return not _single(rest, features)
    if token != "(":
        return token in features
    is_met = _joined(rest, features)
    if not rest or rest.pop() != ")":
        raise ValueError("a parenthesis is not closed")
    return is_met
