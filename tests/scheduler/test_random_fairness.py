"""Rules 3, 5, 6 and 8, each on random clusters simple enough to have one right answer."""

from random import Random

import pytest

from tests.scheduler.rig import Rig, job
from tests.scheduler.rules import Rules

SEEDS = range(60)


def any_classes(random, keys=""):
    weights = [random.randint(1, 4) for _ in range(3)]
    return "".join(f"classes.c{n} = {{weight = {weight}{keys}}}\n" for n, weight in enumerate(weights))


def any_job(random, name, gb=1, needs=None):
    user, cls = f"u{random.randrange(3)}", f"c{random.randrange(3)}"
    return job(name, random.randint(2, 30), gb, user=user, cls=cls, needs=needs)


def peers(shares, level):
    return [share for other, share in shares.items() if other[:-1] == level[:-1]]


@pytest.mark.parametrize("seed", SEEDS)
def test_room_that_comes_a_little_at_a_time_goes_to_the_poorest(seed):
    random = Random(seed)
    rig = Rig(any_classes(random, ", preemptable = false") + 'scheduler.order = "share"')
    rig.run(*(any_job(random, f"j{n}", needs={"cpu": random.randint(1, 4)}) for n in range(6)))
    for number in range(12):
        rig.node(f"n{number}", 1, {"cpu": 4})
        rules, before = Rules(rig.cluster), rig.held
        paths = {work.key[1]: rules.path(work) for work in rules.work if rules.short(work)}
        shares = {level: rules.share(level) for path in paths.values() for level in path}
        (winner,) = (name for name, held in rig.run().items() if held > before[name])
        for level in paths[winner]:
            assert shares[level] == min(peers(shares, level))


@pytest.mark.parametrize("seed", SEEDS)
def test_the_victim_is_the_least_invested_process_of_the_richest_donor(seed):
    random = Random(seed)
    rig = Rig(any_classes(random) + "classes.first.priority = 1", n1=16, n2=20, n3=24)
    rig.run(*(any_job(random, f"j{n}") for n in range(6)), job("rest", 99, cls="c0"))
    invested = {each: random.randrange(1000) for each in rig.cluster.allocations.values()}
    for allocation, seconds in invested.items():
        rig.tell([allocation], "running", seconds)
    rules = Rules(rig.cluster)
    paths = {work: rules.path(work) for work in rules.work if work.held}
    shares = {level: rules.share(level) for path in paths.values() for level in path}
    rig.submit(job("taker", cls="first"))
    rig.cycle()
    victim = next(iter(rig.cluster.evicting.values()))
    for level in paths[victim.work]:
        assert shares[level] == max(peers(shares, level))
    assert invested[victim] == min(invested[each] for each in victim.work.allocations.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_no_eviction_is_in_vain_when_victims_leave_late_and_out_of_order(seed):
    def play(leaving):
        random = Random(seed)
        rig = Rig(any_classes(random), n1=8, n2=8, n3=12, n4=6)
        rig.run(*(any_job(random, f"old{n}", random.randint(1, 3)) for n in range(4)))
        rig.submit(*(any_job(random, f"new{n}", random.randint(1, 6)) for n in range(3)))
        rig.cycle()
        chosen = len(rig.evicted)
        while victims := list(rig.cluster.evicting.values()):
            rig.tell(random.sample(victims, min(leaving, len(victims))), "ended")
            rig.cycle()
        assert len(rig.evicted) == chosen
        return rig.held

    assert play(leaving=1) == play(leaving=99)


@pytest.mark.parametrize("seed", SEEDS)
def test_large_work_starts_however_many_small_jobs_keep_coming(seed):
    random = Random(seed)
    policy = random.choice(('policy = "fixed_share"', "preemptable = false"))
    rig = Rig(f'scheduler.hold_after = "5s"\nclasses.batch.{policy}', n1=4, n2=4, n3=4)
    large = random.choice((job("large", 1, 4), job("large", 2, 4, gang=True), job("large", 11, gang=True)))
    ends = {}
    for second in range(30):
        rig.submit(*(job(f"s{second}-{n}") for n in range(4)), *([large] if second == 5 else []))
        held = rig.wait(1)
        if held.get("large"):
            break
        ends = {name: ends.get(name) or second + random.randint(2, 12) for name in held if held[name]}
        rig.finish(*(name for name, end in ends.items() if end <= second))
    assert held["large"] == large.processes
