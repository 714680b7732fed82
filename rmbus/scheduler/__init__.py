"""Divides the cluster. It does no I/O and reads no clock. Other packages import only what is listed here.

The cluster is the truth, and the scheduler's `state` is an index of it that can be thrown away and built again. Work
is a *demand*. Demands that ask for the same thing wait in one *queue*, whoever owns them, since a node that suits one
suits all. A cycle (`cycle.py`) takes the queues in `order`, checks `admission`, finds a `placement`, and where there
is none books a start in the `timeline`, or may `preempt`. It decides by making *promises* and choosing victims, which
cost nothing to take back, and only at its end turns them into facts. `report` then says why the rest waits, and
`forecast` for how long.
"""

from rmbus.scheduler.forecast.estimate import Outlook, waits_for_room
from rmbus.scheduler.forecast.room import Steps
from rmbus.scheduler.scheduler import Scheduler
from rmbus.scheduler.state import is_preemptable

__all__ = ["Outlook", "Scheduler", "Steps", "is_preemptable", "waits_for_room"]
