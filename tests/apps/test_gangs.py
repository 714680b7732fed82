import pytest

from tests.support.farm import TIMING, Farm

QUICK = '[timing]\ninit_stability = 0\nheartbeat = "1s"\nnode_stability = 2\nlost_grace = "2s"\n'
CLASSES = '[classes.batch]\ndefault = true\n[classes.urgent]\npolicy = "fixed_share"\n'
TINY = {"memory_mb": 256, "cpu": 0.1}


def attempts_running(farm, app):
    return [task.rpartition(".")[2] for task in farm.running(app)]


def big_farm(nodes, prefix="n", farm=None):
    farm = farm or Farm(QUICK + CLASSES, nodes=0)
    for number in range(nodes):
        farm.add_agent(f"{prefix}{number}", features=("own_process",), capacity={"memory_mb": 256_000, "cpu": 100})
    farm.live_through(1)
    return farm


@pytest.mark.parametrize("how", ["lost", "drained", "preempted"])
def test_a_gang_of_ten_thousand_is_requeued_whole(how):
    farm = big_farm(10)
    gang = farm.submit(tasks=10_000, gang=True, resources=TINY, preemptable=how == "preempted")
    farm.live_through(1)
    assert attempts_running(farm, gang) == ["1"] * 10_000
    if how == "lost":
        for node in farm.nodes.values():
            node.silent, node.reports = True, {}
    elif how == "drained":
        farm.change("vary_off", "head", nodes=["n3"], deadline="0s")
    else:
        farm.submit("bob", resources=TINY, **{"class": "urgent"})
    farm.live_through(6)
    farm.finish_stopping()
    big_farm(10, "spare", farm)
    assert attempts_running(farm, gang) == ["2"] * 10_000
    assert farm.app(gang).counts.failed == 0
    launch = farm.running(gang)["9999.2"].launches[f"{gang}.9999.2"]
    assert len(launch.variables["RMBUS_PEERS"].split(",")) == 10_000


@pytest.mark.parametrize("cause", ["exited", "memory", "time_limit"])
def test_a_rank_that_dies_before_it_hears_of_a_drain_has_not_failed(cause):
    farm = Farm(cpu=1)
    gang = farm.submit(tasks=2, gang=True)
    farm.ask("vary_off", nodes=["n1"], deadline="0s")
    farm.end(gang, "1.1", 1, cause)
    farm.end(gang, "0.1", 143, "stopped")
    farm.change("vary_on", "head", nodes=["n1"])
    assert attempts_running(farm, gang) == ["2", "2"]


def test_a_rank_that_fails_because_a_peers_node_has_died_does_not_fail_the_gang():
    farm = Farm(QUICK, nodes=3, cpu=1)
    gang = farm.submit(tasks=2, gang=True)
    dead = farm.running(gang)["0.1"]
    dead.silent, dead.reports = True, {}
    farm.end(gang, "1.1", 1)
    farm.live_through(4)
    assert attempts_running(farm, gang) == ["2", "2"]


def test_a_gang_that_may_not_be_requeued_fails_with_the_cause():
    farm = Farm(cpu=1)
    gang = farm.submit(tasks=2, gang=True, requeue=False)
    farm.change("vary_off", "head", nodes=["n1"], deadline="0s")
    farm.finish_stopping()
    assert (farm.app(gang).status, farm.app(gang).reason.code) == ("failed", "drain")


def test_a_gang_is_retried_away_from_the_node_that_failed_it_also_after_a_takeover():
    farm = Farm(TIMING, nodes=3, cpu=1)
    gang = farm.submit(tasks=2, gang=True, retries=1)
    culprit = farm.running(gang)["1.1"]
    farm.end(gang, "1.1", 1)
    farm.take_over(from_snapshot=True)
    farm.live_through(1)
    farm.finish_stopping()
    assert attempts_running(farm, gang) == ["2", "2"]
    assert culprit not in farm.running(gang).values()
