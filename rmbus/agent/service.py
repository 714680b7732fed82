"""An agent: it reports its node, and passes the master's orders to the supervisor."""

import asyncio
import hashlib
import socket
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import structlog
from msgspec.structs import replace

from rmbus.agent import health, logs, machine
from rmbus.agent.channels import Channels
from rmbus.agent.ports import listening_ports
from rmbus.agent.runner import Runner
from rmbus.agent.supervisor.channel import Terms
from rmbus.agent.uplink import Uplink
from rmbus.agent.visitors import Visitors
from rmbus.bus.errors import BrokerLost, BrokerRefusal
from rmbus.bus.frames import may_send
from rmbus.bus.link import Brokers, Link
from rmbus.failover import Unavailable
from rmbus.locks import take_lock
from rmbus.messages import names
from rmbus.messages.channels import NodeFrame, ReturnFrame
from rmbus.messages.orders import CHANNELS, FEATURES, LogOrder, Order, RunnerReport
from rmbus.messages.replies import HeartbeatReply, Refused, Reply
from rmbus.messages.reports import AgentIdentity, NodeMetrics

log = structlog.get_logger()

_CONNECT_SECONDS = 5
_REPEAT_SECONDS = 1.0  # While a heartbeat is unanswered, or the master has yet to take an exit code.
_SILENT_AFTER = 6
_PRUNE_SECONDS = 300
_HOME_LENGTH = 300
_CONFIRM_SECONDS = 2  # How long a stopping agent waits for its supervisor, and then for the broker.


@dataclass(frozen=True)
class AgentSettings:
    """With no terms it only reports, and the node serves orchestrators alone."""

    node: NodeMetrics
    brokers: Brokers
    state_dir: Path
    terms: Terms | None
    heads: Collection[str]
    health_check: list[str] = field(default_factory=list)
    starts_supervisor: bool = True


class Agent:
    def __init__(self, settings: AgentSettings) -> None:
        self._settings = settings
        self._node = settings.node
        self._woken = asyncio.Event()
        terms, may_start = settings.terms, settings.starts_supervisor
        self._runner = Runner(settings.state_dir, terms, self._hear_news, may_start=may_start) if terms else None
        self._interval = 5.0
        self._asked_at: float | None = None  # When the oldest unanswered heartbeat was sent.
        self._unasked_left = 0  # The heartbeats to send before one asks for a reply again.
        self._accepted = False
        self._trouble = "starting"
        self._refusal: Reply | None = None
        self._uplink: Uplink | None = None
        self._channels = Channels(settings.state_dir, self._send_frame)
        self._visitors = Visitors(settings.state_dir, settings.brokers)
        self._may_relay: bool | None = None  # Whether its account may send frames.
        self._readers: set[asyncio.Task[None]] = set()

    async def run(self) -> None:
        """Raises BrokerRefusal, Refused or OSError if it can't begin. Later trouble is waited out."""
        state_dir = self._settings.state_dir
        with take_lock(state_dir / "agent.lock", OSError(f"another agent already runs from {state_dir}")):
            self._node = replace(self._node, agent=_identity(state_dir))
            await self._check_health()
            duties = [
                self._stay_connected(),
                self._keep_house(),
                *([self._runner.keep_in_touch(), self._visitors.run()] if self._runner else []),
            ]
            tasks = [asyncio.create_task(duty) for duty in duties]
            try:
                done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
                done.pop().result()
            except asyncio.CancelledError:
                await asyncio.create_task(self._take_leave())
                raise
            finally:
                self._channels.close()
                for task in (*tasks, *self._readers):
                    task.cancel()
                await asyncio.wait(tasks)
                if self._runner:
                    await self._runner.wait_for_exit()

    async def _take_leave(self) -> None:
        """Tell the master, so that it sends no more work here and starts elsewhere what never arrived."""
        try:
            if self._runner:
                await asyncio.wait_for(self._runner.stop_taking_orders(), _CONFIRM_SECONDS)
            self._node = replace(self._node, stopping=True)
            last = self._report()
        except TimeoutError:
            note = "its agent has stopped, and its supervisor did not answer"
            last = self._node = replace(self._report(), healthy=False, health_note=note)
        if self._uplink and self._accepted and (self._runner is None or last.runner):
            try:
                await asyncio.wait_for(self._uplink.send_last(last), _CONFIRM_SECONDS)
            except (BrokerLost, BrokerRefusal, TimeoutError):
                log.warning("the master could not be told that this agent stops")

    async def _stay_connected(self) -> None:
        brokers = self._settings.brokers
        while True:
            link = None
            try:
                if self._runner and not self._may_relay:
                    await self._try_relay()
                link = await brokers.connect(f"agent {self._node.node}", _CONNECT_SECONDS)
                await self._report_through(link)
            except (Unavailable, BrokerRefusal, TimeoutError) as error:
                if isinstance(error, BrokerRefusal) and not self._accepted:
                    raise
                self._note_trouble(str(error) or "the broker has stopped answering")
                if link:
                    brokers.distrust(link.address)
            finally:
                if link:
                    link.abandon()
            await asyncio.sleep(0.5)

    async def _try_relay(self) -> None:
        """On a connection of its own, which a refusal ends."""
        link = await self._settings.brokers.connect(f"agent {self._node.node}", _CONNECT_SECONDS)
        try:
            async with link.answering(_CONNECT_SECONDS):
                before, self._may_relay = self._may_relay, await may_send(link, names.FROM_NODES)
        finally:
            link.abandon()
        if before is None and not self._may_relay:
            log.warning("output goes through the master until `rmbus access upgrade` gives this account the relay")

    async def _report_through(self, link: Link) -> None:
        link.on_loss = self._woken.set
        async with asyncio.timeout(_CONNECT_SECONDS):
            uplink = self._uplink = await Uplink.open(link, self._hear_reply)
            if self._runner:
                await uplink.listen(
                    self._node.node, self._settings.heads, lambda order: self._hear_order(uplink, order)
                )
        self._asked_at, self._unasked_left, beat_at = None, 0, 0.0
        while True:
            self._woken.clear()
            link.check()
            now = time.monotonic()
            if self._refusal:
                raise Refused(self._refusal.error or "invalid", self._refusal.message)
            if self._asked_at and now - self._asked_at > _SILENT_AFTER:
                raise BrokerLost(f"no master has answered for {_SILENT_AFTER} s")
            due = now >= beat_at + self._pause()
            if self._runner is None or self._runner.status:
                if due:
                    self._asked_at = None if self._unasked_left else self._asked_at or now
                    beat_at, self._unasked_left = now, max(self._unasked_left - 1, 0)
                    self._node = replace(self._node, used=machine.use(), busy_ports=listening_ports(*self._node.ports))
                if due or self._has_endings():
                    async with asyncio.timeout(_SILENT_AFTER):
                        await uplink.send(self._report(), answered=due and self._asked_at is not None)
            timer = asyncio.get_running_loop().call_later(max(beat_at + self._pause() - now, 0.05), self._woken.set)
            await self._woken.wait()
            timer.cancel()

    def _pause(self) -> float:
        return min(self._interval, _REPEAT_SECONDS) if self._asked_at or self._has_endings() else self._interval

    def _has_endings(self) -> bool:
        return bool(self._runner and self._runner.status and any(task.cause for task in self._runner.status.tasks))

    def _report(self) -> NodeMetrics:
        status, terms = self._runner and self._runner.status, self._settings.terms
        if not (status and terms):
            return self._node
        runner = RunnerReport(
            run=status.run,
            seq=time.monotonic_ns(),  # This clock is shared by all of a supervisor's agents, and never goes back.
            limits=status.limits,
            single_user=terms.only_user is not None,
            obeyed=status.obeyed,
            tasks=status.tasks,
            features=[each for each in FEATURES if each in status.features and (each != CHANNELS or self._may_relay)],
        )
        if self._runner and self._runner.is_silent:
            note = "its supervisor does not answer"
        elif status.parting:  # Otherwise the tasks that it has just stopped would be sent straight back to it.
            note = "its supervisor is stopping"
        elif self._runner and self._runner.cannot_name_gpus:
            note = "its supervisor is too old for GPUs that are named by UUID; drain the node and restart it"
        elif status.foreign:
            note = f"{status.foreign} tasks of another cluster still run here"
        else:
            return replace(self._node, runner=runner)
        return replace(self._node, runner=runner, healthy=False, health_note=note)

    def _hear_news(self) -> None:
        assert self._runner
        self._visitors.drop_ended(self._runner.live_tasks)
        self._woken.set()

    def _hear_reply(self, reply: Reply) -> None:
        self._asked_at = None
        if isinstance(reply, HeartbeatReply):
            if self._trouble:
                log.info("reporting", node=self._node.node, capacity=self._node.capacity, runs_tasks=bool(self._runner))
            changed = reply.heartbeat_seconds != self._interval
            self._accepted, self._trouble, self._interval = True, "", reply.heartbeat_seconds
            self._unasked_left = reply.ask_every - 1
            if changed:
                self._woken.set()
        elif self._accepted or reply.error == "conflict":
            self._note_trouble(reply.message)
        else:
            self._refusal = reply
            self._woken.set()

    def _hear_order(self, uplink: Uplink, order: Order | LogOrder | NodeFrame) -> None:
        assert self._runner and self._node.agent
        if isinstance(order, Order):
            if order.agent in ("", self._node.agent.key):
                self._runner.obey(order)
        elif isinstance(order, NodeFrame):
            if self._may_relay:
                self._channels.hear(order)
        else:
            reader = asyncio.create_task(self._send_logs(uplink, self._runner, order))
            self._readers.add(reader)
            reader.add_done_callback(self._readers.discard)

    async def _send_logs(self, uplink: Uplink, runner: Runner, order: LogOrder) -> None:
        read = logs.ask_supervisor if runner.status and CHANNELS in runner.status.features else logs.read_chunk
        with suppress(BrokerLost, BrokerRefusal, OSError, EOFError):
            if order.running and not runner.knows(order.task):
                await uplink.send(await logs.nothing_yet(order))
            else:
                await uplink.send(await read(self._settings.state_dir, order, runner.is_live))

    async def _send_frame(self, frame: ReturnFrame) -> None:
        assert self._uplink
        await self._uplink.send_frame(frame)

    async def _keep_house(self) -> None:
        pruned_at = time.monotonic()
        while True:
            await asyncio.sleep(self._interval)
            await self._check_health()
            if self._runner and self._runner.status and time.monotonic() - pruned_at > _PRUNE_SECONDS:
                pruned_at, live = time.monotonic(), {task.id for task in self._runner.status.tasks}
                await asyncio.to_thread(logs.prune, self._settings.state_dir, live, self._channels.is_reading)
                if not self._may_relay:
                    with suppress(Unavailable, BrokerRefusal):
                        await self._try_relay()

    async def _check_health(self) -> None:
        note = await health.complaint(self._settings.state_dir, self._settings.health_check)
        if bool(note) == self._node.healthy:
            log.warning("the node's health has changed", complaint=note)
        self._node = replace(self._node, healthy=note is None, health_note=note or "")

    def _note_trouble(self, cause: str) -> None:
        if cause != self._trouble:
            log.warning("the heartbeat was not accepted; trying again", cause=cause)
        self._trouble = cause


def _identity(state_dir: Path) -> AgentIdentity:
    host, folder = socket.gethostname(), state_dir.stat()
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    key = hashlib.sha256(repr((boot, host, folder.st_dev, folder.st_ino)).encode()).hexdigest()[:32]
    return AgentIdentity(home=f"{host}:{state_dir}".encode(errors="replace").decode()[:_HOME_LENGTH], key=key)
