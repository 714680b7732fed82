"""The verdict on each head's history: it has every attempt once, and its usage is the checker's sum."""

import asyncio
import time
from collections import Counter
from contextlib import closing

import pytest

from rmbus.cluster.facts import Granted, Released
from rmbus.head.historian import INDEX_FILE
from rmbus.history.search import sum_usage
from rmbus.history.tables import connect
from rmbus.messages.apps import APPS_OWNER
from rmbus.messages.history import QueryUsage, UsageReply
from tests.chaos.load import insist

_PATIENCE = 30


class Releases:
    """Orchestrators' allocations that have ended, by the journal. The state stream may skip a short one."""

    def __init__(self):
        self.ended = []
        self._granted = set()

    def see_fact(self, fact):
        if isinstance(fact, Granted) and fact.work[0] != APPS_OWNER:
            self._granted.add(fact.id)
        elif isinstance(fact, Released) and fact.id in self._granted:
            self.ended.append(fact.id)


async def check_history(heads, client, checker, releases):
    """Call this once nothing more will end, and the journal has been read."""
    attempts = list(checker.attempts.values())
    wanted = Counter((each.app, each.task, each.attempt, each.cause) for each in attempts)
    wanted.update((allocation,) for allocation in releases.ended)
    query = QueryUsage(by=[], users=list({each.user for each in attempts}))
    for head in heads:
        path, deadline = head.state_dir / INDEX_FILE, time.monotonic() + _PATIENCE
        while (found := _attempts_in(path)) != wanted:
            assert time.monotonic() < deadline, f"{head.name} lacks {wanted - found}, and has {found - wanted} too"
            await asyncio.sleep(0.2)
        with closing(connect(path)) as database:
            _check_usage(sum_usage(database, query), attempts)
    reply = await insist(lambda: client.request(query, UsageReply))
    assert not reply.gaps
    _check_usage(reply.rows, attempts)


def _attempts_in(path):
    with closing(connect(path)) as database:
        of_tasks = Counter(database.execute("SELECT id, task, attempt, cause FROM records WHERE task IS NOT NULL"))
        return of_tasks + Counter(database.execute("SELECT allocation FROM records WHERE allocation IS NOT NULL"))


def _check_usage(rows, attempts):
    """A record's times are rounded to milliseconds."""
    (row,), hours = rows, [(round(each.ended, 3) - round(each.started, 3)) / 3600 for each in attempts]
    cpu = sum(held * each.size.millicpu / 1000 for held, each in zip(hours, attempts, strict=True))
    memory = sum(held * each.size.memory_mb / 1024 for held, each in zip(hours, attempts, strict=True))
    assert (row.attempts, row.cpu_hours, row.memory_gb_hours) == pytest.approx((len(attempts), cpu, memory))
