import pytest

from rmbus.config.errors import ConfigError
from rmbus.config.rules import parse_rules
from rmbus.messages.replies import Refused
from tests.support.desk import Desk

SLOW = "(a|aa)+[.]lab"
BAIT = "a" * 200 + "b.lab"
POOL = f"[pools.lab]\npattern = '{SLOW}'\n"


def test_a_rule_that_backtracks_is_named_and_still_serves_other_hosts():
    rules = parse_rules(f"login Q=a\n{SLOW} Q=b\n* Q=c")
    with pytest.raises(Refused, match="rule on line 2 had not matched"):
        rules.match(BAIT, "eve")
    assert [rules.match(host, "eve").rule.class_name for host in ("AAA.lab", "other")] == ["b", "c"]


def test_a_slow_search_for_a_warning_refuses_nobody():
    assert parse_rules(f"{SLOW} Q=b\n* Q=c").match("x" + BAIT, "eve").rule.class_name == "c"


def test_many_rules_share_one_limit():
    rules = parse_rules("".join(f".*.*x{number} Q=a\n" for number in range(3000)))
    with pytest.raises(Refused, match="rule on line"):
        rules.match("x" * 250, "eve")


def test_vast_repeats_are_refused():
    with pytest.raises(ConfigError, match="repeats multiply"):
        parse_rules("((a{999}){999}){999} Q=a")


def test_a_node_that_a_pool_can_not_place_is_refused():
    desk = Desk(POOL)
    assert "pools.lab.pattern had not" in desk.ask("node_metrics", node=BAIT, capacity={"memory_mb": 1}).message
    desk.add_nodes("aa.lab")
    assert {name: node.pool for name, node in desk.picture.nodes.items()} == {"aa.lab": "lab"}


def test_a_pattern_that_can_not_place_a_node_is_refused():
    desk = Desk()
    desk.add_nodes(BAIT)
    assert "pools.lab.pattern had not" in desk.ask("reconfigure", config=POOL).message
