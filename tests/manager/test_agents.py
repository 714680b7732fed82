"""One name is one live agent."""

import pytest
from msgspec.structs import replace

from rmbus.messages.reports import AgentIdentity, NodeMetrics
from rmbus.testing.nodes import VirtualNode
from tests.support.farm import Farm

SIZE = {"memory_mb": 8192, "cpu": 2}


def named_farm():
    farm = Farm(nodes=0)
    farm.add_agent("n1", SIZE, agent=AgentIdentity("first:/state", "a"))
    return farm, farm.nodes["n1"]


def twin(home="second:/state"):
    return VirtualNode(NodeMetrics("n1", SIZE, agent=AgentIdentity(home, "b")), run=7)


def stop(farm, node):
    node.metrics = replace(node.metrics, stopping=True)
    farm.beat(node)
    node.silent, node.metrics = True, replace(node.metrics, stopping=False)


@pytest.mark.parametrize("later_by", [6, 0])
def test_a_second_agent_is_refused_until_the_first_is_lost_whose_tasks_then_end(later_by):
    (farm, first), second = named_farm(), twin()
    second.run = first.run + later_by
    app = farm.submit()
    refusal = farm.beat(second)
    assert (refusal.error, "first:/state" in refusal.message) == ("conflict", True)
    first.silent = True
    farm.live_through(32)
    farm.nodes["n1"] = second
    farm.live_through(1)
    assert set(farm.running(app)) == {"0.2"}
    assert farm.beat(first).error == "conflict"
    for order in farm.orders:
        first.obey(order)
        second.obey(order)
    assert (first.running(), second.running()) == ([], [f"{app}.0.2"])


def test_a_machine_that_has_rebooted_gets_its_name_back_before_it_is_lost():
    (farm, first), rebooted = named_farm(), twin("first:/state")
    assert not farm.beat(rebooted).ok
    first.silent = True
    farm.live_through(12)
    assert farm.beat(rebooted).ok


def test_a_stopped_agent_gets_no_work_and_its_tasks_run_on():
    farm, node = named_farm()
    running, unheard = farm.submit(), farm.ask("submit", command=["true"]).id
    farm.orders.clear()
    stop(farm, node)
    farm.add_agent("n2", SIZE)
    farm.deliver()
    assert farm.ask("query_occupancy").nodes[0].health_note == "its agent was stopped"
    assert farm.running(unheard)["0.2"].name == "n2"
    assert not farm.beat(twin()).ok
    node.silent = False
    farm.end(running, "0.1")
    assert (farm.app(running).status, farm.picture.nodes["n1"].status) == ("succeeded", "online")


def test_a_node_that_obeys_no_order_is_unhealthy_until_it_does():
    farm, node = named_farm()
    farm.ask("submit", command=["true"])
    for _ in range(3):
        assert farm.picture.nodes["n1"].status == "online"
        farm.wait(5)
        farm.beat(node)
    assert farm.picture.nodes["n1"].status == "unhealthy"
    farm.deliver()
    assert farm.picture.nodes["n1"].status == "online"


def test_a_backlog_of_reports_is_not_disobedience():
    farm, node = named_farm()
    farm.ask("submit", command=["true"])
    ordered, farm.now = farm.now, farm.now + 30
    for second in range(-25, 0):
        farm.manager.hear_probe("rmbus.agents", ordered + second)
        farm.beat(node)
    assert farm.picture.nodes["n1"].status == "online"


def test_only_a_node_that_has_gone_can_be_removed_and_it_may_join_again():
    farm, node = named_farm()
    app = farm.submit()
    farm.add_agent("n2", SIZE)
    assert farm.ask("remove_nodes", sender="alice", nodes=["n1"]).error == "not_authorized"
    assert farm.ask("remove_nodes", nodes=["n1"]).error == "conflict"
    node.silent = True
    farm.live_through(32)
    reply = farm.change("remove_nodes", "head", nodes=["n[1-3]"])
    assert (reply.failed, list(farm.picture.nodes), farm.running(app)["0.2"].name) == (["n3", "n2"], ["n2"], "n2")
    assert farm.ask("query_load").pools[0].nodes == {"online": 1}
    farm.live_through(610)
    farm.take_over()
    node.silent = False
    farm.live_through(1)
    assert (farm.picture.nodes["n1"].status, node.running()) == ("online", [])


def test_a_stopped_node_with_no_tasks_can_be_removed_at_once():
    farm, node = named_farm()
    stop(farm, node)
    assert farm.ask("remove_nodes", nodes=["n1"]).ok
    farm.live_through(40)
    assert farm.cluster.nodes == {}


def test_a_removed_nodes_name_is_free_for_a_machine_that_counts_its_reports_anew():
    farm, node = named_farm()
    farm.live_through(5)
    stop(farm, node)
    assert farm.ask("remove_nodes", nodes=["n1"]).ok
    farm.nodes["n1"] = twin()
    assert farm.beat(farm.nodes["n1"]).ok
    assert set(farm.running(farm.submit())) == {"0.1"}
