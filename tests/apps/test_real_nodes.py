"""Real agents that are stopped, frozen, doubled or broken."""

import json
import signal

import psutil

from tests.support.agents import real_agents, supervisor_of
from tests.support.processes import eventually

TIMING = '[timing]\nlease = "4s"\ninit_stability = 0\nheartbeat = "500ms"\n'
AGENT = "--single-user", "--capacity", "cpu=2,memory=4GB"


def node(wire, name):
    return wire.ask("query_occupancy", nodes=[name])["nodes"][0]


def is_alive(pid):
    return psutil.pid_exists(pid) and psutil.Process(pid).status() != psutil.STATUS_ZOMBIE


def test_work_keeps_off_a_broken_a_frozen_and_a_stopped_node_which_can_then_be_removed(site):
    site.head(config=TIMING + "node_stability = 60")
    wire = site.wire()
    with real_agents(site, ["bad", "good"], *AGENT) as agents:
        script = '[ "$RMBUS_NODE" = good ] && sleep 0.1'
        assert site.run("run", "-n", 20, "--retries", 1, "--", "sh", "-c", script).returncode == 0

        supervisor = supervisor_of(site.folder / "bad")
        supervisor.suspend()
        try:
            eventually(lambda: "supervisor" in node(wire, "bad").get("health_note", ""))
        finally:
            supervisor.resume()
        eventually(lambda: node(wire, "bad")["status"] == "online")

        assert agents["bad"].stop() == 0
        eventually(lambda: node(wire, "bad").get("health_note") == "its agent was stopped")
        assert site.run("run", "-n", 4, "--", "printenv", "RMBUS_NODE").stdout.split() == ["good"] * 4
        assert site.run("remove-node", "good").returncode == 1
        assert site.run("remove-node", "bad").stdout == "removed: bad\n"
        assert [each["name"] for each in json.loads(site.run("nodes", "--json").stdout)] == ["good"]


def test_a_second_agent_is_refused_and_later_ends_what_the_first_left_behind(site):
    site.head(config=TIMING + "node_stability = 6")
    pids, folder = site.folder / "pids", site.folder / "second"
    for state_dir in (site.folder / "worker", folder):  # As if their supervisors started in the same millisecond.
        state_dir.mkdir()
        (state_dir / "run").write_text(str(10**13))
    with real_agents(site, ["worker"], *AGENT) as agents:
        second = site.start("second", "agent", "--name", "worker", "--state-dir", folder, *AGENT)
        try:
            eventually(lambda: str(site.folder / "worker") in second.log)
            site.run("submit", "--grace", "1s", "--", "sh", "-c", f"echo $$ $RMBUS_ATTEMPT >> {pids}; exec sleep 100")
            eventually(lambda: pids.exists() and pids.read_text())
            agents["worker"].stop(signal.SIGKILL)
            eventually(lambda: len(pids.read_text().splitlines()) >= 2)
            starts = [line.split() for line in pids.read_text().splitlines()]
            assert [(attempt, is_alive(int(pid))) for pid, attempt in starts] == [("1", False), ("2", True)]
        finally:
            second.kill()
            supervisor_of(folder).terminate()
