"""One seed: faults for a while, then calm, in which the cluster must recover."""

from collections import Counter
from random import Random
from unittest.mock import patch

from rmbus.journal import frames, loader, packing
from rmbus.journal.archive import from_archive
from rmbus.journal.master import SnapshotPolicy
from rmbus.manager import feed
from tests.faults import faults
from tests.faults.judge import Violation, requests_in, require
from tests.faults.world import STEP, World

FAULTY_SECONDS = 16
RECOVERY_SECONDS = 40


class SeedFailed(AssertionError):
    pass


def simulate(seed):
    """Returns counts of what happened."""
    random = Random(seed)
    snapshots = SnapshotPolicy(records=random.choice((15, 40, 150)), size=random.choice((500, 10**6)))
    world = World("abcd"[: random.choice((1, 2, 2, 3, 3, 3, 4))], random.random(), snapshots)
    # A few kinds at a time reach corners that all of them together would drown.
    kinds = random.sample(faults.ALL, random.choice((2, 3, 5, 8, len(faults.ALL))))
    try:
        with (
            patch.object(frames, "MAX_PAYLOAD", random.choice((150, 400, 10**6))),
            patch.object(packing, "PIECE_BYTES", random.choice((300, 1000, 10**6))),
            patch.object(feed, "ENTRIES_IN_A_SLICE", random.choice((2, 1000))),
            patch.object(loader, "_FIRST_WINDOW", 10),
        ):
            counts = _suffer(world, kinds)
            _recover(world)
            return counts + _account(world, kinds)
    except Exception as error:
        cause = error if isinstance(error, Violation) else repr(error)
        raise SeedFailed(f"seed {seed}: {cause}\nreplay it with: python -m tests.faults --seed {seed}") from error


def _suffer(world, kinds):
    random, counts = world.random, Counter()
    rate = random.choice((0.05, 0.12, 0.3))
    for head in world.heads:
        head.skew = random.uniform(-0.3, 0.3)
    for _ in range(round(FAULTY_SECONDS / STEP)):
        if random.random() < rate:
            head = random.choice((random.random() < 0.5 and world.masters) or world.heads)
            random.choice(kinds)(world, head)
            counts["faults"] += 1
        if random.random() < 0.2:
            random.choice(world.heads).save()
        world.users.act()
        world.step(random.sample(world.heads, len(world.heads)))
    return counts


def _recover(world):
    users, wire = world.users, world.wire
    wire.loss = wire.repetition = wire.delay = 0
    for name in list(users.work):
        users.end_work(name)
    work = users.add_work(4)
    users.add_request()
    newcomer = world.add_head("new")
    newcomer.away_until = max(max(head.away_until, head.frozen_until) for head in world.heads)

    def has_recovered():
        running = [head for head in world.heads if not head.error]
        if users.unanswered or work not in users.served or len(world.masters) != 1:
            return False
        if not all(head.replica and head.replica.cluster and not head.stop_by for head in running):
            return False
        master = world.masters[0].master
        is_idle = not master.leaving and not master.manager.recorder.facts
        histories = [head.replica.history for head in running]
        return is_idle and all(each.changed == histories[0].changed for each in histories)

    def agree():
        clusters = [list(head.replica.cluster.as_facts()) for head in world.heads if not head.error]
        return all(facts == list(world.masters[0].replica.history.build().as_facts()) for facts in clusters)

    if not world.run_until(lambda: has_recovered() and agree(), RECOVERY_SECONDS):
        raise Violation("the heads' clusters differ" if has_recovered() else "no progress once the faults stopped")


def _account(world, kinds):
    world.judge.check_inheritance()
    stopped = [head for head in world.heads if head.error]
    missing = world.judge.acknowledged - requests_in(world.masters[0].replica.history)
    checkpoints = [from_archive(head.checkpoint) for head in stopped if head.checkpoint]
    set_aside = missing & {request for history in checkpoints for request in requests_in(history)}
    for head in stopped:
        require("gone on without them" in head.error, f"{head.name} stopped: {head.error}")
    if stopped or missing:
        require(world.stream.lost_at, "a head stopped or data was lost, though the journal lost nothing")
        require(set(kinds) - set(faults.OTHERS), "a head stopped or data was lost, though all heads were within reach")
    return Counter(
        {
            "terms": len(world.judge.reigns),
            "requests acknowledged": len(world.judge.acknowledged),
            "reloads after falling behind": sum(head.reloads for head in world.heads),
            "seeds in which the journal lost data": bool(world.stream.lost_at),
            "seeds in which a head stopped": bool(stopped),
            "seeds with acknowledged data left only on a stopped head": bool(set_aside),
            "seeds in which every copy of acknowledged data was destroyed": bool(missing - set_aside),
        }
    )
