import pytest

from rmbus.messages.apps import TaskCounts, TaskInfo
from rmbus.messages.events import Reason
from rmbus.messages.ranks import StepInfo
from rmbus.slurm.syntax.flags import Option, Options
from rmbus.slurm.syntax.ids import JobId
from rmbus.slurm.views.finding import jobs_of, named_by
from rmbus.slurm.views.sacct_choice import Period
from rmbus.slurm.views.steps import steps_of
from tests.slurm.samples import APP, at, some_app, some_attempt, some_job


@pytest.mark.parametrize(
    ("status", "cause", "state", "reason"),
    [
        ("succeeded", None, "COMPLETED", "None"),
        ("failed", "exited", "FAILED", "NonZeroExitCode"),
        ("failed", "unstartable", "FAILED", "JobLaunchFailure"),
        ("failed", "time_limit", "TIMEOUT", "TimeLimit"),
        ("failed", "memory", "OUT_OF_MEMORY", "OutOfMemory"),
        ("failed", "node_lost", "NODE_FAIL", "NodeDown"),
        ("failed", "fair_share", "PREEMPTED", "None"),
        ("cancelled", "cancelled", "CANCELLED", "None"),
        ("cancelled", "expired", "DEADLINE", "DeadLine"),
    ],
)
def test_each_end_has_slurms_name(status, cause, state, reason):
    job = some_job(status=status, reason=cause and Reason(cause, ""), started=at(1), ended=at(2))
    assert (job.state, job.reason) == (state, reason)


def test_a_job_that_was_tried_again_is_on_its_last_node_alone():
    job = some_job(status="failed", ended=at(9), nodes=["n1", "n2"], tasks=[TaskInfo(0, 2, "n2", at(5), at(9))])
    assert (job.node_list, job.node_count, job.elapsed) == ("n2", 1, 4)


def rows(jobs):
    return [f"{job.id} {job.number} {job.state}" for job in jobs]


def test_an_array_is_listed_though_its_waiting_tasks_have_more_parts_than_a_user_may_write():
    waiting, cancelled = (",".join(map(str, range(first, 20_001, 2))) for first in (0, 1))
    app = some_app(status="waiting", indexes="0-20000", waiting_tasks=waiting, cancelled_tasks=cancelled)
    assert {job.state: len(job.tasks) for job in jobs_of(app, [])} == {"PENDING": 10_001, "CANCELLED": 10_000}


def test_each_task_of_a_live_array_is_in_one_row():
    lists = {"indexes": "0-6", "waiting_tasks": "1,5-6", "cancelled_tasks": "4", "first_number": 8, "parallel": 2}
    app = some_app(status="running", tasks=[TaskInfo(2, 1, "n1", at(1))], **lists)
    # Task 1 waits to run again, and task 2 ended after the listing was made.
    attempts = [some_attempt(*each) for each in enumerate(["succeeded", "requeued", "succeeded", "failed"])]
    jobs = jobs_of(app, attempts)
    assert rows(jobs) == [
        "7_0 8 COMPLETED",
        "7_2 10 RUNNING",
        "7_3 11 FAILED",
        "7_[4%2] 7 CANCELLED",
        "7_[1,5-6%2] 7 PENDING",
    ]
    named = [JobId.parse(each) for each in ("7_5", "11")]
    assert rows(named_by(named, jobs)) == ["7_3 11 FAILED", "7_5 13 PENDING"]


@pytest.mark.parametrize(("succeeded", "others"), [(1, ["7_[1-3] 7 CANCELLED"]), (2, [])])
def test_tasks_without_a_record_were_cancelled_unless_records_are_missing(succeeded, others):
    app = some_app(status="cancelled", ended=at(9), indexes="0-3", counts=TaskCounts(4, 0, 0, succeeded, 0))
    assert rows(jobs_of(app, [some_attempt(0, "succeeded")])) == ["7_0 7 COMPLETED", *others]


def test_steps_have_their_share_of_the_jobs_latest_run():
    shape = {"node_count": 2, "rank_count": 4, "resources_per_node": True, "notes": {"submitted_by": "sbatch"}}
    job = some_job(status="running", started=at(10), nodes=["n1", "n2"], **shape)

    def step(number, submitted, resources, **how):
        times = {"submitted": at(submitted), "started": at(submitted), "step": StepInfo(APP, 0, 1, number, **how)}
        return some_job(status="running", nodes=["n2"], rank_count=1, resources=resources, **times)

    runs = [
        step(0, 5, {}),
        step(2, 13, {"cpu": 1}, shared={"memory_mb": 100}),
        step(1, 12, {}, whole=True),
        step(0, 11, {}),
    ]
    sizes = [
        (each.id, each.run.node_list, each.run.cpus, each.run.total("memory_mb")) for each in steps_of([job], runs)
    ]
    assert sizes == [("7.batch", "n1", 2, 1536), ("7.0", "n2", 1, 768), ("7.1", "n2", 2, 1536), ("7.2", "n2", 1, 100)]


@pytest.mark.parametrize(
    ("start", "end", "state", "is_shown"),
    [
        (20, 30, "", True),
        (21, 30, "", False),
        (-9, 0, "", True),
        (-9, -1, "", False),
        (0, 30, "F", True),
        (0, 19, "F", False),
        (0, 30, "CD", False),
        (0, 9, "R", False),
        (0, 10, "R", True),
        (0, 9, "PD", True),
        (11, 30, "PD", False),
    ],
)
def test_sacct_chooses_by_the_state_that_a_job_was_in_at_the_time(start, end, state, is_shown):
    job = some_job(status="failed", started=at(10), ended=at(20))
    flags = {"starttime": f"uts{at(start).timestamp():.0f}", "endtime": f"uts{at(end).timestamp():.0f}", "state": state}
    assert Period.of(Options(Option(*each) for each in flags.items())).has(job) == is_shown
