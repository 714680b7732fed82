"""What the master fills in for each task, and a submission that is only checked."""

import pytest

from tests.apps.test_ranks import entry, lab, variables
from tests.apps.test_steps import step

ROOM = "{job_nodes} {job_cpus_on_nodes} {nodes} {ranks_on_nodes} {ranks}"
PLACE = "{node} {node_rank} {rank} {local_rank} {ranks_here} {cpus}"


def test_a_script_and_its_steps_learn_their_room_under_any_names():
    farm, patterns = lab(), {"ROOM": ROOM, "PLACE": PLACE, "STEP": "{id}.{step:02}"}
    job = farm.submit(node_count=2, ranks=4, variables=patterns)
    own = variables(farm, job, "0.1")
    assert (own["ROOM"], own["PLACE"], "STEP" in own) == ("n[1-2] 2(x2) n[1-2] 2(x2) 4", "n1 0 0 0 0 2", False)
    own = variables(farm, step(farm, job, nodes=["n2"], variables=patterns), "1.1")
    assert (own["ROOM"], own["PLACE"], own["STEP"]) == ("n[1-2] 2(x2) n2 2 2", "n2 0 1 1 0,1 2", "1.00")


def test_variables_replace_the_names_of_pytorch_and_those_of_the_environment():
    farm = lab(gpu=2)
    given = {"variables": {"WHO": "{rank}"}, "environment": {"WHO": "me", "MASTER_PORT": "1"}}
    job = farm.submit(node_count=1, tasks=2, resources={"gpu": 1}, **given)
    own = variables(farm, job, "1.1")
    assert (own["WHO"], {"RANK", "MASTER_PORT"} & own.keys(), entry(farm, job, "1.1").gpus) == ("1", set(), [1])
    assert farm.running(job)["1.1"].launches[f"{job}.1.1"].environment == {"MASTER_PORT": "1"}


def test_restarts_have_a_value_from_the_first_requeue():
    farm = lab()
    job = farm.submit(variables={"AGAIN": "{restarts}"})
    assert "AGAIN" not in variables(farm, job, "0.1")
    farm.change("requeue", id=job)
    farm.finish_stopping()
    assert variables(farm, job, "0.2")["AGAIN"] == "1"


def test_a_node_is_given_the_input_and_the_notices():
    farm = lab()
    job = farm.submit(input="{task}.in", output="out", stop_notices={"*": "{id} on {node}: {message} at {time}"})
    started = entry(farm, job, "0.1")
    assert (started.input, started.stop_notices) == ("0.in", {"*": "1 on n1: {message} at {time}"})


def test_a_step_is_warned_although_the_lead_exceeds_the_limit():
    farm = lab()
    job = farm.submit(ranks=1, time_limit=60, warning={"signal": "USR2", "before": 90, "target": "steps"})
    assert entry(farm, step(farm, job), "0.1").warning.after == pytest.approx(30, abs=2)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"variables": {"A": "{rnak}"}}, "`variables` has '{rnak}'"),
        ({"variables": {"A": "{user.__class__}"}}, "`variables` has"),
        ({"variables": {"RMBUS_APP": "1"}}, "rmbus's own"),
        ({"variables": {"A": "{nodes}" * 17}}, "more than 16 lists"),
        ({"stop_notices": {"*": "x"}}, "no meaning without a file"),
        ({"input": "in", "stdin": True}, "`input` has no meaning"),
    ],
)
def test_bad_patterns_are_refused(fields, cause):
    assert cause in lab().ask("submit", "alice", command=["true"], **fields).message


def test_a_dry_run_is_checked_and_leaves_nothing():
    farm = lab()
    reply = farm.ask("submit", "alice", command=["true"], dry_run=True)
    assert (reply.ok, reply.id[-5:], farm.cluster.apps.all, farm.cluster.apps.last_id) == (True, "_0001", {}, None)
    faults = [
        {"class": "none"},
        {"resources": {"cpu": 99}},
        {"dependencies": {"after": [{"id": "99"}]}},
    ]
    replies = [farm.ask("submit", "alice", command=["true"], dry_run=True, **each) for each in faults]
    assert [each.about for each in replies] == ["class", "resources", "dependencies"]
