"""A head, from its start to its stop."""

import asyncio
import secrets
import shlex
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack
from weakref import WeakSet

import structlog

from rmbus.bus.errors import BrokerRefusal
from rmbus.bus.link import Link, adapt_libraries, finish_closing
from rmbus.cluster.cluster import Cluster
from rmbus.config.difference import differences
from rmbus.config.errors import ConfigError
from rmbus.config.parse import parse_config
from rmbus.failover import Unavailable
from rmbus.head.announcer import Announcer
from rmbus.head.checkpoints import Checkpoints
from rmbus.head.garbage import collect_all, short_pauses
from rmbus.head.gauges import ClusterGauges
from rmbus.head.handler import Handled
from rmbus.head.historian import Historian
from rmbus.head.metrics import Metrics
from rmbus.head.problems import Problems
from rmbus.head.session import Parts, Session
from rmbus.head.settings import Clock, Settings
from rmbus.journal.frames import JournalError
from rmbus.journal.master import SnapshotPolicy
from rmbus.journal.payloads import Identity
from rmbus.journal.peers import Peer
from rmbus.journal.replica import FellBehind, Replica
from rmbus.manager.manager import Manager
from rmbus.messages.replies import Refused
from rmbus.version import VERSION
from rmbus.web.server import start_http
from rmbus.web.standing import Standing

log = structlog.get_logger()

_CONNECT_SECONDS = 5
_STOP_SECONDS = 3
_HOUSEKEEPING_SECONDS = 1
_UNREADY_AFTER = 2


class Head:
    def __init__(self, settings: Settings, log_problem: Callable[[], str | None] = lambda: None) -> None:
        adapt_libraries()
        self._log_problem = log_problem
        self._settings = settings
        self._clock = Clock()
        self._metrics = Metrics()
        self._problems = Problems(self._metrics.registry)
        self._replica: Replica[Handled] | None = None
        self._session: Session | None = None
        self._trouble = ""  # Why the last connection failed, until the head is ready again.
        self._clusters: WeakSet[Cluster] = WeakSet()  # Those that it has had, and that are still in memory.
        self._compared: tuple[str, str] | None = None

    async def run(self, stopping: asyncio.Event) -> None:
        """Raises JournalError, BrokerRefusal or OSError if a person has to act."""
        settings = self._settings
        async with AsyncExitStack() as stack:
            stack.enter_context(short_pauses())
            checkpoints = Checkpoints(settings.state_dir, settings.name, self._metrics, self._problems)
            stack.callback(checkpoints.close)
            history = checkpoints.load()
            self._bind_gauges()
            standing = Standing(self._clock(), self._why_unready, lambda: bool(self._current_manager()))
            http = await start_http(
                settings.http_host,
                settings.http_port,
                settings.brokers,
                self._metrics.registry,
                standing,
                settings.tls,
                settings.proxies,
            )
            stack.push_async_callback(http.cleanup)
            me = self._identity(http.addresses[0][1])
            log.info("starting", head=me.name, version=VERSION, http=me.http, checkpoint=str(checkpoints.path))
            replica = self._replica = Replica(
                me, history, settings.config.text, settings.read_config_file, SnapshotPolicy()
            )
            historian = Historian(settings, lambda: replica.cluster, self._metrics, self._problems, self._clock)
            await stack.enter_async_context(historian.running())
            parts = Parts(settings, replica, Announcer(me, self._clock), self._metrics, self._clock, historian)
            serving = asyncio.create_task(self._serve(parts, stopping))
            stop = asyncio.create_task(stopping.wait())
            while not (serving.done() or stop.done()):
                await asyncio.wait([serving, stop], timeout=_HOUSEKEEPING_SECONDS, return_when=asyncio.FIRST_COMPLETED)
                if not self._why_unready():
                    self._trouble = ""
                if not stop.done():
                    self._compare_config_file(replica)
                    self._free_old_cluster(replica)
                    checkpoints.keep_up(replica.history)
                    self._problems.note("log", self._log_problem())
                    replica.problems = self._problems.messages
            stop.cancel()
            await self._wind_up(serving)
            await checkpoints.finish(replica.history)
            await finish_closing()
            if not serving.cancelled():
                serving.result()

    async def _wind_up(self, serving: asyncio.Task[None]) -> None:
        if self._session:
            self._session.wake()
            await asyncio.wait([serving], timeout=_STOP_SECONDS)
        serving.cancel()
        await asyncio.wait([serving])

    async def _serve(self, parts: Parts, stopping: asyncio.Event) -> None:
        brokers = self._settings.brokers
        while not stopping.is_set():
            links: list[Link] = []
            try:
                for purpose in ("journal", "input", "heartbeats"):
                    links.append(await brokers.connect(f"head {self._settings.name} {purpose}", _CONNECT_SECONDS))
                self._session = Session(parts, *links)
                await self._session.run(stopping)
            except (Unavailable, BrokerRefusal, FellBehind) as error:
                # At the start a refusal is a mistake to report. Later it may be a broker that is being rebuilt.
                if isinstance(error, BrokerRefusal) and not parts.announcer.has_booted:
                    raise
                self._note_trouble(error, links)
            except JournalError as error:
                log.critical("stopping", cause=str(error))
                raise
            except Exception:
                self._metrics.errors.labels("session").inc()
                log.exception("unexpected failure; reloading from the journal")
                await asyncio.sleep(1)
            finally:
                self._session = None
                for link in links:
                    link.abandon()
            if not stopping.is_set():
                await asyncio.sleep(0.2)

    def _note_trouble(self, error: Exception, links: list[Link]) -> None:
        if links:
            self._metrics.disconnections.inc()
            self._settings.brokers.distrust(links[0].address)
        if str(error) != self._trouble:
            log.warning("no connection to the broker; trying again", cause=str(error))
        self._trouble = str(error)

    def _identity(self, port: int) -> Identity:
        settings, host = self._settings, socket.gethostname()
        http_host = host if settings.http_host in ("", "0.0.0.0", "::") else settings.http_host
        http = f"[{http_host}]:{port}" if ":" in http_host else f"{http_host}:{port}"
        http = f"https://{http}" if settings.tls else http
        return Identity(settings.name, secrets.token_hex(6), self._clock(), settings.brokers.user, host, http, VERSION)

    def _why_unready(self) -> str | None:
        if self._session is None or self._replica is None:
            return self._trouble or "it is not connected to the broker"
        if self._trouble and not self._replica.is_loaded:
            return self._trouble
        if self._replica.cluster is None:
            return "it is reading the journal, or waiting for a head to seed it"
        if self._clock() - self._session.heard_at > _UNREADY_AFTER:
            return "the journal is silent; the broker may be frozen or have an alarm"
        return None

    def _current_manager(self) -> Manager | None:
        """A master that can't read its own records back may have been replaced, so it doesn't count as one."""
        master = self._replica.master if self._replica else None
        return master.manager if master and not self._why_unready() else None

    def _backups(self) -> list[Peer]:
        return self._replica.peers.others(self._clock()) if self._replica else []

    def _bind_gauges(self) -> None:
        metrics = self._metrics
        metrics.registry.register(ClusterGauges(self._current_manager, self._backups, self._clock))
        metrics.ready.set_function(lambda: not self._why_unready())
        metrics.role.labels("master").set_function(lambda: bool(self._current_manager()))
        metrics.role.labels("backup").set_function(lambda: not self._why_unready() and not self._current_manager())
        metrics.term.set_function(
            lambda: self._replica.history.position.term if self._replica and self._replica.history else 0
        )

    def _free_old_cluster(self, replica: Replica[Handled]) -> None:
        if not replica.master and any(each is not replica.cluster for each in self._clusters):
            self._clusters.clear()
            collect_all()
        if replica.cluster:
            self._clusters.add(replica.cluster)

    def _compare_config_file(self, replica: Replica[Handled]) -> None:
        """The file seeds a new cluster and nothing more, which would surprise anyone who edits it and restarts."""
        path, cluster = self._settings.config_file, replica.cluster
        if path is None or cluster is None:
            return
        try:
            text = self._settings.read_config_file()
            if (text, cluster.config.text) == self._compared:
                return
            self._compared = text, cluster.config.text
            differs = differences(cluster.config, parse_config(text))
            command = f"rmbus reconfigure {shlex.quote(str(path))}"
            warning = f"its file differs from the cluster's configuration; `{command}` applies it" if differs else None
        except (Refused, ConfigError) as error:
            warning = f"its configuration file can't be used: {error}"
        if warning and warning != replica.warning:
            log.warning(warning)
        replica.warning = warning
        self._metrics.config_differs.set(bool(warning))
