"""Real distributed PyTorch on two agents, with no address typed. `make test-day` installs it, and runs these."""

import sys
from pathlib import Path

import pytest

from tests.support.processes import eventually

TORCH = Path(".torch/bin").absolute()
TRAIN = Path(__file__).parent / "programs" / "train.py"
PYTHON, TORCHRUN = [TORCH / "python", TRAIN], [TORCH / "torchrun", "--nproc-per-node", "2", TRAIN]
STEP = [sys.executable, "-m", "rmbus", "step", "--"]
ROOM = ["--nodes", "2", "--memory", "2GB"]


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(["--tasks-per-node", "2", "--", *PYTHON], id="a rank in each task"),
        pytest.param(["--", *TORCHRUN], id="torchrun on each node"),
        pytest.param(["--ranks", "2", "--", *STEP, *TORCHRUN], id="torchrun in a step"),
    ],
)
def test_an_all_reduce_on_two_nodes(day, arguments):
    done = day.run("run", *ROOM, *arguments)
    assert done.returncode == 0, done.stderr
    assert sorted(done.stdout.splitlines()) == [f"rank {rank} of 4: sum 10" for rank in range(4)]


@pytest.mark.parametrize("in_a_step", [False, True])
def test_a_drain_warns_it_so_that_it_saves_and_then_requeues_it(day, tmp_path, in_a_step):
    checkpoint, log = tmp_path / "checkpoint", tmp_path / "log"
    shape = ["--ranks", "2", "--signal-to", "steps", "--", *STEP] if in_a_step else ["--"]
    job = day.submit(*map(str, [*ROOM, "--signal", "USR1@20s", "--output", log, *shape, *PYTHON, checkpoint]))
    eventually(lambda: log.exists() and log.read_text().count("sum 3") == 2, 60)
    day.output("vary", "off", "n2", "--deadline", "0s", user="ops")
    try:
        eventually(lambda: day.show(job)["status"] == "waiting", 60)
    finally:
        day.output("vary", "on", "n2", user="ops")
    day.output("wait", job)
    assert log.read_text().count(f"resumed from round {checkpoint.read_text()}\n") == 2
    assert {task["cause"] for task in day.show(job)["tasks"] if task["attempt"] == 1} == {"drain"}
