"""A head as the service runs it, less the I/O: a real replica, a checkpoint that lags, and a connection."""

from itertools import count

from rmbus.journal.archive import from_archive, to_archive
from rmbus.journal.frames import JournalError
from rmbus.journal.payloads import Identity
from rmbus.journal.replica import FellBehind, Replica
from tests.faults.stream import PREFETCH, Connection

USER = "head"
SILENT_AFTER = 5


class Head:
    def __init__(self, name, world, skew=0.0):
        self.name, self.world, self.skew = name, world, skew
        self.replica = self.connection = self.checkpoint = self.error = self.reign = None
        self.away_until = self.frozen_until = self.slow_until = self.stalled_until = 0
        self.stop_by = None
        self.reloads = self.messages_read = self._heard_at = 0
        self._starts = count()

    @property
    def now(self):
        return self.world.now + self.skew

    @property
    def master(self):
        return self.replica and self.replica.master

    def save(self):
        if self.replica and self.replica.history:
            self.checkpoint = b"".join(to_archive(self.replica.history))

    def crash(self, seconds):
        self.replica = self.connection = self.reign = self.stop_by = None
        self.away_until, self.frozen_until = self.world.now + seconds, 0

    def terminate(self):
        self.stop_by = self.world.now + 3

    def disconnect(self, seconds):
        if self.replica:
            self.replica.disconnect()
            self.replica.committed.clear()
            self.connection = self.reign = None
            self.away_until = self.world.now + seconds

    def step(self):
        now = self.world.now
        if self.error or now < self.away_until:
            return
        if now < self.frozen_until:
            if self.connection:
                self.connection.fetch()
            return
        if self.stop_by and (not self.master or now > self.stop_by):
            self.save()
            self.crash(1)
            return
        try:
            self._serve()
        except FellBehind:
            self.reloads += 1
            self.disconnect(0.2)
        except JournalError as error:
            self.error = str(error)
            self.save()
            self.crash(0)

    def _serve(self):
        if self.connection is None:
            self._connect()
        if self.stop_by:
            self.replica.resign()
        self._read()
        if self.connection.is_cut or self.world.now - self._heard_at > SILENT_AFTER:
            self.disconnect(0.2)
            return
        if self.master and not self.master.leaving:
            self.world.users.visit(self)
        self.replica.tick(self.now)
        self._publish()

    def _connect(self):
        if self.replica is None:
            me = Identity(self.name, f"{self.world.heads.index(self)}.{next(self._starts)}", self.now, USER)
            history = self.checkpoint and from_archive(self.checkpoint)
            self.replica = Replica(me, history, self.world.config, lambda: self.world.config, self.world.snapshots)
        self.connection, self._heard_at = Connection(self.world.stream), self.world.now
        self.replica.connect()
        self._publish()

    def _read(self):
        """A slow head takes a few messages a step, and any other all that there are."""
        replica, connection = self.replica, self.connection
        for _ in range(2 if self.world.now < self.slow_until else 100 * PREFETCH):
            if not connection.arrived:
                connection.fetch()
            if not connection.arrived:
                return
            self._take(connection.arrived.popleft())
            if replica.loader and replica.loader.rewind_to is not None:
                connection.rewind(replica.loader.rewind_to)
                replica.loader.rewind_to = None

    def _take(self, entry):
        replica, judge = self.replica, self.world.judge
        history, master = replica.history, replica.master
        self._heard_at = self.world.now
        self.messages_read += 1
        replica.read(entry.offset, entry.body, self.now)
        if history and replica.history is not history:
            judge.see_history_replaced(self.name, history, replica.history)
        while replica.committed:
            committed = replica.committed.popleft()
            judge.see_commit(self.reign, entry.serial, committed)
            self.world.users.hear(committed)
        if replica.master and replica.master is not master:
            self.reign = judge.see_takeover(self.name, entry.serial, replica.master.position.term, replica.cluster)

    def _publish(self):
        for body in self.replica.outbox:
            if self.world.now < self.stalled_until:
                self.world.wire.send_late(body, self.stalled_until)
            else:
                self.world.wire.send(body, self.world.now)
        self.replica.outbox.clear()
