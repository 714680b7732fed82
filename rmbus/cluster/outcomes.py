"""How each app ended, in a byte, so that work can depend on one that the master has otherwise forgotten."""

from typing import NamedTuple

from rmbus.cluster.wait_facts import OutcomesKept

OUTCOMES_KEPT = 1_000_000
_ENDED, _STARTED, _SUCCEEDED = 1, 2, 4


class Outcome(NamedTuple):
    started: bool
    succeeded: bool


class Outcomes:
    """By the number in an app's id. Only the latest numbers are kept."""

    def __init__(self, kept: OutcomesKept | None = None) -> None:
        self._first = kept.first if kept else 0
        self._codes = bytearray(kept.codes if kept else b"")

    def note(self, number: int, outcome: Outcome) -> None:
        if (surplus := number + 1 - self._first - OUTCOMES_KEPT) > 0:
            del self._codes[:surplus]
            self._first += surplus
        if (place := number - self._first) >= 0:
            self._codes += bytes(max(place + 1 - len(self._codes), 0))
            self._codes[place] = _ENDED | _STARTED * outcome.started | _SUCCEEDED * outcome.succeeded

    def of(self, number: int) -> Outcome | None:
        place = number - self._first
        code = self._codes[place] if 0 <= place < len(self._codes) else 0
        return Outcome(bool(code & _STARTED), bool(code & _SUCCEEDED)) if code else None

    def packed(self) -> OutcomesKept:
        return OutcomesKept(self._first, bytes(self._codes))
