"""The fewest facts that rebuild a cluster as it was at one moment, read out while it goes on changing.

A large cluster takes seconds to write out, and a master can't stop for that long. So a snapshot starts by listing the
nodes, work, allocations, apps and tasks, which is quick, and describes each only when its turn comes. One that is
about to change is described at once, and that description waits for its turn.

A new field of one of those needs only a place in its description below. A new fact needs nothing here
if it names what it changes as the others do: see `_subjects_of`.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rmbus.cluster import app_facts, facts
from rmbus.cluster.app_model import App, Task, progress_of
from rmbus.cluster.masters import MasterRestored
from rmbus.cluster.model import Allocation, Node, Work
from rmbus.cluster.waits import wait_facts_of

if TYPE_CHECKING:
    from rmbus.cluster.cluster import Cluster, Fact

_Describe = Callable[[Any], Iterator["Fact"]]


class Snapshot:
    """Call `preserve` before each fact is applied to the cluster, until `facts` has been read to its end."""

    def __init__(self, cluster: "Cluster") -> None:
        apps = cluster.apps
        self._cluster = cluster
        self._first: list[Fact] = [facts.Configured(cluster.config.text), *([facts.Opened()] if cluster.open else [])]
        self._first += [*cluster.orchestrators.values(), *cluster.ended.values(), *apps.settings()]
        for answers in cluster.answers.values():
            self._first += answers.values()
        all_apps = list(apps.all.values())
        # Each section needs the ones before it.
        self._sections: list[tuple[type, _Describe, Sequence[object]]] = [
            (App, _app_spec, all_apps),
            (Node, _node, list(cluster.nodes.values())),
            (Work, _work, list(cluster.work.values())),
            (Allocation, _allocation, list(cluster.allocations.values())),
            (Task, _task, list(apps.tasks.values())),
            (App, _app_history, all_apps),
        ]
        self._last: list[Fact] = [
            app_facts.AppEnded(app.id, app.ended or 0, app.can_reopen) for app in apps.ended.entries.values()
        ]
        self._last += [*cluster.usages.as_facts(), *cluster.firm.values(), *cluster.bookings.values()]
        self._last += cluster.ledger.as_facts()
        self._preserved: dict[tuple[_Describe, object], list[Fact]] = {}

    def preserve(self, fact: "Fact") -> None:
        for subject in _subjects_of(fact, self._cluster):
            for kind, describe, _ in self._sections:
                if type(subject) is kind and (describe, subject) not in self._preserved:
                    self._preserved[describe, subject] = list(describe(subject))

    def facts(self) -> Iterator["Fact"]:
        yield from self._first
        for _, describe, subjects in self._sections:
            for subject in subjects:
                # The reader may pause between two facts, so a subject is described whole before any is given out.
                yield from self._preserved.get((describe, subject)) or list(describe(subject))
        yield from self._last


def _subjects_of(fact: "Fact", cluster: "Cluster") -> Iterator[object]:
    """All that a fact may change: what its fields `node`, `work`, `task`, `app` and `id` name, and their apps."""
    apps, own_id = cluster.apps, getattr(fact, "id", "")
    yield cluster.nodes.get(getattr(fact, "node", ""))
    yield apps.all.get(getattr(fact, "app", own_id))
    if task := apps.tasks.get(getattr(fact, "task", "")):
        yield from (task, task.app, apps.all.get(task.app.spec.reservation or ""))
    if work := cluster.work.get(getattr(fact, "work", None) or ("", "")):
        yield from (work, cluster.app_of(work))
    if allocation := cluster.allocations.get(own_id):
        yield from (allocation, cluster.app_of(allocation.work), *apps.in_allocation.get(own_id, {}).values())


def _node(node: Node) -> Iterator["Fact"]:
    yield facts.NodeDescribed(node.name, node.spec)
    if node.lost:
        yield facts.NodeLost(node.name)
    if node.withdrawal:
        yield facts.NodeVaried(node.name, node.withdrawal)
    if node.last_quarantine:
        yield node.last_quarantine
    if node.last_quarantine and not node.is_quarantined:
        yield facts.NodeReadmitted(node.name)


def _work(work: Work) -> Iterator["Fact"]:
    yield facts.WorkDescribed(work.key, work.spec, work.since)
    if work.orphaned_until is not None:
        yield facts.WorkOrphaned(work.key, work.orphaned_until)


def _allocation(allocation: Allocation) -> Iterator["Fact"]:
    yield allocation.grant
    if allocation.state != "starting":
        yield facts.Advanced(allocation.grant.id, allocation.state)
    if allocation.eviction:
        yield allocation.eviction


def _task(task: Task) -> Iterator["Fact"]:
    yield task.start
    if task.stopping:
        yield app_facts.TaskStopping(task.id, task.stopping)


def _app_spec(app: App) -> Iterator["Fact"]:
    yield app_facts.AppDescribed(app.id, app.spec)
    if app.verdict:
        yield app_facts.AppDecided(app.id, app.verdict)


def _app_history(app: App) -> Iterator["Fact"]:
    yield progress_of(app)
    yield from app.signals
    yield from wait_facts_of(app)
    if app.shares:
        yield app_facts.RanksPlaced(app.id, list(app.shares), app.main_port)
    for index, count in app.steps.items():
        yield app_facts.StepsCounted(app.id, index, count)
    if app.avoided:
        yield app_facts.NodesAvoided(app.id, app.avoided)
    if app.master:
        yield MasterRestored(app.id, app.master.copy())
