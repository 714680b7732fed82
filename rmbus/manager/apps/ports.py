"""Starting tasks, each with the free ports that it needs."""

import zlib
from collections.abc import Iterable
from itertools import chain, islice

from rmbus.cluster.app_facts import TaskStarted, Turn
from rmbus.cluster.apps import App, Task, task_id
from rmbus.cluster.model import Node
from rmbus.manager.apps.endings import end_task
from rmbus.manager.apps.fates import Elsewhere
from rmbus.manager.apps.places import Place
from rmbus.manager.recorder import Recorder
from rmbus.messages.orders import TaskReport
from rmbus.messages.reports import USUAL_PORTS


def start_task(recorder: Recorder, app: App, index: int, turn: Turn, place: Place, now: float) -> Task:
    """Pass the task to `fail_if_short_of_ports` next, or once its peers have started too."""
    ports: tuple[int, ...] = ()
    if wanted := _ports_wanted(app, index):
        ports = _free_ports(recorder, place.node, wanted, task_id(app.id, index, turn.attempt))
    recorder.record(TaskStarted(app.id, index, turn, *place, now, ports=ports))
    return app.running[index]


def fail_if_short_of_ports(recorder: Recorder, tasks: Iterable[Task], elsewhere: Elsewhere, now: float) -> None:
    """Such a task could not start, so it tries another node as those do. Its own node never hears of it."""
    for task in tasks:
        if len(task.start.ports) < _ports_wanted(task.app, task.start.index):
            first, last = recorder.cluster.nodes[task.start.node].spec.ports or USUAL_PORTS
            message = f"too few of the node's ports {first}-{last} are free"
            end_task(recorder, task, TaskReport(task.id, "unstartable", 126, message), elsewhere, now)


def address_of(node: Node) -> str:
    return node.spec.address or node.name


def _ports_wanted(app: App, index: int) -> int:
    """A gang's first rank has one more, last, at which its peers meet it."""
    return app.spec.ports + (app.kind == "gang" and index == 0 and not app.keeps_places)


def _free_ports(recorder: Recorder, node: str, wanted: int, task: str) -> tuple[int, ...]:
    """The search starts anywhere in the range, so a port is seldom used again while the kernel still lingers on it."""
    first, last = recorder.cluster.nodes[node].spec.ports or USUAL_PORTS
    given, busy = recorder.cluster.apps.ports.get(node, ()), recorder.readings.busy_ports.get(node, ())
    start = first + zlib.crc32(task.encode()) % (last - first + 1)
    ports = chain(range(start, last + 1), range(first, start))
    return tuple(islice((port for port in ports if port not in given and port not in busy), wanted))
