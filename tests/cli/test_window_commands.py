"""A window and a reservation for later on a live cluster."""

import json
import urllib.request

from rmbus.messages.names import APPS
from tests.support.agents import real_agents
from tests.support.processes import eventually


def status(wire, app_id):
    return wire.call({"type": "query_app", "id": app_id}, APPS)["app"]["status"]


def test_a_window_stops_work_and_ends_and_a_reservation_follows(site):
    head = site.head()
    wire = site.wire()
    with real_agents(site, ["worker"], "--single-user", "--capacity", "cpu=2,memory=4GB"):
        job = site.run("submit", "--grace", "1s", "--", "sleep", 100).stdout.strip()
        eventually(lambda: status(wire, job) == "running")
        added = site.run("window", "add", "worker", "--start", "now", "--for", "1h", "--reason", "new disks")
        assert "Warning: 1: head's job has no time limit" in added.stderr
        assert "new disks" in site.run("nodes").stdout
        eventually(lambda: status(wire, job) == "waiting")
        wire.call({"type": "cancel", "id": job}, APPS)

        body, headers = b'{"type": "query_windows"}', {"Content-Type": "application/json"}
        with urllib.request.urlopen(
            urllib.request.Request(f"http://127.0.0.1:{head.port}/v1/call", body, headers)
        ) as reply:
            (window,) = json.load(reply)["windows"]
        assert window["id"] in site.run("window", "list").stdout
        assert wire.ask("add_window", nodes=["worker"], duration=2)["ok"]
        assert site.run("window", "cancel", window["id"]).returncode == 0
        eventually(lambda: wire.ask("query_occupancy")["nodes"][0]["status"] == "online")

        booked = site.run("reserve", "--cpu", 2, "--start", "+2s", "--for", "1h")
        assert "Booked from" in booked.stderr
        refused = site.run("reserve", "--cpu", 2, "--start", "+10m", "--for", "1h")
        assert "The earliest start that can be promised" in refused.stderr
        eventually(lambda: status(wire, booked.stdout.strip()) == "running")
