"""Dominant-resource shares as exact integers."""

import math
from collections.abc import Mapping

from rmbus.cluster.resources import NOTHING, Resources


class Measure:
    """Weighs held against one top-level pool.

    A share is a fraction of the pool, multiplied by the common denominator of all such fractions.
    """

    __slots__ = ("_cpu", "_gpu", "_memory", "_worth", "total")

    def __init__(self) -> None:
        self.total = NOTHING
        self._worth: dict[str, int] = {}
        self._memory = self._cpu = self._gpu = 0

    def rescale(self) -> bool:
        """Follow a change of `total`. Returns whether shares worked out before are now out of date."""
        counts = self.total.counts()
        whole = math.lcm(*counts.values())
        worth = {name: whole // count for name, count in counts.items()}
        if worth == self._worth:
            return False
        self._worth = worth
        self._memory, self._cpu, self._gpu = (worth.get(name, 0) for name in ("memory_mb", "cpu", "gpu"))
        return True

    def fraction(self, amounts: Mapping[str, float]) -> float:
        """The largest part of the pool that any of the amounts is. They are named as in `Resources.counts`."""
        whole = self.total.counts()
        return max((amount / whole[name] for name, amount in amounts.items() if name in whole), default=0)

    def share(self, held: Resources) -> int:
        share = held.memory_mb * self._memory
        if held.millicpu or held.gpu:
            share = max(share, held.millicpu * self._cpu, held.gpu * self._gpu)
        for name, count in held.other:
            share = max(share, count * self._worth.get(name, 0))
        return share
