"""Taking a backup from the journal, and putting one back."""

import asyncio
import secrets
import time
from collections.abc import Callable, Collection
from pathlib import Path

from rmbus.bus.errors import BrokerLost
from rmbus.bus.link import Brokers, Channel, Link, Properties, finish_closing
from rmbus.bus.topology import declare_topology
from rmbus.head.files import read_history, write_history
from rmbus.head.journal_reader import JournalReader
from rmbus.journal import claims
from rmbus.journal.fold import Fold
from rmbus.journal.frames import JournalError, decode_frame
from rmbus.journal.history import History
from rmbus.journal.loader import SEQUENCED, Loader
from rmbus.journal.packing import pack
from rmbus.messages import names

_LISTEN_SECONDS = 2.5  # Every head speaks twice a second.


async def back_up(brokers: Brokers, heads: Collection[str], path: Path, timeout: float) -> History:
    """It needs no master: the journal is enough."""
    _refuse_to_replace_other_files(path)
    link = await brokers.connect("backup", timeout)
    try:
        history = (await _JournalAccess(link, heads, timeout).load()).history
    finally:
        link.abandon()
        await finish_closing()
    if history is None:
        raise JournalError("the journal is empty, so there is nothing to back up")
    history.base, history.tail = list(pack(history.build().as_facts())), []
    write_history(path, history)
    return history


async def restore(brokers: Brokers, heads: Collection[str], path: Path, timeout: float) -> Path | None:
    """Returns the file in which the journal's earlier content was kept, if it had any."""
    backup, nonce = read_history(path), secrets.token_hex(6)
    link = await brokers.connect("restore", timeout)
    try:
        async with link.answering(timeout):
            await declare_topology(await link.channel())
        access = _JournalAccess(link, heads, timeout)
        fold = await access.load()
        if await access.wait(lambda: access.heads_spoke, _LISTEN_SECONDS):
            raise JournalError("a head is running on this cluster; stop every head, restore, and start them again")
        kept = None
        if fold.history:
            kept = path.with_name(f"{path.name}.replaced-{fold.history.position.term}")
            write_history(kept, fold.history)
        known_term = max(backup.position.term, fold.history.position.term if fold.history else 0)
        term = claims.seed_term(known_term, time.time())
        for body in claims.seed(fold.history, claims.restored_history(backup, fold.history, term, nonce), term, nonce):
            await access.write(body)
        if not await access.wait(lambda: bool(fold.history and fold.history.restored == term), timeout):
            raise JournalError("the restore did not take effect; a head may have started meanwhile")
        return kept
    finally:
        link.abandon()
        await finish_closing()


def _refuse_to_replace_other_files(path: Path) -> None:
    if not path.parent.is_dir():
        raise JournalError(f"there is no folder {path.parent}")
    if path.exists() and (not path.is_file() or path.stat().st_size):
        read_history(path)


class _JournalAccess:
    """Reads and writes the journal without being a head."""

    _channel: Channel

    def __init__(self, link: Link, heads: Collection[str], timeout: float) -> None:
        self.heads_spoke = False
        self._link = link
        self._timeout = timeout
        self._woken = asyncio.Event()
        self._reader = JournalReader(link, {link.address.user, *heads}, self._woken.set)
        self._loader = Loader(secrets.token_hex(6))
        self._fold: Fold | None = None
        link.on_loss = self._woken.set

    async def load(self) -> Fold:
        async with self._link.answering(self._timeout):
            self._channel = await self._link.channel()
            await self._reader.read_from("next")
        await self.write(self._loader.marker)
        if not await self.wait(lambda: self._fold is not None, self._timeout) or self._fold is None:
            raise BrokerLost(f"the journal could not be read within {self._timeout:g} s")
        if self._fold.history is None:
            self._reader.refuse_strangers_journal()
        return self._fold

    async def write(self, body: bytes) -> None:
        async with self._link.answering(self._timeout):
            await self._channel.publish("", names.JOURNAL, body, Properties(user_id=self._link.address.user))

    async def wait(self, until: Callable[[], bool], seconds: float) -> bool:
        try:
            async with asyncio.timeout(seconds):
                while True:
                    self._woken.clear()
                    await self._reader.drain(self._loader, self._read)
                    self._link.check()
                    if until():
                        return True
                    await self._woken.wait()
        except TimeoutError:
            return False

    def _read(self, offset: int, body: bytes | None) -> None:
        frame = decode_frame(body) if body else None
        if self._fold is None:
            if self._loader.has_missed_some(offset):
                raise BrokerLost("retention overtook the reading of the journal; try again")
            self._fold = self._loader.read(offset, frame)
        elif frame:
            self.heads_spoke |= frame.kind == "presence"
            if frame.kind in SEQUENCED:
                self._fold.accept(frame)
