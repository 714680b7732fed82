"""Where a master answers from its index. It reads the cluster, never changes it, and leaves searching to threads."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial

import structlog
from msgspec.structs import replace

from rmbus.bus.replier import Replier
from rmbus.head.envelopes import ReplyAddress, send_replies
from rmbus.head.historian import expected_of
from rmbus.head.history_sender import HistorySender
from rmbus.head.metrics import Metrics
from rmbus.history import answers, search
from rmbus.history.store import Store
from rmbus.manager.apps.lookup import full_id, is_remembered, no_such_app, not_yours
from rmbus.manager.apps.permits import permit_reply
from rmbus.manager.manager import Manager
from rmbus.messages import apps
from rmbus.messages.accounts import node_of
from rmbus.messages.fields import Message
from rmbus.messages.history import (
    Gap,
    HistoryQuery,
    HistoryReply,
    QueryHistory,
    QueryUsage,
    Record,
    UsageReply,
    UsageRow,
)
from rmbus.messages.replies import Refused, Reply

log = structlog.get_logger()

MAX_QUERIES_OF_USER = 100
MAX_QUERIES = 2000
_USAGES_IN_A_STEP = 1000

_AboutApp = apps.QueryApp | apps.QueryAttempts | apps.OpenChannel | apps.ReadLogs


class HistoryRequests:
    """Lives for one term. Each user's requests are answered one at a time, so nobody can take all the threads."""

    def __init__(
        self,
        manager: Manager,
        store: Store,
        sender: HistorySender,
        replier: Replier,
        metrics: Metrics,
        clock: Callable[[], float],
    ) -> None:
        self._manager, self._cluster, self._roles = manager, manager.cluster, manager.roles
        self._store = store
        self._sender = sender
        self._replier = replier
        self._metrics = metrics
        self._clock = clock
        # By user, each request with its sender, which may be a task of that user. A resend has the same address.
        self._waiting: dict[str, dict[ReplyAddress, tuple[Message, str]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._for_nodes: list[tuple[ReplyAddress, Callable[[float], None]]] = []

    def close(self) -> None:
        for task in self._tasks:
            task.cancel()

    def is_for_it(self, request: Message, sender: str | None) -> bool:
        if isinstance(request, _AboutApp) and sender and node_of(sender) is None:
            return not is_remembered(self._cluster.apps, request.id)
        return isinstance(request, HistoryQuery)

    def take(self, request: Message, sender: str | None, address: ReplyAddress | None) -> Reply | None:
        """Returns a refusal, or else sends the reply later."""
        try:
            user = self._roles.named(sender)
        except Refused as refusal:
            return refusal.reply()
        if address is None:
            return None
        own = self._waiting.get(user, {})
        if len(own) >= MAX_QUERIES_OF_USER or sum(map(len, self._waiting.values())) >= MAX_QUERIES:
            return Refused("unavailable", "too many requests are waiting for the history; try again in 1 s", 1).reply()
        own[address] = request, user
        if user not in self._waiting:
            self._waiting[user] = own
            self._tasks.add(task := asyncio.create_task(self._serve(user)))
            task.add_done_callback(self._tasks.discard)
        return None

    def ask_nodes(self, now: float) -> None:
        """Pass on the requests for output whose attempts have been found. Only the state's task may call this."""
        while self._for_nodes:
            address, ask = self._for_nodes.pop()
            try:
                ask(now)
            except Refused as refusal:
                send_replies(self._replier, [(address, refusal.reply())])

    async def _serve(self, user: str) -> None:
        own = self._waiting[user]
        while own:
            address, (request, sender) = next(iter(own.items()))
            try:
                with self._metrics.history_query.time():
                    reply = await self._answer(request, sender, address)
            except Refused as refusal:
                reply = refusal.reply()
            except Exception:
                self._metrics.errors.labels("history").inc()
                log.exception("the history could not answer", user=user)
                reply = Refused("unavailable", "the head failed on this request; see its log").reply()
            send_replies(self._replier, [(address, reply)] if reply else [])
            del own[address]
        del self._waiting[user]

    async def _answer(self, request: Message, user: str, address: ReplyAddress) -> Reply | None:
        await self._sender.file()
        if isinstance(request, QueryHistory):
            return await self._history(request, user)
        if isinstance(request, QueryUsage):
            return await self._usage(request)
        assert isinstance(request, _AboutApp)
        return await self._about_app(request, user, address)

    async def _history(self, query: QueryHistory, user: str) -> Reply:
        # An orchestrator's ids are taken as they are written.
        parts = (each.partition(".") for each in query.ids)
        ids = list({*query.ids, *(full_id(self._cluster.apps, job) + dot + task for job, dot, task in parts)})
        query = replace(query, ids=ids, steps_of=[full_id(self._cluster.apps, each) for each in query.steps_of])
        found, after = await self._store.read(partial(search.find_records, query=query))
        found = [answers.for_strangers(each) if self._is_hidden_from(user, each) else each for each in found]
        return HistoryReply(ok=True, message=f"records: {len(found)}", records=found, gaps=self._gaps(), next=after)

    async def _usage(self, query: QueryUsage) -> Reply:
        rows = await self._store.read(partial(search.sum_usage, query=query))
        if query.tag is None and {"user", "class"}.issuperset(query.by):
            rows = await self._with_decayed(rows, query)
        return UsageReply(ok=True, message=f"rows: {len(rows)}", rows=rows, gaps=self._gaps())

    async def _with_decayed(self, rows: list[UsageRow], query: QueryUsage) -> list[UsageRow]:
        """A user whose work all still runs has a decayed usage, and so gets a row."""
        usages, now, users, classes = self._cluster.usages, self._clock(), set(query.users), set(query.classes)
        sums: defaultdict[tuple[str | None, str | None], Counter[str]] = defaultdict(Counter)
        for number, (user, class_name) in enumerate(list(usages), 1):
            if (not users or user in users) and (not classes or class_name in classes):
                key = user if "user" in query.by else None, class_name if "class" in query.by else None
                sums[key].update(usages.of(user, class_name, now))
            if number % _USAGES_IN_A_STEP == 0:
                await asyncio.sleep(0)
        idle = partial(UsageRow, attempts=0, cpu_hours=0, cpu_hours_used=0, gpu_hours=0, memory_gb_hours=0)
        by_key = {(row.user, row.class_name): row for row in rows}
        by_key |= {key: idle(user=key[0], class_name=key[1]) for key in sums.keys() - by_key.keys()}
        for key, row in by_key.items():
            row.decayed = {name: round(n / 1000 if name == "cpu" else n, 6) for name, n in sums[key].items()}
        return list(by_key.values())

    async def _about_app(self, request: _AboutApp, user: str, address: ReplyAddress) -> Reply | None:
        name, _, task = request.id.strip().partition(".")
        app_id = full_id(self._cluster.apps, name)
        work = await self._store.read(partial(search.find_app, app_id=app_id))
        if work is None or (task and not (re.fullmatch("[0-9]{1,10}", task) and isinstance(request, apps.QueryApp))):
            raise no_such_app(request.id)
        private = self._is_insider(user, work)
        if task:
            return await self._store.read(partial(answers.task_reply, work=work, task=int(task), private=private))
        if isinstance(request, apps.QueryApp):
            return await self._store.read(
                partial(answers.app_reply, work=work, private=private, with_tasks=request.tasks)
            )
        if isinstance(request, apps.QueryAttempts):
            return await self._store.read(partial(answers.attempts_reply, work=work, request=request))
        if not private:
            raise not_yours(app_id, work.user, user)
        if isinstance(request, apps.OpenChannel):
            return permit_reply(self._cluster.apps.secret, user, app_id, self._clock())
        row = await self._store.read(partial(answers.attempt_to_read, work=work, request=request))
        self._for_nodes.append((address, partial(self._manager.logs.ask_node, app_id, row, request, user, address)))
        return None

    def _is_insider(self, sender: str, record: Record) -> bool:
        return self._roles.is_insider(sender, record.user, record.id, record.parent, record.reservation)

    def _is_hidden_from(self, sender: str, record: Record) -> bool:
        return answers.may_be_private(record) and not self._is_insider(sender, record)

    def _gaps(self) -> list[Gap]:
        return self._store.spans.gaps_in(expected_of(self._cluster, self._clock()))
