"""What every head counts. No label takes its value from a message."""

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Info,
    ProcessCollector,
    disable_created_metrics,
)

from rmbus.cluster.cluster import Cluster, Fact
from rmbus.cluster.facts import Evicted, Granted
from rmbus.version import VERSION

_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5)
_WAITS = (1, 10, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600, 86_400, 3 * 86_400, 7 * 86_400)


class Metrics:
    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Info("rmbus_build", "The version of rmbus.", registry=registry).info({"version": VERSION})
        self.messages = Counter(
            "rmbus_messages", "Input messages by route and outcome.", ["route", "outcome"], registry=registry
        )
        self.grants = Counter("rmbus_grants", "Allocations granted.", registry=registry)
        self.backfilled = Counter(
            "rmbus_backfilled_grants", "Grants that passed work with a planned start.", registry=registry
        )
        self.waits = Histogram(
            "rmbus_wait_seconds",
            "Time from when work could first start to each of its grants.",
            ["class"],
            buckets=_WAITS,
            registry=registry,
        )
        self.evictions = Counter("rmbus_evictions", "Evictions ordered, by cause.", ["cause"], registry=registry)
        self.errors = Counter("rmbus_errors", "Unexpected failures, by place.", ["place"], registry=registry)
        self.disconnections = Counter("rmbus_disconnections", "Broker connections lost or given up.", registry=registry)
        self.cycle = Histogram("rmbus_cycle_seconds", "Time to plan one cycle.", buckets=_SECONDS, registry=registry)
        self.commit = Histogram(
            "rmbus_commit_seconds",
            "Time from writing a record to reading it back.",
            buckets=_SECONDS,
            registry=registry,
        )
        self.input_delay = Gauge(
            "rmbus_input_delay_seconds", "How long the last probe took through a queue.", ["route"], registry=registry
        )
        self.backlog = Gauge(
            "rmbus_input_backlog",
            "Requests that the master has read and not yet handled.",
            ["route"],
            registry=registry,
        )
        self.frames = Counter(
            "rmbus_relay_frames", "Frames by direction and outcome.", ["direction", "outcome"], registry=registry
        )
        self.frame_bytes = Counter(
            "rmbus_relay_bytes", "Bytes of the frames that were passed on.", ["direction"], registry=registry
        )
        self.history_missing = Gauge(
            "rmbus_history_missing_records", "Records that the head's index lacks and can't get.", registry=registry
        )
        self.history_query = Histogram(
            "rmbus_history_query_seconds", "Time to answer from the index.", buckets=_SECONDS, registry=registry
        )
        self.ready = Gauge("rmbus_ready", "1 while /readyz answers 200.", registry=registry)
        self.role = Gauge("rmbus_role", "1 for the role that the head has.", ["role"], registry=registry)
        self.term = Gauge("rmbus_term", "The newest term that the head has read.", registry=registry)
        self.config_differs = Gauge(
            "rmbus_config_file_differs",
            "1 if the head's file differs from the cluster's configuration.",
            registry=registry,
        )
        for place in ("message", "plan", "checkpoint", "session", "relay", "history"):
            self.errors.labels(place)
        for direction in ("to_node", "to_user"):
            self.frames.labels(direction, "ok")
            self.frame_bytes.labels(direction)
        for cause in ("fair_share", "priority", "defragmentation", "yielded", "vary_off", "drain", "window"):
            self.evictions.labels(cause)

    def count_decisions(self, facts: list[Fact], cluster: Cluster) -> None:
        for fact in facts:
            if isinstance(fact, Evicted):
                self.evictions.labels(fact.cause).inc()
            elif isinstance(fact, Granted):
                self.grants.inc()
                if fact.backfilled:
                    self.backfilled.inc()
                if (
                    (work := cluster.work.get(fact.work))
                    and work.since
                    and work.spec.class_name in cluster.config.classes
                ):
                    self.waits.labels(work.spec.class_name).observe(max(fact.time - work.since, 0))
