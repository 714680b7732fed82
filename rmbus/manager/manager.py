"""One term of mastership: messages and time go in; facts, replies, orders and states come out."""

from collections.abc import Callable, Sequence
from itertools import count
from typing import NamedTuple

from rmbus.cluster.cluster import Cluster, Fact
from rmbus.cluster.facts import WorkKey
from rmbus.cluster.ledger import START, Mark
from rmbus.manager import admin, agents, orchestrators, quarantine, queries, task_rights, vary
from rmbus.manager.apps.lifecycle import Lifecycle
from rmbus.manager.apps.requests import AppRequests
from rmbus.manager.dispatch import Dispatch
from rmbus.manager.estimates import Estimates
from rmbus.manager.masters.calls import Calls
from rmbus.manager.readings import Contact, probe_interval
from rmbus.manager.recorder import Notice, Recorder
from rmbus.manager.roles import Roles
from rmbus.manager.waiting import Ticket, Waiting
from rmbus.manager.windows import Windows
from rmbus.manager.yarn.answers import answer_yarn
from rmbus.messages import apps, masters, names, requests, yarn
from rmbus.messages.codec import Decoded, type_name
from rmbus.messages.events import State
from rmbus.messages.history import HistoryQuery
from rmbus.messages.orders import LogChunk, LogOrder, Order
from rmbus.messages.replies import ConfigReply, Refused, Reply
from rmbus.messages.reports import NodeMetrics, OrchestratorState
from rmbus.scheduler import Scheduler


class Batch(NamedTuple):
    """The facts since the last batch, and what may be published once they are committed."""

    facts: list[Fact]
    notices: list[Notice]
    states: list[State]
    orders: Sequence[Order | LogOrder] = ()
    late_replies: Sequence[tuple[Ticket, Reply]] = ()
    last_record: Mark = START  # Of the history.


class Manager:
    """`own_user` is the head's broker user."""

    def __init__(self, cluster: Cluster, term: int, own_user: str, host: admin.Host) -> None:
        self.cluster = cluster
        self.recorder = recorder = Recorder(cluster, term)
        self._host = host
        self.roles = Roles(cluster, own_user)
        self._waiting = Waiting()
        self._windows = Windows(recorder, term)
        self._lifecycle = Lifecycle(recorder, lambda: self.scheduler)
        self._dispatch = Dispatch(recorder, term, self._lifecycle.avoidance.could_run_without)
        self._estimates = Estimates(recorder, lambda: self.scheduler, self._waiting)
        self._app_requests = AppRequests(
            recorder, lambda: self.scheduler, self.roles, self._waiting, self._estimates, term
        )
        self.attempts = self._lifecycle.attempts
        self.logs = self._app_requests.logs
        self._calls = Calls(recorder, lambda: self.scheduler, self.attempts, self._waiting)
        # Everyone's silence starts now: the last master may have heard them a moment ago.
        for name, node in cluster.nodes.items():
            (recorder.readings.nodes_lost if node.lost else recorder.readings.nodes_heard)[name] = 0
        recorder.readings.contacts.update((name, Contact(0)) for name in cluster.orchestrators)
        self._new_id = map(f"a{term}-{{}}".format, count(1)).__next__
        self.restart_scheduler()
        agents.open_when_stable(recorder)

    @property
    def has_news(self) -> bool:
        recorder = self.recorder
        outputs = (
            recorder.notices
            or recorder.orders
            or recorder.touched_nodes
            or self._waiting.replies
            or self._waiting.stirred
            or self._estimates.underway
        )
        return bool(recorder.facts or recorder.feed.has_news or outputs)

    def is_due(self, now: float) -> bool:
        """Whether `plan` has something to do."""
        return bool(self.recorder.touched_apps) or self._lifecycle.gates.is_due or self.scheduler.is_due(now)

    def restart_scheduler(self) -> None:
        """The scheduler's books are derived from the cluster, so they can be thrown away at any time."""
        self.scheduler = Scheduler(self.cluster, self.recorder.record, self._new_id, self.recorder.readings.investments)

    def handle(self, decoded: Decoded, sender: str | None, request_id: str | None, now: float) -> Reply:
        """For a message that is answered at once."""
        reply = self.receive(decoded, sender, request_id, now, None)
        assert reply
        return reply

    def receive(
        self, decoded: Decoded, sender: str | None, request_id: str | None, now: float, ticket: Ticket
    ) -> Reply | None:
        """None means that the reply will come in a batch, beside the ticket."""
        self.recorder.now = now
        try:
            reply = self._route(decoded, self.sender_of(decoded, sender), request_id, now, ticket)
        except Refused as refusal:
            reply = refusal.reply()
        self._lifecycle.advance(now)
        return reply

    def sender_of(self, decoded: Decoded, account: str | None) -> str | None:
        """Raises Refused for what a task may not ask."""
        return task_rights.sender_of(self.cluster, self.roles, decoded, account)

    def hear_probe(self, queue: str, sent: float) -> None:
        """A probe has come back, so all that was in its queue before `sent` has been handled."""
        readings, interval = self.recorder.readings, probe_interval(self.cluster.config.timing)
        self.recorder.now = sent
        if queue == names.AGENTS:
            readings.agents.advance(sent, interval)
            agents.lose_silent_nodes(self.recorder, sent)
            agents.open_when_stable(self.recorder)
        elif queue == names.ORCHESTRATOR:
            readings.orchestrators.advance(sent, interval)
            orchestrators.expire(self.recorder, sent)
        elif queue == names.ADMIN:
            vary.end_drains(self.recorder, sent)
            self._windows.step(sent)
            quarantine.end_quarantines(self.recorder, sent)
            admin.forget_expired_ids(self.recorder, sent)
            self._lifecycle.ring_alarms(sent)
            self._waiting.expire(sent)
        self._lifecycle.advance(sent)

    def plan(self, now: float) -> None:
        self.recorder.now = now
        for work in self.scheduler.plan(now):
            if self.cluster.work.get(work.key) is work:
                self.recorder.feed.note_work(work.key)
                self.recorder.feed.note_app(work.spec.app)
        is_whole_cycle = not self.scheduler.is_due(now)
        self._lifecycle.advance(now)
        if is_whole_cycle and not self.scheduler.is_due(now):
            self.attempts.demands.widen(self._is_promised)
            self._lifecycle.advance(now)

    def answer_waiting(self, now: float) -> None:
        """Go on with the requests that earlier batches woke, and had no time for."""
        self.recorder.now = now
        self._waiting.serve(now)

    def _is_promised(self, key: WorkKey) -> bool:
        reason = self.scheduler.reasons.get(self.cluster.work[key])
        return reason is not None and reason.code == "awaiting_eviction"

    def take_batch(self, now: float, *, always_delta: bool = False, full: bool = False) -> Batch:
        """`full` starts a full state. That of a large cluster comes in a later batch."""
        recorder, reasons, waiting = self.recorder, self.scheduler.reasons, self._waiting
        self._estimates.advance()
        waiting.wake(waiting.topics() if recorder.feed.has_node_news else recorder.feed.changed_apps)
        waiting.serve(now)
        states = [recorder.feed.delta(reasons, now)] if always_delta or recorder.feed.has_news else []
        if full:
            recorder.feed.begin_full_state()
        if state := recorder.feed.continue_full_state(reasons, now):
            states.append(state)
        orders: list[Order | LogOrder] = [*self._dispatch.orders(now), *recorder.orders]
        batch = Batch(recorder.facts, recorder.notices, states, orders, waiting.replies, self.cluster.ledger.latest)
        recorder.facts, recorder.notices, recorder.orders, waiting.replies = [], [], [], []
        return batch

    def _route(
        self, decoded: Decoded, sender: str | None, request_id: str | None, now: float, ticket: Ticket
    ) -> Reply | None:
        recorder, roles = self.recorder, self.roles
        match decoded.message:
            case NodeMetrics() as report:
                user = roles.require_agent_of(sender, report.node)
                return agents.hear_node(recorder, self._dispatch, report, user, now)
            case OrchestratorState() as state:
                user = roles.require(sender, "orchestrators")
                return orchestrators.hear_orchestrator(recorder, state, decoded.unreadable_work, user, now)
            case masters.MasterCall() as call:
                return self._master_call(call, sender, request_id, now, ticket)
            case apps.AppChange() as change:
                user = roles.named(sender)
                return self._once(user, request_id, now, lambda: self._app_requests.change(change, user, now))
            case apps.AppRequest() as request:
                return self._app_requests.ask(request, sender, ticket, now)
            case yarn.YarnQuery() as view:
                return answer_yarn(recorder, self.scheduler, view, now)
            case HistoryQuery():
                raise Refused("unavailable", "only a real head keeps a history")
            case LogChunk() as chunk:
                roles.require_agent_of(sender, chunk.node)
                return self._app_requests.logs.hear(chunk)
            case requests.Command() as command:
                return self._command(command, sender, request_id, now)
            case requests.QueryLoad():
                return queries.load(self.cluster, self.scheduler, now)
            case requests.QueryTimeline(limit=limit):
                return self.scheduler.timeline(limit, now)
            case requests.QueryConfig():
                roles.named(sender)
                return ConfigReply(ok=True, message="the configuration in force", config=self.cluster.config.text)
            case requests.QueryWindows():
                return self._windows.listing()
            case requests.QueryOccupancy() as query:
                return queries.occupancy(recorder, query)
            case requests.Explain() as explain:
                reply, steps = queries.explanation(self.cluster, self.scheduler, explain, now)
                return self._estimates.complete(reply, steps, sender, ticket, now)
        raise TypeError(f"no handler for {type(decoded.message)}")

    def _master_call(
        self, call: masters.MasterCall, sender: str | None, request_id: str | None, now: float, ticket: Ticket
    ) -> Reply | None:
        app = self._calls.caller(call, sender, now)
        # The other calls are safe to repeat.
        request_id = (call.nonce or request_id) if isinstance(call, masters.Register) else None
        key = None if request_id is None else f"{app.id} {request_id}"
        return self._once(app.spec.work.user, key, now, lambda: self._calls.take(app, call, ticket, now))

    def _once(self, user: str, request_id: str | None, now: float, act: Callable[[], Reply | None]) -> Reply | None:
        if request_id and (earlier := admin.earlier_reply(self.recorder, user, request_id, now)):
            return earlier
        reply = act()
        if request_id and reply:
            admin.remember(self.recorder, str(user), request_id, reply, now)
        return reply

    def _command(
        self, command: requests.Command, sender: str | None, request_id: str | None, now: float
    ) -> Reply | None:
        def announced(reply: Reply) -> Reply:
            self.recorder.notices.append(
                Notice("admin", None, sender, type_name(type(command)), reply.ok, reply.error, reply.message)
            )
            return reply

        def obey() -> Reply:
            return announced(admin.obey(self.recorder, self._windows, self._host, command, user, now))

        try:
            user = self.roles.require(sender, "admins")
            return self._once(user, request_id, now, obey)
        except Refused as refusal:
            return announced(refusal.reply())
