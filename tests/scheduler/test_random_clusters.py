"""The rig audits every cycle of these runs. A test's id is its seed, and RMBUS_SEEDS=5000 runs more of them."""

import os

import pytest

from rmbus.scheduler import filling
from rmbus.scheduler.preempt import preemption
from tests.scheduler.audit import check_settled
from tests.scheduler.random_cluster import RandomCluster

SEEDS = range(int(os.environ.get("RMBUS_SEEDS", "200")))


def play(seed):
    rig = RandomCluster(seed)
    for _ in range(2):
        for _ in range(25):
            rig.step()
        assert rig.calm_down(), "steady demand never settled"
        check_settled(rig.cluster, {node.source.name for rooms in rig.holds.values() for node, _ in rooms}, rig.now)
        rig.ask_questions()
    return rig


@pytest.mark.parametrize("seed", SEEDS)
def test_the_rules_hold_through_random_events_and_demand_then_settles(seed):
    rig = play(seed)
    assert not rig.manager.scheduler.is_due(rig.now)


# In the last two, one search that failed once kept other users from evening out their own work.
@pytest.mark.parametrize("seed", [*SEEDS[::4], 315, 912])
def test_the_same_holds_with_the_short_slices_and_rests_of_a_large_cluster(seed, monkeypatch):
    monkeypatch.setattr(filling, "_SLICE", 3)
    monkeypatch.setattr(preemption, "_LONG_SEARCH", 4)
    rig = play(seed)
    assert not rig.manager.scheduler.is_due(rig.now)
