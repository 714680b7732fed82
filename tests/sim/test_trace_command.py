import json
import sys

import pytest


@pytest.fixture
def trace(write, row):
    rows = [row(0, 100, 4, "ann", queue="slow", wait=8), row(30, 20, 1, "bob", queue="Urgent"), row(run=-1)]
    return write("week.swf", "; MaxNodes: 2", "; MaxProcs: 4", *rows)


@pytest.fixture
def tiers(write):
    return write("tiers.toml", "[classes.normal]", "default = true", "[classes.urgent]", "priority = 1")


@pytest.fixture
def calm(write):
    return write("calm.toml", "[classes.normal]", "preemptable = false")


def words(result):
    return [" ".join(line.split()) for line in result.stdout.splitlines()]


def test_json_has_the_figures_by_class_and_user(simulate, trace, tiers):
    result = simulate(trace, "--config", tiers, "--json")
    report = json.loads(result.stdout)
    [run] = report["runs"]
    assert (report["jobs"], report["skipped"], report["cpus"], result.stderr) == (2, {"no_run_time": 1}, 4, "")
    assert (run["config"], run["seconds"], run["cpu_utilization"]) == ("tiers.toml", 150, 0.9)
    assert {name: each["evictions"] for name, each in run["classes"].items()} == {"normal": 1, "urgent": 0}
    assert {name: each["waits"]["p50"] for name, each in run["users"].items()} == {"ann": 20, "bob": 0}


def test_two_configurations_are_side_by_side(simulate, trace, tiers, calm):
    lines = words(simulate(trace, "--config", calm, "--config", tiers))
    assert "Jobs: 2. Rows skipped: 1 with no run time." in lines
    assert "CPU utilization 87.5% 90.0%" in lines
    assert "Wait max 1.2m 20s 8s" in lines
    assert "urgent - | 1 - | 0s - | 0s - | 0s - | 0" in lines
    assert "ann 1 | 1 0s | 20s 0s | 20s 0s | 20s 0 | 1" in lines


def test_a_rules_class_need_only_be_in_one_configuration(simulate, trace, tiers, calm):
    result = simulate(trace, "--config", calm, "--config", tiers, "--class", " SLOW = Urgent", "--json")
    assert [list(run["classes"]) for run in json.loads(result.stdout)["runs"]] == [["normal"], ["urgent"]]


def test_any_column_can_pick_the_class(simulate, trace, tiers):
    result = simulate(trace, "--config", tiers, "--class-column", 12, "--class", "ann=urgent", "--json")
    assert json.loads(result.stdout)["runs"][0]["classes"]["urgent"]["cpu_seconds"] == 400


def test_pools_take_nodes_by_name(simulate, trace, write):
    config = write("p.toml", "[pools.small]", 'nodes = ["s1"]', "[classes.normal]", 'pool = "small"')
    lines = words(simulate(trace, "--config", config, "--nodes", "s1:cpu=2", "--nodes", "big:cpu=16"))
    assert "Jobs that never ran 1" in lines
    assert any(line.startswith("Never ran with p.toml: 1 (too_large), as on line 3:") for line in lines)


def test_memory_in_another_unit_needs_the_option(simulate, write, row):
    trace, machines = write("t.swf", row(cpus=2, memory=2**30)), write("t.machines", "0 oak 1 4 1 4194304")
    assert "--memory-unit bytes-per-job" in simulate(trace, "--machines", machines).stderr
    result = simulate(trace, "--machines", machines, "--memory-unit", "Bytes-Per-Job")
    assert "Memory utilization 25.0%" in words(result)


def test_a_trace_with_no_size_asks_for_one(simulate, write, row):
    assert "--nodes" in simulate(write("T.SWF", row())).stderr


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--class", "slow"], "QUEUE=CLASS"),
        (["--class", "slw=normal"], "did you mean 'slow'"),
        (["--class", "slow=gold"], "no class 'gold'"),
        (["--config", "tiers.toml", "--class", "slow=normal", "--class", "slow=urgent"], "sent to both"),
        (["--class-column", "19"], "line 3: there is no column 19"),
        (["--class-column", "12"], "no value in column 12"),
        (["--memory-unit", "mb-per-job"], "needs nodes with memory"),
        (["--nodes", "4"], "--nodes: '4'"),
        (["--nodes", "4:cpu=1", "--machines", "tiers.toml"], "not both"),
        (["--machines", "tiers.toml"], "tiers.toml: line 1"),
        (["--config", "tiers.toml"] * 3, "twice to compare"),
        (["--config", "week.swf"], "not valid TOML"),
        (["--plot", "out.txt"], ".png, .svg, .pdf"),
        (["--plot", "nowhere/out.png"], "no folder nowhere"),
    ],
)
def test_bad_options_are_refused_before_the_replay(simulate, trace, tiers, monkeypatch, options, message):
    monkeypatch.chdir(trace.parent)
    result = simulate(trace, *options)
    assert result.exit_code != 0
    assert message in result.stderr
    assert not result.stdout


def test_the_plot_shows_both_configurations_and_names_stay_text(simulate, write, row, tiers, calm, tmp_path):
    trace = write("t.swf", "; MaxProcs: 2", row(user=r"$\oops$"), row(user="[bold]"))
    result = simulate(trace, "--config", calm, "--config", tiers, "--plot", tmp_path / "out.SVG")
    picture = (tmp_path / "out.SVG").read_text()
    assert all(text in picture for text in ("calm.toml", "tiers.toml", r"$\oops$", "Wait by class"))
    assert "[bold]" in result.stdout


def test_a_replay_in_which_nothing_ran_is_still_reported(simulate, write, row, tmp_path):
    result = simulate(write("t.swf", "; MaxProcs: 2", row(cpus=20_000)), "--plot", tmp_path / "out.png")
    assert "Jobs that never ran 1" in words(result)
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")


def test_a_plot_without_matplotlib_names_the_extra(simulate, trace, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "rmbus[plot]" in simulate(trace, "--plot", tmp_path / "out.png").stderr
    assert simulate(trace).exit_code == 0


def test_out_has_the_traces_rows_with_the_replays_waits(simulate, trace, calm, tmp_path):
    result = simulate(trace, "--config", calm, "--out", tmp_path / "result.swf")
    before, after = (
        [line.split() for line in path.read_text().splitlines()] for path in (trace, tmp_path / "result.swf")
    )
    assert [row[2] for row in after[2:]] == ["0", "70", "-1"] and "Bounded slowdown 2.8" in words(result)
    assert [row[:2] + row[3:] for row in after] == [row[:2] + row[3:] for row in before]


def test_out_does_not_overwrite_the_trace(simulate, trace):
    assert "--out names the trace itself" in simulate(trace, "--out", trace).stderr
