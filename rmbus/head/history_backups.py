"""The history's part of a backup: an index like a head's, in a file beside it, which is filled in the same ways."""

import asyncio
import sqlite3
import time
from collections.abc import Collection
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from rmbus.bus.errors import BrokerRefusal
from rmbus.bus.link import Brokers, finish_closing
from rmbus.bus.topology import HISTORY_MB, declare_history
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.ledger import START
from rmbus.failover import Unavailable
from rmbus.head.envelopes import is_from
from rmbus.head.historian import INDEX_FILE, expected_of
from rmbus.history.index import Index, next_message
from rmbus.history.store import Store
from rmbus.history.supply import Supply, publish
from rmbus.history.tables import connect
from rmbus.messages import names


class Copied(NamedTuple):
    """`trouble` says what is missing, and why."""

    records: int
    trouble: str | None = None


def history_file(backup: Path) -> Path:
    return backup.with_name(f"{backup.name}.history")


async def back_up_history(
    brokers: Brokers, heads: Collection[str], cluster: Cluster, path: Path, timeout: float
) -> Copied:
    """A file from an earlier backup is brought up to date, so it never loses a record that no head can give now."""
    if not cluster.ledger.series and not path.exists():
        return Copied(0)
    store, now, cause = Store(path), time.time(), "neither a running head nor the stream has them"
    try:
        if path.exists():
            connect(path, create=True).close()  # A store would set another file aside as damaged.
        mark = START
        while message := next_message(cluster.ledger, mark, cluster.ledger.latest):
            await store.add(message)
            mark = message.term, message.last
        try:
            await _fetch(brokers, {brokers.user, *heads}, store, cluster, timeout)
        except* (Unavailable, BrokerRefusal) as errors:
            cause = str(errors.exceptions[0])
        await store.tidy(now - cluster.config.history.keep)
        with closing(connect(path)) as database:
            (count,) = database.execute("SELECT count(*) FROM records").fetchone()
    except (sqlite3.Error, OSError) as error:
        return Copied(0, f"The history was not backed up, as {path} can't be used: {error}")
    finally:
        await store.aclose()
    missing = sum(hole.size for hole in store.spans.holes_in(expected_of(cluster, now)))
    if missing or store.trouble:
        return Copied(count, f"The backup lacks {missing or 'some'} of the history's records: {store.trouble or cause}")
    return Copied(count)


async def _fetch(brokers: Brokers, heads: Collection[str], store: Store, cluster: Cluster, timeout: float) -> None:
    await store.tidy(0)
    link = await brokers.connect("backup of the history", timeout)
    try:
        supply = Supply(link, store, lambda properties: is_from(heads, properties))
        await supply.open(as_head=False)
        async with asyncio.TaskGroup() as group:
            taking_in = group.create_task(supply.take_in())
            await supply.mend(expected_of(cluster, time.time()))
            taking_in.cancel()
    finally:
        link.abandon()
        await finish_closing()


async def restore_history(brokers: Brokers, path: Path, timeout: float) -> Copied:
    """The records go into the stream, where each head looks for what it lacks."""
    link, count, size = await brokers.connect("restore of the history", timeout), 0, 0
    by_hand = f"copy {path} to {INDEX_FILE} in one head's state folder, if the heads have lost theirs"
    try:
        async with link.answering(timeout):
            channel = await link.channel(confirms=True)
            await declare_history(channel)
        with closing(Index(path, create=False)) as index:
            for span in index.spans:
                while message := index.first_of([span]):
                    size += await publish(link, channel, message)
                    count += len(message.records)
                    span = span._replace(first=message.last + 1)
    except sqlite3.Error as error:
        return Copied(count, f"The history was not restored in full, as {path} can't be used: {error}")
    except (Unavailable, BrokerRefusal) as error:
        return Copied(count, f"The history was not restored in full ({error}); {by_hand}")
    finally:
        link.abandon()
        await finish_closing()
    is_too_long = size > 0.9 * HISTORY_MB * 2**20
    return Copied(count, f"{names.HISTORY} is too short for so many records; {by_hand}" if is_too_long else None)
