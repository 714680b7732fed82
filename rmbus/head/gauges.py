"""The cluster's gauges. Only the master exports them, so that sums over heads are right."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import get_args

from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from rmbus.cluster.resources import NOTHING, Resources
from rmbus.head.settings import Clock
from rmbus.journal.peers import Peer
from rmbus.manager.apps.wait_reasons import WAIT_CODES, wait_code
from rmbus.manager.manager import Manager
from rmbus.messages.fields import NodeStatus

_UNITS = (("memory", "bytes"), ("cpu", "cores"), ("gpu", "devices"))


class ClusterGauges(Collector):
    def __init__(
        self,
        current_manager: Callable[[], Manager | None],
        backups: Callable[[], list[Peer]],
        clock: Clock,
    ) -> None:
        self._current_manager = current_manager
        self._backups = backups
        self._clock = clock

    def collect(self) -> Iterator[GaugeMetricFamily]:
        if manager := self._current_manager():
            yield from _node_gauges(manager)
            yield from _work_gauges(manager)
            yield _kept_back(manager)
            yield _longest_waits(manager, self._clock())
            yield from _time_gauges(manager, self._clock())
            yield from _backup_gauges(self._backups())


def _backup_gauges(backups: list[Peer]) -> Iterator[GaugeMetricFamily]:
    yield GaugeMetricFamily("rmbus_backups", "Other heads that have spoken lately.", len(backups))
    lag = max((each.lag for each in backups), default=0)
    yield GaugeMetricFamily("rmbus_journal_lag_records", "Records that the slowest backup has yet to read.", lag)


def _kept_back(manager: Manager) -> GaugeMetricFamily:
    codes = Counter(wait_code(app) for app in manager.cluster.apps.live() if app.waits or app.held_by or app.begin)
    meaning = "Submitted work that is held, or waits for other work or for a time."
    return _gauge("rmbus_work_kept_back", meaning, "reason", ((code, codes[code]) for code in WAIT_CODES))


def _longest_waits(manager: Manager, now: float) -> GaugeMetricFamily:
    waits: dict[str, float] = {}
    for work, reason in manager.scheduler.reasons.items():
        if work.status == "waiting" and work.since:
            waits[reason.code] = max(waits.get(reason.code, 0), now - work.since)
    meaning = "The age of the oldest work that holds nothing, by reason."
    return _gauge("rmbus_longest_wait_seconds", meaning, "reason", waits.items())


def _time_gauges(manager: Manager, now: float) -> Iterator[GaugeMetricFamily]:
    """Users get no label, as any sender could then add series. `query_load` has each one's usage."""
    usages = manager.scheduler.usages(now).items()
    sums = ((name, sum(users.values())) for name, users in usages)
    yield _gauge("rmbus_class_usage_ratio", "The sum of the decayed usage of the class's users.", "class", sums)
    largest = ((name, max(users.values(), default=0)) for name, users in usages)
    yield _gauge("rmbus_heaviest_user_usage_ratio", "The largest decayed usage of one user.", "class", largest)
    yield from _amounts("pool", "idle_for_plans", "idle for a planned start", manager.scheduler.idle_for_plans())


def _node_gauges(manager: Manager) -> Iterator[GaugeMetricFamily]:
    cluster = manager.cluster
    # Counting equal nodes together keeps a scrape quick on a large cluster.
    kinds = Counter((node.pool, node.status, node.spec.capacity, node.booked) for node in cluster.nodes.values())
    capacity, booked = dict.fromkeys(cluster.config.pools, NOTHING), dict.fromkeys(cluster.config.pools, NOTHING)
    statuses: Counter[str] = Counter(dict.fromkeys(get_args(NodeStatus), 0))
    for (pool, status, size, taken), count in kinds.items():
        statuses[status] += count
        booked[pool] += taken * count
        if status == "online":
            capacity[pool] += size * count
    yield _gauge("rmbus_nodes", "Nodes by status.", "status", statuses.items())
    meaning = "Nodes that are out because several users' jobs gave them up."
    yield GaugeMetricFamily("rmbus_nodes_quarantined", meaning, len(cluster.quarantined))
    meaning = "Jobs that stay off a node where their tasks keep failing."
    yield GaugeMetricFamily("rmbus_jobs_avoiding_nodes", meaning, len(cluster.apps.avoiding))
    yield from _amounts("pool", "capacity", "on the pool's online nodes", capacity)
    yield from _amounts("pool", "allocated", "granted on the pool's nodes", booked)


def _work_gauges(manager: Manager) -> Iterator[GaugeMetricFamily]:
    cluster = manager.cluster
    held, wanted = dict.fromkeys(cluster.config.classes, NOTHING), dict.fromkeys(cluster.config.classes, NOTHING)
    statuses: Counter[str] = Counter(waiting=0, running=0, refused=0)
    kinds = Counter(
        (work.spec.class_name, work.status, work.usage, work.spec.ask.size, work.spec.ask.processes)
        for work in cluster.work.values()
    )
    for (name, status, usage, size, processes), count in kinds.items():
        statuses[status] += count
        if name in held and status != "refused":
            held[name] += usage * count
            wanted[name] += size * (processes * count)
    yield _gauge("rmbus_work", "Live work by status.", "status", statuses.items())
    yield from _amounts("class", "allocated", "that the class holds", held)
    yield from _amounts("class", "wanted", "that the class asks for", wanted)
    reasons = Counter(reason.code for reason in manager.scheduler.reasons.values())
    yield _gauge("rmbus_work_short", "Work that has less than it wants, by reason.", "reason", reasons.items())
    allocations = {"held": len(cluster.allocations) - len(cluster.evicting), "evicting": len(cluster.evicting)}
    yield _gauge("rmbus_allocations", "Allocations by state.", "state", allocations.items())
    tasks = Counter({"running": 0, "stopping": 0})
    tasks.update("stopping" if task.stopping else "running" for task in cluster.apps.tasks.values())
    yield _gauge("rmbus_tasks", "Tasks of submitted work by state.", "state", tasks.items())
    is_bad = bool(manager.recorder.readings.rules_error)
    yield GaugeMetricFamily("rmbus_rules_file_bad", "1 if the file of submission rules can't be used.", is_bad)
    silent = sum(contact.silent for contact in manager.recorder.readings.contacts.values())
    orchestrators = {"reporting": len(cluster.orchestrators) - silent, "silent": silent}
    yield _gauge("rmbus_orchestrators", "Orchestrators by status.", "status", orchestrators.items())


def _amounts(label: str, figure: str, meaning: str, amounts: Mapping[str, Resources]) -> Iterator[GaugeMetricFamily]:
    values = {name: (each.memory_mb * 2**20, each.millicpu / 1000, each.gpu) for name, each in amounts.items()}
    for index, (resource, unit) in enumerate(_UNITS):
        samples = ((name, value[index]) for name, value in values.items())
        yield _gauge(f"rmbus_{label}_{figure}_{resource}_{unit}", f"The {resource} {meaning}.", label, samples)


def _gauge(name: str, meaning: str, label: str, samples: Iterable[tuple[str, float]]) -> GaugeMetricFamily:
    family = GaugeMetricFamily(name, meaning, labels=[label])
    for value, sample in samples:
        family.add_metric([value], sample)
    return family
