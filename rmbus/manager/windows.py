"""Maintenance windows. The scheduler keeps work out of their way, and this closes and reopens their nodes.

Each step compares the nodes with the windows that are open, so a new master goes on from wherever the last one stopped.
"""

from collections.abc import Iterator
from itertools import count

from msgspec.structs import replace

from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import Booked, NodeVaried, Unbooked, Withdrawal
from rmbus.cluster.model import Work
from rmbus.config.errors import suggestion
from rmbus.config.ranges import some_of
from rmbus.config.times import show_time
from rmbus.manager.recorder import Notice, Recorder
from rmbus.manager.vary import node_names, start_time
from rmbus.messages.replies import AffectedWork, Refused, Reply, WindowReply, WindowsReply
from rmbus.messages.requests import MAX_PAGE, AddWindow
from rmbus.scheduler import is_preemptable

MAX_WINDOWS = 100
MAX_NODES_IN_WINDOWS = 100_000
FURTHEST_START_DAYS = 3650
_FACTS_IN_A_STEP = 2000


class Windows:
    def __init__(self, recorder: Recorder, term: int) -> None:
        self._recorder, self._cluster = recorder, recorder.cluster
        self._new_id = map(f"w{term}-{{}}".format, count(1)).__next__

    def add(self, request: AddWindow, sender: str, now: float) -> WindowReply:
        names, others = node_names(request.nodes), self._cluster.windows()
        if unknown := [name for name in names if name not in self._cluster.nodes]:
            raise Refused("not_found", f"unknown nodes: {some_of(unknown)}")
        if len(others) >= MAX_WINDOWS:
            raise Refused("too_large", f"there are {MAX_WINDOWS} windows, which is the most")
        if len(names) + sum(len(each.rooms) for each in others) > MAX_NODES_IN_WINDOWS:
            raise Refused("too_large", f"the windows would have more than {MAX_NODES_IN_WINDOWS} nodes in all")
        start = start_time(request.start, now, FURTHEST_START_DAYS) if request.start else now
        end = start + request.duration
        window = Booked(self._new_id(), start, end, dict.fromkeys(names), None, sender, request.reason)
        affected = _work_in_the_way(self._cluster, window)
        self._recorder.record(window)
        self.step(now)
        return WindowReply(
            ok=True,
            message=f"window {window.id} closes {some_of(names)} from {show_time(start)} until {show_time(end)}",
            window=self._recorder.feed.windows.of(self._cluster.bookings[window.id]),
            affected=[AffectedWork(*work.key, effect) for work, effect in affected[:MAX_PAGE]],
        )

    def cancel(self, window_id: str, now: float) -> Reply:
        windows = {each.id: each for each in self._cluster.windows()}
        if (window := windows.get(window_id.strip().lower())) is None:
            raise Refused("not_found", f"there is no window {window_id!r}; {suggestion(window_id, windows)}")
        if window.has_begun:
            self._recorder.record(replace(window, end=min(window.end, now)))
            self.step(now)
        else:
            self._recorder.record(Unbooked(window.id))
        return Reply(ok=True, message=f"cancelled window {window.id}")

    def listing(self) -> WindowsReply:
        windows = self._recorder.feed.windows.all()
        return WindowsReply(ok=True, message=f"windows listed: {len(windows)}", windows=windows)

    def step(self, now: float) -> None:
        """Large windows take several steps. The scheduler starts nothing on their nodes meanwhile."""
        facts = self._recorder.facts
        enough = len(facts) + _FACTS_IN_A_STEP
        for _ in self._changes(now):
            if len(facts) >= enough:
                return

    def _changes(self, now: float) -> Iterator[None]:
        """Makes the changes that are due, and pauses after each."""
        due = sorted((each for each in self._cluster.windows() if each.start <= now or each.has_begun), key=_latest_end)
        closed: set[str] = set()  # A node in several windows is closed by the one that ends last.
        for window in due:
            if window.end > now:
                yield from self._close(window, closed, now)
                closed.update(window.rooms)
            else:
                yield from self._reopen(window)

    def _close(self, window: Booked, closed: set[str], now: float) -> Iterator[None]:
        recorder = self._recorder
        if not window.has_begun:
            recorder.record(replace(window, has_begun=True))
            self._announce("window_started", window)
        withdrawal = Withdrawal(window.by, window.reason, window.start, None, window.id, window.end)
        for name in window.rooms:
            if name in closed or not (node := self._cluster.nodes.get(name)):
                continue
            # An admin's own `vary off` stays as it is, and so outlasts the window.
            if node.withdrawal is None or node.withdrawal.window not in (None, window.id):
                recorder.record(NodeVaried(name, withdrawal))
                yield
            if node.booked != node.leaving:
                recorder.evict(node.allocations.values(), "window", now)
                yield

    def _reopen(self, window: Booked) -> Iterator[None]:
        for name in window.rooms:
            if (node := self._cluster.nodes.get(name)) and node.withdrawal and node.withdrawal.window == window.id:
                self._recorder.record(NodeVaried(name, None))
                yield
        self._recorder.record(Unbooked(window.id))
        self._announce("window_ended", window)

    def _announce(self, event: str, window: Booked) -> None:
        message = f"{window.id} on {some_of(list(window.rooms)) or 'no node'}: {window.reason}".removesuffix(": ")
        self._recorder.notices.append(Notice(event, user=window.by, message=message))


def _latest_end(window: Booked) -> float:
    return -window.end


def _work_in_the_way(cluster: Cluster, window: Booked) -> list[tuple[Work, str]]:
    """With what the window will do to each. Preemptable work expects to be evicted, and is left out."""
    running = {
        allocation.work: None
        for name in window.rooms
        for allocation in cluster.nodes[name].allocations.values()
        if not allocation.eviction and allocation.expected_end > window.start
    }
    found = [(work, _effect_on(cluster, work)) for work in running if not is_preemptable(work.spec, cluster.config)]
    for other in cluster.bookings.values():
        if other.work and other.overlaps(window) and not window.rooms.keys().isdisjoint(other.rooms):
            found.append((cluster.work[other.work], f"{other.by}'s reservation for later needs other nodes"))
    return found


def _effect_on(cluster: Cluster, work: Work) -> str:
    spec, app = work.spec, cluster.app_of(work)
    cause = "a time limit that ends after the start" if spec.time_limit else "no time limit"
    if app is None:
        fate = "it is evicted, and its orchestrator is told"
    elif app.kind == "reservation":
        fate = "it loses its room there, and the tasks inside are stopped"
    elif app.spec.requeue:
        fate = "it is stopped there, and starts again from the beginning when there is room"
    else:
        fate = "it is stopped there and fails, as it may not be requeued"
    return f"{spec.user}'s {spec.kind} has {cause}. If it still runs when the window opens, {fate}"
