"""The answer to `query_heads`."""

from typing import Any, Literal

from rmbus.journal.payloads import Identity
from rmbus.journal.replica import Replica
from rmbus.messages.fields import moment
from rmbus.messages.replies import HeadsReply, HeadStatus


def heads_reply(replica: Replica[Any], now: float) -> HeadsReply:
    assert replica.history
    me, term = replica.me, replica.history.position.term
    heads = [_status(me, "master", 0, replica.warning, replica.problems)]
    heads += [
        _status(peer.presence.head, "backup", peer.lag, peer.presence.warning, peer.presence.problems)
        for peer in replica.peers.others(now)
    ]
    message = f"{me.name} is the master in term {term} (backups: {len(heads) - 1})"
    return HeadsReply(
        ok=True, message=message, master=me.name, term=term, cluster=replica.history.log, heads=heads, time=moment(now)
    )


def _status(
    head: Identity, role: Literal["master", "backup"], lag: int, warning: str | None, problems: list[str]
) -> HeadStatus:
    return HeadStatus(
        head.name, role, head.host, moment(head.started), head.http, head.version, lag, warning, head.user, problems
    )


def head_urls(replica: Replica[Any], now: float) -> list[str]:
    addresses = [replica.me.http, *(peer.presence.head.http for peer in replica.peers.others(now))]
    return [address if "://" in address else f"http://{address}" for address in addresses]
