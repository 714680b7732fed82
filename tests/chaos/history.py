"""The verdict on each head's history: it has every attempt once, and its usage is the checker's sum."""

import asyncio
import time
from collections import Counter
from contextlib import closing

import pytest

from rmbus.head.historian import INDEX_FILE
from rmbus.history.search import sum_usage
from rmbus.history.tables import connect
from rmbus.messages.history import QueryUsage, UsageReply
from tests.chaos.load import insist

_PATIENCE = 30


async def check_history(heads, client, checker, grants):
    """`checker` has seen every attempt end. `grants` are the ids of allocations that the state stream has shown."""
    attempts = list(checker.attempts.values())
    wanted = Counter((each.app, each.task, each.attempt, each.cause) for each in attempts)
    query = QueryUsage(by=[], users=list({each.user for each in attempts}))
    for head in heads:
        path, deadline = head.state_dir / INDEX_FILE, time.monotonic() + _PATIENCE
        while (found := _count(path, "id, task, attempt, cause", "task")) != wanted:
            assert time.monotonic() < deadline, f"{head.name} lacks {wanted - found}, and has {found - wanted} too"
            await asyncio.sleep(0.2)
        for (allocation,), count in _count(path, "allocation", "allocation").items():
            assert count == 1 and allocation in grants, f"{head.name} has {allocation} {count} times"
        with closing(connect(path)) as database:
            _check_usage(sum_usage(database, query), attempts)
    reply = await insist(lambda: client.request(query, UsageReply))
    assert not reply.gaps
    _check_usage(reply.rows, attempts)


def _count(path, columns, of):
    with closing(connect(path)) as database:
        return Counter(database.execute(f"SELECT {columns} FROM records WHERE {of} IS NOT NULL"))


def _check_usage(rows, attempts):
    """A record's times are rounded to milliseconds."""
    (row,), hours = rows, [(round(each.ended, 3) - round(each.started, 3)) / 3600 for each in attempts]
    cpu = sum(held * each.size.millicpu / 1000 for held, each in zip(hours, attempts, strict=True))
    memory = sum(held * each.size.memory_mb / 1024 for held, each in zip(hours, attempts, strict=True))
    assert (row.attempts, row.cpu_hours, row.memory_gb_hours) == pytest.approx((len(attempts), cpu, memory))
