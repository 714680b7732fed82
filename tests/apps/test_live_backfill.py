"""Backfill and start estimates, with a real head and a real node."""

import json
from datetime import datetime

import pytest

from tests.support.agents import real_agents
from tests.support.processes import QUICK, eventually


def test_a_short_job_passes_a_wide_one_which_starts_no_later_than_it_was_told(site):
    head, wire = site.head("h1", QUICK), site.wire()

    def submit(cpu, limit, *command):
        fields = {"resources": {"cpu": cpu, "memory_mb": 256}, "time_limit": limit, "grace": 1, "folder": "/"}
        return wire.call({"type": "submit", "command": command, **fields}, "rmbus.apps")["id"]

    def app(app_id):
        return wire.call({"type": "query_app", "id": app_id}, "rmbus.apps")["app"]

    with real_agents(site, ["n1"], "--single-user", "--capacity", "cpu=4,memory=8GB"):
        first = submit(2, 7, "sleep", "60")
        eventually(lambda: app(first).get("started"))
        wide = submit(4, 60, "true")
        told = eventually(lambda: app(wide).get("estimate"))
        long, short = submit(2, 3600, "true"), submit(2, 1, "true")
        eventually(lambda: app(short)["status"] == "succeeded")
        assert [app(each)["status"] for each in (wide, long)] == ["waiting"] * 2
        assert head.metric("rmbus_backfilled_grants_total") == 1
        assert head.metric("rmbus_pool_idle_for_plans_cpu_cores", pool="default") == 2
        later = json.loads(site.run("explain", long, "--json").stdout)["estimate"]
        assert (told["basis"], later["basis"]) == ("plan", "order")
        assert later["start"] > told["start"]

        eventually(lambda: app(long)["status"] == "succeeded", 30)
        wide_start, long_start = (datetime.fromisoformat(app(each)["started"]) for each in (wide, long))
        assert wide_start <= datetime.fromisoformat(told["start"])
        assert wide_start < long_start


@pytest.mark.long
def test_an_explanation_that_takes_many_slices_is_answered_later(site):
    site.head("h1", f"{QUICK}\n[classes.batch]\npreemptable = false")
    wire, size = site.wire(), {"memory_mb": 1024}
    wire.call({"type": "node_metrics", "node": "n1", "capacity": size}, "rmbus.agents")
    work = [{"id": f"j{n}", "user": "ann", "resources": size, "time_limit": 100} for n in range(5000)]
    wire.call({"type": "orchestrator_state", "orchestrator": "o", "seq": 1, "work": work}, "rmbus.orchestrator")

    estimate = eventually(lambda: wire.call({"type": "explain", "id": "j4999"}, "rmbus.admin").get("estimate"))
    wait = datetime.fromisoformat(estimate["start"]) - datetime.fromisoformat(estimate["as_of"])
    assert abs(wait.total_seconds() - 499_900) < 110
