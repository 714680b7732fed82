"""`make chaos` in short, on one broker node, and its checker on streams that are wrong."""

import pytest

from tests.chaos import faults, node_faults
from tests.chaos.arena import Arena
from tests.chaos.checker import Checker


@pytest.mark.timeout(400)  # It takes a minute, and several on a busy machine.
async def test_nothing_is_lost_or_granted_twice(site):
    arena = Arena([site.broker], site.folder, seed=1, heads=2, lease=1, agents=2)
    of_heads = [faults.kill_master, faults.freeze_master, faults.stall_broker, faults.delete_journal]
    await arena.endure([node_faults.kill_agent, node_faults.kill_supervisor, *of_heads])
    assert any(each.cause == "node_restarted" for each in arena.submitted.checker.attempts.values())
    assert len(arena.checker.grants) > 50


def state(term, seq, *grants, full=False, parts=1):
    granted = [{"id": each, "node": "n1", "resources": {"memory_mb": 1}} for each in grants]
    return {
        **{"term": term, "seq": seq, "previous": seq - 1, "full": full, "parts": parts},
        "nodes": [{"name": "n1", "status": "online", "capacity": {"memory_mb": 2}}],
        "work": [{"id": "a", "owner": "main", "status": "running", "granted": granted, "ended": []}],
    }


@pytest.mark.parametrize(
    ("later", "verdict"),
    [
        ([state(1, 2, "x")], "was granted twice"),
        ([state(1, 2, "y", "z")], "room on n1 was granted twice"),
        ([state(1, 2, "y", parts=2), state(1, 2, "z", parts=2)], "room on n1 was granted twice"),
        ([state(2, 1, full=True)], "allocation x was lost"),
        ([state(1, 1, "x", full=True)], "two masters"),
        ([state(2, 1, "x", full=True), state(1, 2, "y")], "a deposed master granted"),
    ],
)
def test_the_checker_catches(later, verdict):
    checker = Checker(may_end=lambda *_: False, node_names=["n1"])
    checker.check(state(1, 1, "x", full=True))
    with pytest.raises(AssertionError, match=verdict):
        for each in later:
            checker.check(each)


def test_the_checker_judges_a_state_only_when_it_is_whole():
    checker = Checker(may_end=lambda *_: False, node_names=["n1"])
    checker.check(state(1, 1, "x", full=True))
    checker.check(state(1, 2, full=True, parts=2))  # Its master dies before the second part.
    checker.check(state(2, 1, full=True, parts=2))
    checker.check(state(2, 1, "x", full=True, parts=2))
    assert (checker.states, checker.position) == (2, (2, 1))
