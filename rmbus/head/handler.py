"""Where a master takes each input message: it decodes it, has it handled, and holds the outcome for the commit."""

import secrets
from collections import OrderedDict
from typing import NamedTuple

import structlog

from rmbus.bus.exchange import RESEND_HEADER
from rmbus.cluster.app_facts import SecretChosen
from rmbus.head.backlog import Input, has_expired, refuse_if_overdue
from rmbus.head.envelopes import open_envelope, reply_address
from rmbus.head.history_requests import HistoryRequests
from rmbus.head.metrics import Metrics
from rmbus.head.publisher import PROBE, probe_in
from rmbus.head.roster import head_urls, heads_reply
from rmbus.head.rules_file import RulesFile
from rmbus.journal.master import Master
from rmbus.journal.replica import Replica
from rmbus.messages import names, requests
from rmbus.messages.apps import AppChange, SubmitReply
from rmbus.messages.codec import Decoded, type_name
from rmbus.messages.replies import ReconfigureReply, Refused, Reply, StateReply

log = structlog.get_logger()

_RESEND_IGNORED_FOR = 1.5
_REFUSALS_LOGGED_A_SECOND = 20


class Handled(NamedTuple):
    input: Input
    reply: Reply | None = None
    understood: bool = True


class InputHandler:
    """Lives for one term."""

    def __init__(
        self, replica: Replica[Handled], master: Master[Handled], history_requests: HistoryRequests, metrics: Metrics
    ) -> None:
        self._history_requests = history_requests
        self._replica = replica
        self._master = master
        self._metrics = metrics
        if not master.manager.cluster.apps.secret:
            master.manager.recorder.record(SecretChosen(secrets.token_bytes(32)))
        master.manager.recorder.readings.head_urls = head_urls(replica, 0)
        self._rules_file = RulesFile(master.manager.recorder)
        self._recent: OrderedDict[tuple[object, ...], float] = OrderedDict()
        self._full_state: StateReply | None = None
        self._awaiting_full_state: list[tuple[Input, int]] = []
        self._logged_second = self._logged = 0

    def take(self, message: Input, now: float) -> None:
        properties = message.delivery.header.properties
        self._rules_file.refresh(now)
        if properties.message_type == PROBE and self._is_heads(properties.user_id):
            self._master.manager.recorder.readings.head_urls = head_urls(self._replica, now)
            probe = probe_in(message.delivery.body)
            if probe and probe[0] == self._master.position.term:
                self._master.manager.hear_probe(message.queue, probe[1])
                self._metrics.input_delay.labels(message.queue.removeprefix("rmbus.")).set(now - probe[1])
            self._master.hold(Handled(message), awaited=False)
        elif has_expired(message, now) or self._crossed_its_reply(message, now):
            self._master.hold(Handled(message), awaited=False)
        else:
            awaited = bool(properties.reply_to) and message.queue != names.AGENTS
            self._master.hold(self._handle(message, now), awaited=awaited)

    def turn_away(self, message: Input, refusal: Refused | None, now: float) -> None:
        """A refused message that asks for no reply is set aside, or nobody would learn of it."""
        reply = refusal.reply() if refusal else None
        if reply:
            self._account(message, None, reply, now)
        has_address = bool(message.delivery.header.properties.reply_to)
        self._master.hold(Handled(message, reply, understood=has_address), awaited=has_address)

    def note_full_state(self, offset: int, term: int, seq: int) -> list[Handled]:
        """A full state has turned up in the stream. Returns the answers that were waiting for it."""
        if term != self._master.position.term:
            return []
        reply = self._full_state = StateReply(
            ok=True, message=f"read from offset {offset}", offset=offset, term=term, seq=seq
        )
        answered = [Handled(message, reply) for message, after in self._awaiting_full_state if after < seq]
        self._awaiting_full_state = [waiting for waiting in self._awaiting_full_state if waiting[1] >= seq]
        return answered

    def _handle(self, message: Input, now: float) -> Handled:
        properties = message.delivery.header.properties
        try:
            refuse_if_overdue(message, now)
            decoded = open_envelope(message)
        except Refused as refusal:
            self._account(message, None, refusal.reply(), now)
            return Handled(message, refusal.reply(), understood=False)
        try:
            reply = self._answer(message, decoded, now)
        except Refused as refusal:
            reply = refusal.reply()
        if isinstance(reply, ReconfigureReply) and reply.applied:
            self._rules_file.refresh(now, forced=True)
        for warning in reply.warnings if isinstance(reply, SubmitReply) else ():
            log.warning(warning, request_id=properties.message_id)
        self._account(message, decoded, reply, now)
        return Handled(message, reply)

    def _answer(self, message: Input, decoded: Decoded, now: float) -> Reply | None:
        properties = message.delivery.header.properties
        sender = self._master.manager.sender_of(decoded, properties.user_id)
        reply: Reply | None
        match decoded.message:
            case requests.QueryHeads():
                reply = heads_reply(self._replica, now)
                reply.warnings = list(filter(None, [self._master.manager.recorder.readings.rules_error]))
                reply.sender_is_admin = self._master.manager.roles.is_admin(sender)
            case requests.QueryState(fresh=fresh):
                reply = None if fresh else self._full_state
                if reply is None:
                    self._master.request_full_state()
                    self._awaiting_full_state.append((message, self._master.manager.recorder.feed.seq if fresh else 0))
            case request if self._history_requests.is_for_it(request, sender):
                reply = self._history_requests.take(request, sender, reply_address(message))
            case _:
                ticket = reply_address(message) if message.queue in (names.APPS, names.ADMIN) else None
                reply = self._master.manager.receive(decoded, properties.user_id, properties.message_id, now, ticket)
        return reply

    def _is_heads(self, user: str | None) -> bool:
        return user == self._replica.me.user or user in self._master.manager.cluster.config.access.heads

    def _crossed_its_reply(self, message: Input, now: float) -> bool:
        """Whether this is a resend of what was just handled, as happens after a wait for a master."""
        properties = message.delivery.header.properties
        if not (properties.reply_to and properties.correlation_id):
            return False
        while self._recent and next(iter(self._recent.values())) < now - _RESEND_IGNORED_FOR:
            self._recent.popitem(last=False)
        key = properties.reply_to, properties.correlation_id, properties.message_id
        if key in self._recent:
            return RESEND_HEADER in (properties.headers or ())
        self._recent[key] = now
        return False

    def _account(self, message: Input, decoded: Decoded | None, reply: Reply | None, now: float) -> None:
        content = decoded.message if decoded else None
        outcome = reply.error if reply and reply.error else "ok"
        self._metrics.messages.labels(message.queue.removeprefix("rmbus."), outcome).inc()
        if outcome != "ok":
            self._logged = self._logged + 1 if self._logged_second == int(now) else 1
            self._logged_second = int(now)
        if (outcome == "ok" and isinstance(content, requests.Command | AppChange)) or (
            outcome != "ok" and self._logged <= _REFUSALS_LOGGED_A_SECOND
        ):
            properties = message.delivery.header.properties
            (log.info if outcome == "ok" else log.warning)(
                "request" if outcome == "ok" else "refused",
                queue=message.queue,
                type=type_name(type(content)) if content else None,
                user=properties.user_id,
                **({"task": decoded.task} if decoded and decoded.task else {}),
                request_id=properties.message_id,
                correlation_id=properties.correlation_id,
                outcome=outcome,
                message=reply.message if reply else None,
            )
