"""Replacing the configuration, all or nothing."""

from collections.abc import Iterator, Mapping

from rmbus.cluster import facts
from rmbus.cluster.model import Node, Work
from rmbus.config.difference import differences
from rmbus.config.errors import ConfigError
from rmbus.config.model import Config
from rmbus.config.parse import parse_config
from rmbus.config.patterns import TimeLimit
from rmbus.manager.recorder import Recorder
from rmbus.messages.replies import AffectedWork, ReconfigureReply, Refused

_WORK_LISTED = 1000


def reconfigure(recorder: Recorder, text: str, *, dry_run: bool) -> ReconfigureReply:
    cluster, old = recorder.cluster, recorder.cluster.config
    try:
        new = parse_config(text)
    except ConfigError as error:
        raise Refused("invalid", str(error)) from None
    pools = {node: new.pool_of(node.name, node.spec.labels, TimeLimit()) for node in cluster.nodes.values()}
    moved = [node for node, pool in pools.items() if pool != node.pool]
    changes = differences(old, new)
    affected = [
        AffectedWork(*work.key, effect)
        for work in cluster.work.values()
        if not work.spec.refusal and (effect := "; ".join(_effects(work, old, new, pools)))
    ]
    if not dry_run and text != old.text:
        recorder.record(facts.Configured(text))
        for node in moved:
            recorder.feed.note_node(node.name)
    counts = f"changes: {len(changes)}, nodes moved: {len(moved)}, work affected: {len(affected)}"
    message = f"{'dry run, nothing applied' if dry_run else 'applied'} ({counts})"
    return ReconfigureReply(
        ok=True, message=message, applied=not dry_run, changes=changes, affected=affected[:_WORK_LISTED]
    )


def _effects(work: Work, old: Config, new: Config, pools: Mapping[Node, str]) -> Iterator[str]:
    name, user = work.spec.class_name, work.spec.user
    before, after = old.classes.get(name), new.classes.get(name)
    if after is None:
        if before:
            yield f"class {name} is removed, so it keeps its {work.held} processes and gets no more"
        return
    if before is None:
        yield f"class {name} is back, so it competes again"
        return
    if before.permits(user) and not after.permits(user):
        yield f"class {name} no longer permits {user}, so it gets no more"
    keys = [key for key in after.__struct_fields__ if getattr(before, key) != getattr(after, key)]
    if changed := [key for key in keys if key not in ("default", "users")]:
        yield f"class {name} changes its {', '.join(changed)}"
    if (old.user_cap(user), old.allotment(user)) != (new.user_cap(user), new.allotment(user)):
        yield f"the cap or allotment of {user} changes"
    nodes = [allocation.node for allocation in work.allocations.values()]
    if stranded := sum(node.pool in old.reach(before) and pools[node] not in new.reach(after) for node in nodes):
        yield f"{stranded} of its processes stay on nodes that leave its pools"
