"""Jobs on a number of nodes, and ports."""

import pytest
from msgspec.structs import replace

from rmbus.messages.orders import FEATURES
from tests.support.farm import Farm

QUICK = '[timing]\ninit_stability = 0\nheartbeat = "1s"\nnode_stability = 2\nlost_grace = "2s"\n'
CLASSES = '[classes.batch]\ndefault = true\n[classes.urgent]\npolicy = "fixed_share"\n'


def lab(nodes=2, cpu=4, gpu=0, **more):
    farm = Farm(QUICK + CLASSES, nodes=0)
    for n in range(1, nodes + 1):
        capacity = {"memory_mb": 16384, "cpu": cpu, "gpu": gpu}
        farm.add_agent(f"n{n}", capacity, features=FEATURES, address=f"10.0.0.{n}", **more)
    return farm


def entry(farm, app, task):
    return farm.running(app)[task].entries[f"{app}.{task}"]


def variables(farm, app, task):
    return farm.running(app)[task].launches[f"{app}.{task}"].variables | entry(farm, app, task).variables


def nodes_of(farm, app):
    return [node.name for _, node in sorted(farm.running(app).items())]


@pytest.mark.parametrize(
    ("fields", "nodes"),
    [
        ({"node_count": 2}, ["n1", "n2"]),
        ({"node_count": 2, "tasks": 4}, ["n1", "n1", "n2", "n2"]),
        ({"node_count": 2, "tasks": 3}, ["n1", "n1", "n2"]),
        ({"node_count": 2, "tasks": 4, "whole_nodes": True}, ["n1", "n1", "n2", "n2"]),
    ],
)
def test_ranks_are_spread_evenly_although_one_node_would_hold_them(fields, nodes):
    farm = lab()
    job = farm.submit(**fields)
    assert nodes_of(farm, job) == nodes
    for task in list(farm.running(job)):
        assert farm.app(job).status == "running"
        farm.end(job, task)
    assert (farm.app(job).status, farm.cluster.allocations) == ("succeeded", {})


def test_a_rank_knows_its_peers_also_under_the_names_that_pytorch_reads_and_after_a_takeover():
    farm = lab(gpu=2)
    farm.nodes["n2"].silent = True
    job = farm.submit(node_count=2, tasks=4, resources={"gpu": 1})
    port = variables(farm, job, "0.1")["MASTER_PORT"]
    farm.end(job, "0.1")
    farm.take_over(from_snapshot=True)
    farm.nodes["n2"].silent = False
    farm.live_through(1)
    wanted = {
        **{"RMBUS_RANK": "3", "RMBUS_RANKS": "4", "RMBUS_LOCAL_RANK": "1", "RMBUS_NODE_RANK": "1"},
        **{"RMBUS_PEERS": "n1,n1,n2,n2", "RMBUS_PEER_ADDRESSES": "10.0.0.1,10.0.0.1,10.0.0.2,10.0.0.2"},
        **{"RMBUS_MAIN_ADDRESS": "10.0.0.1", "RMBUS_MAIN_PORT": port, "MASTER_ADDR": "10.0.0.1", "MASTER_PORT": port},
        **{"RANK": "3", "WORLD_SIZE": "4", "LOCAL_RANK": "1", "LOCAL_WORLD_SIZE": "2", "PET_NNODES": "2"},
    }
    assert wanted.items() <= variables(farm, job, "3.1").items()
    assert entry(farm, job, "3.1").gpus == [0, 1]


def test_an_ordinary_gang_has_uneven_nodes_its_own_gpus_and_none_of_pytorchs_names():
    farm = lab(cpu=3, gpu=3)
    gang = farm.submit(tasks=4, gang=True, resources={"gpu": 1})
    last = variables(farm, gang, "3.1")
    assert sorted(last["RMBUS_RANKS_ON_NODES"].split(",")) == ["1", "3"]
    assert ("RANK" in last, last["RMBUS_NODE_RANK"], len(entry(farm, gang, "3.1").gpus)) == (False, "1", 1)


def test_work_that_a_rank_submits_does_not_join_its_group():
    farm = lab()
    inner = farm.submit(environment=variables(farm, farm.submit(node_count=2), "1.1") | {"MINE": "x"})
    names = set(farm.running(inner)["0.1"].launches[f"{inner}.0.1"].environment)
    assert "MINE" in names
    assert not names & {"RANK", "MASTER_ADDR", "PET_NNODES", "RMBUS_MAIN_PORT"}


def test_more_nodes_than_there_are_is_refused():
    reply = lab().ask("submit", sender="alice", command=["true"], node_count=3)
    assert "on each of 3 nodes" in reply.message


def test_it_is_planned_and_forecast_on_different_nodes():
    farm = lab()
    blocker = farm.submit(nodes=["n2"], resources={"cpu": 4}, time_limit=100, grace=0)
    first = farm.submit(node_count=2, time_limit=50, grace=0, resources={"cpu": 2})
    second = farm.submit(node_count=2, time_limit=50, grace=0, resources={"cpu": 3})
    farm.live_through(1)
    assert "n1, n2" in farm.app(first).reason.message
    assert "on each of 2 nodes" in farm.app(second).reason.message
    farm.live_through(2)
    waits = [(farm.app(each).estimate.start - farm.app(blocker).started).total_seconds() for each in (first, second)]
    assert waits == pytest.approx([100, 150], abs=2)
    farm.end(blocker, "0.1")
    assert nodes_of(farm, first) == ["n1", "n2"]


@pytest.mark.parametrize("nodes", [3, 80])
@pytest.mark.parametrize("gang", [False, True])
def test_it_preempts_on_each_node_that_it_needs_and_no_further(nodes, gang):
    farm = lab(nodes)
    filler = farm.submit(tasks=4 * (nodes - 1), gang=gang, preemptable=True, blacklist=["n1"])
    job = farm.submit("bob", node_count=nodes, **{"class": "urgent"})
    farm.finish_stopping()
    assert (set(nodes_of(farm, job)), len(farm.running(filler))) == (set(farm.nodes), 0 if gang else 3 * (nodes - 1))


def test_a_reservation_that_loses_a_node_gets_another_than_those_that_it_has():
    farm = lab(nodes=3)
    held = farm.reserve(node_count=2)
    farm.nodes[farm.app(held).nodes[0]].silent = True
    farm.live_through(8)
    assert len(farm.app(held).nodes) == 2


def test_ports_are_free_differ_are_shown_and_outlast_a_takeover():
    farm = lab(nodes=1, ports=(3000, 3004), busy_ports=[3002])
    service = farm.submit(kind="service", ports=2)
    farm.take_over(from_snapshot=True)
    farm.live_through(1)
    job = farm.submit(ports=2)
    given = [variables(farm, each, "0.1")["RMBUS_PORTS"].split(",") for each in (service, job)]
    assert sorted(given[0] + given[1]) == ["3000", "3001", "3003", "3004"]
    assert [each.address for each in farm.app(service).endpoints] == [f"10.0.0.1:{port}" for port in given[0]]
    assert "too few of the node's ports 3000-3004 are free" in farm.app(farm.submit(ports=1), "alice").reason.message
    farm.end(job, "0.1")
    assert farm.running(farm.submit(ports=2))


def test_an_ipv6_address_is_shown_in_brackets():
    farm = lab(nodes=1)
    farm.nodes["n1"].metrics = replace(farm.nodes["n1"].metrics, address="fd00::1")
    farm.live_through(1)
    assert farm.app(farm.submit(ports=1)).endpoints[0].address.startswith("[fd00::1]:")


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"node_count": 3, "tasks": 2}, "at least that many ranks"),
        ({"node_count": 1, "tasks": 1025}, "at most 1024 ranks on a node"),
        ({"node_count": 2, "ranks": 2, "tasks": 5}, "an array whose tasks each have one node"),
        ({"node_count": 2, "kind": "service"}, "no meaning for a service"),
        ({"resources_per_node": True}, "needs `ranks`"),
        ({"output": "{step}.log"}, "only a step has"),
        ({"ports": 17}, "<= 16"),
    ],
)
def test_a_shape_that_makes_no_sense_is_refused(fields, cause):
    assert cause in lab().ask("submit", sender="alice", command=["true"], **fields).message
