"""The heads that have spoken lately."""

from typing import NamedTuple

from rmbus.journal.frames import JournalError
from rmbus.journal.payloads import Identity, Presence

PRESENCE_INTERVAL = 0.5
AWAITED_FOR = 10  # How long a silent head is waited for, if it may hold what the journal has lost.
_GONE_AFTER = 2.0


class Peer(NamedTuple):
    presence: Presence
    heard: float
    lag: int


class Peers:
    def __init__(self, me: Identity) -> None:
        self.listening_from = 0  # The offset of this head's latest marker.
        self._me = me
        self._peers: dict[str, Peer] = {}

    def hear(self, presence: Presence, offset: int, now: float) -> None:
        other, me = presence.head, self._me
        if other.name == me.name and _is_older(other, me) and self._has_heard_me(presence, offset):
            raise JournalError(f"a head named {me.name!r} already runs on {other.host}; give this one another --name")
        self._peers = {key: peer for key, peer in self._peers.items() if now - peer.heard < AWAITED_FOR}
        self._peers[other.instance] = Peer(presence, now, max(offset - presence.offset - 1, 0))

    def namesakes(self) -> list[str]:
        return [instance for instance, peer in self._peers.items() if peer.presence.head.name == self._me.name]

    def last_names(self) -> set[str]:
        """The other heads that were known when any was last heard."""
        return {peer.presence.head.name for peer in self._peers.values()} - {self._me.name}

    def offers(self, now: float) -> list[Presence]:
        """The latest word of each other head that is still worth waiting for."""
        recent = (peer for peer in self._peers.values() if now - peer.heard < AWAITED_FOR)
        latest = {peer.presence.head.name: peer.presence for peer in sorted(recent, key=lambda peer: peer.heard)}
        return [presence for name, presence in latest.items() if name != self._me.name]

    def others(self, now: float) -> list[Peer]:
        """The other live heads, least behind first."""
        live = (peer for peer in self._peers.values() if now - peer.heard < _GONE_AFTER)
        others = (peer for peer in live if peer.presence.head.instance != self._me.instance)
        return sorted(others, key=lambda peer: (peer.lag, peer.presence.head.name))

    def _has_heard_me(self, presence: Presence, offset: int) -> bool:
        """The last words of a head that was killed may come late, but they can't tell of its successor."""
        if presence.namesakes is not None:
            return self._me.instance in presence.namesakes
        # The first release tells only how far it has read. That can mislead if the broker has used offsets again.
        before = self._peers.get(presence.head.instance)
        return before is not None and self.listening_from <= before.presence.offset < presence.offset < offset


def _is_older(one: Identity, other: Identity) -> bool:
    return (one.started, one.instance) < (other.started, other.instance)
