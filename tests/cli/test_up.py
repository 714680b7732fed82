import json
import re
import signal
import socket
import subprocess
import sys

import psutil
import pytest

from rmbus.local.broker import free_ports
from tests.support.processes import RMBUS, Process, environment, eventually


@pytest.mark.long
def test_up_keeps_its_addresses_and_its_state_and_leaves_no_process(tmp_path):
    def rmbus(*arguments):
        return json.loads(subprocess.check_output([*RMBUS, *arguments, "--json"], env=environment(tmp_path)))

    def wait_until_up(times):
        eventually(lambda: up.log.count("rmbus is up") == times or up.popen.poll() is not None, 90)
        assert up.popen.poll() is None, up.log
        return psutil.Process(up.popen.pid).children(recursive=True)

    up = Process(["up", "--demo"], tmp_path, "up")
    try:
        wait_until_up(1)
        eventually(lambda: any(node["allocations"] for node in rmbus("nodes")))
        (here,) = eventually(lambda: [node for node in rmbus("nodes") if node["used"]])
        assert 0.5 <= here["capacity"]["memory_mb"] * 2**20 / psutil.virtual_memory().total < 1
        sleeper = json.loads(
            subprocess.check_output([*RMBUS, "submit", "--json", "sleep", "600"], env=environment(tmp_path))
        )
        eventually(lambda: rmbus("show", sleeper["id"])["status"] == "running")
        children = eventually(
            lambda: (found := wait_until_up(1)) and "sleep" in map(psutil.Process.name, found) and found
        )
        assert "warning" not in up.log
        assert re.search(r"export RMBUS_BROKER=amqp://\S+ RMBUS_HTTP=(\S+) RMBUS_METRICS=\1/metrics\n", up.log)
        rmbus("vary", "off", "sim1")
        assert up.stop(signal.SIGINT) == 0
        eventually(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))

        up.start()
        children = wait_until_up(2)
        assert rmbus("nodes", "sim1")[0]["status"] == "offline"
        assert len(set(re.findall(r"^(?:AMQP URL|User|Metrics):.*", up.log, re.MULTILINE))) == 3
    finally:
        up.kill()
    eventually(lambda: not any(child.is_running() and child.status() != "zombie" for child in children))


def test_up_says_where_to_change_a_port_that_another_program_has_taken(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as other:
        ports = {"amqp_port": free_ports(1)[0], "http_port": other.getsockname()[1]}
        (tmp_path / "cluster.json").write_text(json.dumps({"format": 1, "user": "me", "password": "x", **ports}))
        command = [*RMBUS, "up", "--state-dir", tmp_path]
        result = subprocess.run(command, env=environment(tmp_path), capture_output=True, text=True)
    assert (result.returncode, f"change http_port in {tmp_path}/cluster.json" in result.stderr) == (1, True)


def test_without_rabbitmq_up_says_how_to_install_it(tmp_path):
    hidden = "import shutil; shutil.which = lambda *_, **__: None; from rmbus.cli import main; main(['up'])"
    result = subprocess.run([sys.executable, "-c", hidden], env=environment(tmp_path), capture_output=True, text=True)
    assert (result.returncode, "apt-get install rabbitmq-server" in result.stderr) == (1, True)
