"""The promises about submitted work, checked with none of the manager's logic.

The checker is given three accounts of one history, and they must agree: the facts that masters committed, the
commands that really ran on the nodes, and the replies that a user gets. The simulation and the chaos run share it.
"""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from rmbus.cluster.app_facts import (
    AppDecided,
    AppDescribed,
    AppEnded,
    GangRequeued,
    TaskEnded,
    TaskResult,
    TaskStarted,
    Verdict,
)
from rmbus.cluster.app_specs import AppSpec
from rmbus.cluster.resources import Resources
from tests.faults.judge import require

FAILURES = ("exited", "memory", "time_limit")  # These use up a retry.
LOSSES = ("node_lost", "node_restarted", "missing")
MOST_FAILED_STARTS = 3


@dataclass(eq=False)
class Execution:
    """A command that really ran. It has an `exit_code` only if it ended by itself.

    `outages` are the spans of time, as pairs, in which its machine could not be told what to run.
    """

    app: str
    task: int
    attempt: int
    node: str
    started: float
    outages: list
    ended: float | None = None
    exit_code: int | None = None

    def __str__(self):
        return f"{self.app}.{self.task}.{self.attempt} on {self.node}"


@dataclass(eq=False)
class Attempt:
    """An attempt as it was recorded, with what really ran for it, if anything did."""

    user: str
    app: str
    task: int
    attempt: int
    node: str
    size: Resources
    started: float
    result: TaskResult | None = None
    fate: str | None = None
    execution: Execution | None = None

    def __str__(self):
        return f"{self.app}.{self.task}.{self.attempt} on {self.node}"

    @property
    def ended(self):
        return self.result and self.result.ended

    @property
    def cause(self):
        return self.result and self.result.cause


@dataclass(eq=False)
class App:
    id: str
    spec: AppSpec
    verdict: Verdict | None = None
    ended: float | None = None
    attempts: list = field(default_factory=list)  # In the order that they started.
    results: list = field(default_factory=list)  # The same, in the order that they ended.
    latest: dict = field(default_factory=dict)  # Each task's last attempt.
    requeued: set = field(default_factory=set)  # The attempts after which a gang was to run again.

    @property
    def is_job(self):
        return self.spec.work.kind == "job"

    @property
    def is_gang(self):
        return self.spec.work.ask.gang

    @property
    def size(self):
        return self.spec.work.ask.processes


class AttemptChecker:
    """Give it every committed fact. `attempts` is then a record of who held what, and from when until when.

    A node that can be reached again has `patience` seconds to kill what it should no longer run.
    """

    def __init__(self, patience):
        self.apps = {}
        self.attempts = {}  # By task id, in the order that they started.
        self._patience = patience

    @property
    def unfinished(self):
        return [app for app in self.apps.values() if app.ended is None]

    def see_fact(self, fact):
        match fact:
            case AppDescribed():
                self.apps.setdefault(fact.id, App(fact.id, fact.spec)).spec = fact.spec
            case TaskStarted():
                self._see_start(self.apps[fact.app], fact)
            case TaskEnded():
                self._see_end(self.attempts[fact.task], fact)
            case GangRequeued():
                app = self.apps[fact.id]
                _check_gang(app, is_requeued=True)
                app.requeued.add(app.attempts[-1].attempt)
            case AppDecided():
                self._see_verdict(self.apps[fact.id], fact.verdict)
            case AppEnded():
                self.apps[fact.id].ended = fact.time
                _check_outcome(self.apps[fact.id])

    def check_executions(self, executions):
        """Call this once, when all work should have ended."""
        require(not self.unfinished, f"work never ended: {[app.id for app in self.unfinished]}")
        by_task = defaultdict(list)
        for each in executions:
            attempt = self.attempts.get(f"{each.app}.{each.task}.{each.attempt}")
            require(not (attempt and attempt.execution), f"{each} started twice")
            require(attempt and attempt.node == each.node, f"{each} ran with no record of its start")
            require(each.ended is not None, f"a process is left: {each}")
            attempt.execution = each
            for other in by_task[each.app, each.task]:
                self._check_overlap(*sorted((other, each), key=lambda execution: execution.attempt))
            by_task[each.app, each.task].append(each)
        for attempt in self.attempts.values():
            _check_result(attempt)

    def check_replies(self, info, listed):
        """`info` is from `query_app`, and `listed` from `query_attempts`."""
        app = self.apps[info.id]
        require(info.status == app.verdict.status, f"{app.id} is shown as {info.status}, not {app.verdict.status}")
        if app.is_job:
            fates = Counter(each.fate for each in app.latest.values() if each.attempt not in app.requeued)
            shown, recorded = (info.counts.succeeded, info.counts.failed), (fates["succeeded"], fates["failed"])
            require(shown == recorded, f"{app.id} shows {shown}, not {recorded}")
        shown = [(each.task, each.attempt, each.node, each.cause) for each in listed]
        recorded = [(each.task, each.attempt, each.node, each.cause) for each in app.attempts]
        require(shown == recorded, f"{app.id} lists the attempts {shown}, not {recorded}")

    def _see_start(self, app, fact):
        attempt = Attempt(app.spec.work.user, app.id, fact.index, fact.turn.attempt, fact.node, fact.size, fact.time)
        task_id = f"{app.id}.{attempt.task}.{attempt.attempt}"
        require(task_id not in self.attempts, f"the start of {attempt} was recorded twice")
        require(not app.verdict, f"{attempt} started after its app was decided")
        if previous := app.latest.get(attempt.task):
            require(previous.fate, f"{attempt} started before attempt {previous.attempt} had ended")
            may_run = previous.attempt in app.requeued if app.is_gang else previous.fate == "requeued" or not app.is_job
            require(may_run, f"{attempt} ran again with no loss, requeue or retry")
        self.attempts[task_id] = app.latest[attempt.task] = attempt
        app.attempts.append(attempt)

    def _see_end(self, attempt, fact):
        require(not attempt.fate, f"the end of {attempt} was recorded twice")
        attempt.result, attempt.fate = fact.result, fact.fate
        app = self.apps[attempt.app]
        app.results.append(attempt)
        if app.is_job:
            _check_fate(app, attempt)

    def _see_verdict(self, app, verdict):
        reason = verdict.reason
        require(not reason or reason.code != "internal_error", f"{app.id} met an internal error")
        require(not app.verdict, f"{app.id} was decided twice")
        app.verdict = verdict
        if app.is_gang and verdict.status == "failed":
            _check_gang(app, is_requeued=False)

    def _check_overlap(self, earlier, later):
        start, end = max(earlier.started, later.started), min(earlier.ended, later.ended)
        for time in (start, end) if start < end else ():
            was_away = any(since <= time <= until + self._patience for since, until in earlier.outages)
            require(was_away, f"{earlier} and {later} ran at once, though the first could be reached")


def _check_fate(app, attempt):
    """What the manual's table allows for a job's task. A gang is judged as a whole, when all its ranks have ended."""
    is_success = (attempt.cause, attempt.result.exit_code) == ("exited", 0)
    require(is_success or attempt.fate != "succeeded", f"{attempt} counts as a success, but ended as {attempt.result}")
    require(not is_success or attempt.fate == "succeeded", f"{attempt} succeeded, but was {attempt.fate}")
    if not (is_success or app.is_gang or app.verdict):
        causes = [each.cause for each in app.attempts if each.task == attempt.task]
        _check_second_chance(attempt, app.spec, causes, is_given=attempt.fate == "requeued")


def _check_gang(app, *, is_requeued):
    """An interruption outweighs a failure, as ranks fail when a peer has gone. Otherwise the first failure counts."""
    require(all(each.fate for each in app.attempts), f"{app.id} was judged before all its ranks had ended")
    blamed = {}
    for each in app.results:
        if each.fate != "succeeded" and each.cause != "gang":
            is_interruption = app.spec.requeue and each.cause not in (*FAILURES, "unstartable")
            blamed[each.attempt] = each.cause if is_interruption else blamed.get(each.attempt, each.cause)
    require(app.attempts[-1].attempt in blamed, f"{app.id} was brought down, though no rank was lost or failed")
    _check_second_chance(app.id, app.spec, list(blamed.values()), is_given=is_requeued)


def _check_second_chance(what, spec, causes, *, is_given):
    """`causes` say why each of its attempts ended."""
    outcome = "requeued" if is_given else "given up"
    if causes[-1] in FAILURES:
        failures = sum(cause in FAILURES for cause in causes)
        require(is_given == (failures <= spec.retries), f"{what} was {outcome} at failure {failures}: {causes}")
    elif causes[-1] == "unstartable":
        is_hopeless = causes[-MOST_FAILED_STARTS:] == ["unstartable"] * MOST_FAILED_STARTS
        require(not (is_given and is_hopeless), f"{what} was requeued, though it can't start: {causes}")
    else:
        require(is_given == spec.requeue, f"{what} was {outcome} for {causes[-1]}, which is not its fault")


def _check_outcome(app):
    require(app.verdict, f"{app.id} ended with no verdict")
    require(all(each.fate for each in app.attempts), f"{app.id} ended before its tasks")
    if not app.is_job:
        return
    # A task can't start again after a success, so each has at most one. A gang's are those of its last attempt.
    fates = Counter(each.fate for each in app.latest.values())
    if app.verdict.status == "succeeded":
        require(fates["succeeded"] == app.size, f"{app.id} succeeded, but its {app.size} tasks ended as {dict(fates)}")
        is_whole = not app.is_gang or len({each.attempt for each in app.latest.values()}) == 1
        require(is_whole, f"the ranks of {app.id} succeeded in different attempts")
    elif app.verdict.status == "failed":
        require(fates["failed"], f"{app.id} failed, but none of its tasks did: {app.verdict.reason}")


def _check_result(attempt):
    execution = attempt.execution
    if attempt.cause == "exited":
        recorded, real = attempt.result.exit_code, execution and execution.exit_code
        require(recorded == real, f"{attempt} is recorded to have exited with {recorded}, but really with {real}")
    elif attempt.cause == "unstartable":
        require(not execution, f"{attempt} ran, but is recorded as unstartable")
    elif attempt.cause in LOSSES and execution:
        had_outage = any(since <= attempt.ended + 1 for since, _ in execution.outages)
        require(had_outage, f"{attempt} was given up as {attempt.cause}, though nothing had happened to its node")
