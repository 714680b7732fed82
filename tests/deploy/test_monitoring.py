"""The alerts and Grafana's queries, on a real Prometheus that scrapes two real heads."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import requests

from rmbus.local.broker import end_with_parent, free_ports, is_free
from tests.support.processes import QUICK, eventually
from tests.support.wire import job

ALERTS = Path("deploy/alerts.yml").read_text()
NAMES = set(re.findall(r"alert: (\w+)", ALERTS))
PANELS = json.loads(Path("deploy/grafana/dashboard.json").read_text())["panels"]


class Prometheus:
    def __init__(self, port):
        self._address = f"http://127.0.0.1:{port}/api/v1/query"

    def query(self, expression):
        response = requests.get(self._address, params={"query": expression}, timeout=30)
        if response.status_code == 503:  # It is starting.
            return []
        assert response.ok, response.text
        return [sample for sample in response.json()["data"]["result"] if sample["value"][1] != "NaN"]

    def firing(self):
        return {sample["metric"]["alertname"] for sample in self.query('ALERTS{alertstate="firing"}')}


@pytest.fixture(scope="module")
def site(shared_site):
    site, rules = shared_site, shared_site.folder / "rules"
    rules.write_text("")
    timing = QUICK.replace('lease = "1s"', 'lease = "3s"\nheartbeat = "500ms"')
    site.config = f'{timing}[submission]\nrules_file = "{rules}"\nrules_interval = "200ms"\n'
    site.heads = [site.head(name, site.config) for name in ("h1", "h2")]
    site.orchestrator = site.wire()
    site.orchestrator.add_nodes("n1", capacity={"memory_mb": 65536, "cpu": 8, "gpu": 1})
    return site


@pytest.fixture(scope="module")
def prometheus(site):
    """The shipped files, but with these heads, short intervals, and alerts that fire at once."""
    config = Path("deploy/prometheus.yml").read_text().replace("15s", "1s")
    for number, head in enumerate(site.heads, 1):
        config = config.replace(f"head{number}:9780", f"127.0.0.1:{head.port}")
    (site.folder / "prometheus.yml").write_text(config)
    (site.folder / "alerts.yml").write_text(re.sub(r"for: \w+", "for: 0s", ALERTS))
    (port,) = free_ports(1)
    command = ["prometheus", "--config.file=prometheus.yml", "--storage.tsdb.path=samples"]
    command.append(f"--web.listen-address=127.0.0.1:{port}")
    with subprocess.Popen(command, cwd=site.folder, preexec_fn=end_with_parent) as process:
        try:
            eventually(lambda: not is_free(port))
            server = Prometheus(port)
            eventually(lambda: server.query("sum(rmbus_ready) == 2 and sum(rmbus_backups) == 1"), 60)
            yield server
        finally:
            process.kill()


@pytest.fixture(scope="module")
def busy(site, prometheus):
    """A rate needs a scrape on each side of what it counts."""
    site.orchestrator.ask("no_such_request")
    site.orchestrator.report(job("a", "alice", 2))
    eventually(lambda: prometheus.query("sum(rmbus_grants_total) == 2"))
    site.orchestrator.report(job("a", "alice", 3), job("huge", "bob", 1, resources={"memory_mb": 2**20}))


@pytest.mark.parametrize(
    "arguments",
    [
        "check config deploy/prometheus.yml",
        "check rules deploy/alerts.yml",
        "test rules tests/deploy/alert_cases.yml",
    ],
)
def test_promtool_accepts(arguments):
    subprocess.run(["promtool", *arguments.split()], check=True)


def test_each_alert_has_a_case_that_fires_and_a_line_in_the_manual():
    cases = Path("tests/deploy/alert_cases.yml").read_text()
    assert set(re.findall(r"alertname: (\w+)\s+eval_time: \w+\s+exp_alerts", cases)) == NAMES
    assert set(re.findall(r"^\| `(Rmbus\w+)`", Path("docs/operations.md").read_text(), re.MULTILINE)) == NAMES


def test_a_healthy_cluster_raises_no_alert(prometheus):
    eventually(lambda: not prometheus.firing())


@pytest.mark.usefixtures("busy")
@pytest.mark.parametrize("panel", PANELS, ids=lambda panel: panel["title"])
def test_each_query_of_a_panel_has_data_with_the_labels_of_its_legend(prometheus, panel):
    for target in panel["targets"]:
        expression = target["expr"].replace("$job", "rmbus").replace("$__rate_interval", "10m")
        samples = eventually(lambda expression=expression: prometheus.query(expression))
        assert set(re.findall(r"{{(\w+)}}", target.get("legendFormat", ""))) == set(samples[0]["metric"])


@pytest.mark.usefixtures("busy")
def test_each_series_that_an_alert_reads_is_exported(prometheus):
    for selector in set(re.findall(r"\brmbus_\w+(?:{.*?})?", ALERTS)):
        eventually(lambda selector=selector: prometheus.query(selector))


def test_real_trouble_raises_its_alerts(site, prometheus):
    def expect(*names):
        eventually(lambda: prometheus.firing() >= {f"Rmbus{name}" for name in names}, 60)

    wire = site.wire("ops")
    hasty = site.config.replace("node_stability = 10000", 'node_stability = 2\norchestrator_silence = "200ms"')
    assert wire.ask("reconfigure", config=hasty)["ok"]
    (site.folder / "rules").write_text("host1 nonsense")
    for _ in range(20):
        wire.ask("no_such_request")
    site.heads[1].state_dir.rename(site.folder / "moved")
    expect("HeadProblem", "NodesLost", "OrchestratorSilent", "RulesFileBad", "ConfigFileDiffers", "InputRefused")
    site.heads[0].kill()
    expect("HeadDown", "NoBackup")
    eventually(lambda: "RmbusNoMaster" not in prometheus.firing())
    site.heads[1].kill()
    expect("NoMaster")
