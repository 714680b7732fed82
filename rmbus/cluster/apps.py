"""All submitted work, and how each fact changes it."""

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, TypeVar

from msgspec.structs import replace

from rmbus.cluster import app_facts as facts
from rmbus.cluster import wait_facts
from rmbus.cluster.app_facts import AppFact
from rmbus.cluster.app_model import NO_ATTEMPTS, RESULTS_KEPT, App, Task, progress_of, task_id
from rmbus.cluster.arrays import TaskNumbers, cancel_tasks, rerun_tasks, skip_cancelled, sort_tasks
from rmbus.cluster.attempts import AttemptLog, Row
from rmbus.cluster.environments import Environments
from rmbus.cluster.facts import WorkSpec
from rmbus.cluster.footprints import Footprint, bytes_of, bytes_of_program
from rmbus.cluster.lives import check_app_move, check_task_move
from rmbus.cluster.masters import Assigned, MasterRestored, MasterState
from rmbus.cluster.outcomes import Outcome, Outcomes
from rmbus.cluster.progress import MAX_ATTEMPTS_OF_JOB, restore_progress, row_of
from rmbus.cluster.recent import Recent
from rmbus.cluster.streaks import Streaks
from rmbus.cluster.waits import BYTES_OF_DEPENDENCY, Awaited, by_number
from rmbus.config.rules import parse_rules
from rmbus.messages.indexes import Indexes

__all__ = ["NODES_LISTED", "RESULTS_KEPT", "App", "AppTable", "Task", "progress_of", "task_id"]

MAX_ATTEMPTS_OF_OTHERS = 40_000  # A service or an application master may start tasks for ever.
NODES_LISTED = 100
MAX_ENDED_APPS = 10_000
MAX_ENDED_RESULTS = 100_000
MAX_ENDED_BYTES = 64 * 2**20

_Member = TypeVar("_Member")
_MOVE_OF = {
    facts.AppDescribed: "describe",
    facts.GangRequeued: "requeue_gang",
    facts.AppDecided: "decide",
    facts.AppEnded: "end",
    facts.AppReopened: "reopen",
    facts.TasksCancelled: "choose_tasks",
    facts.TasksRerun: "choose_tasks",
}


class AppTable:
    def __init__(self) -> None:
        self.last_id: facts.IdIssued | None = None
        self.secret = b""
        self.rules = parse_rules("")
        self.all: dict[str, App] = {}  # Oldest first.
        self.in_order: list[App] = []  # Of their numbers.
        self.live_by_user: dict[str, dict[str, App]] = {}
        self.footprints: dict[str, Footprint] = {}  # Of those users, and any whose ended jobs keep an environment.
        self.numbers = TaskNumbers()
        self.awaited = Awaited()
        self.outcomes = Outcomes()
        self.reopenable: OrderedDict[App, None] = OrderedDict()  # In the order that they ended.
        self.with_masters: dict[App, None] = {}  # The live ones.
        self.avoiding: dict[App, None] = {}  # Those that stay off some node.
        self.tasks: dict[str, Task] = {}
        self.on_node: dict[str, dict[str, Task]] = {}
        self.in_allocation: dict[str, dict[str, Task]] = {}
        self.steps_of: dict[str, dict[App, None]] = {}  # The live ones, by their host.
        self.ports: dict[str, set[int]] = {}  # Those that each node's tasks have.
        self.ended: Recent[str, App] = Recent(MAX_ENDED_APPS, MAX_ENDED_RESULTS, MAX_ENDED_BYTES)

    def live(self) -> Iterator[App]:
        return (app for own in self.live_by_user.values() for app in own.values())

    def check(self, fact: object) -> None:
        """Raises IllegalMove for a fact that the life of its app or its task does not allow."""
        match fact:
            case facts.TaskStarted():
                app = self.all[fact.app]
                check_app_move(app.id, app.state, "start_task")
                check_task_move(f"{app.id}.{fact.index}", app.state_of_task(fact.index), "start")
            case facts.TaskEnded():
                check_task_move(fact.task, self.tasks[fact.task].state, fact.fate)
            case facts.TaskStopping():
                check_task_move(fact.task, self.tasks[fact.task].state, "stop")
            case facts.AppDescribed() | facts.GangRequeued() | facts.AppDecided() | facts.AppEnded() if (
                fact.id in self.all
            ):
                check_app_move(fact.id, self.all[fact.id].state, _MOVE_OF[type(fact)])
            case facts.AppReopened() | facts.TasksCancelled() | facts.TasksRerun():
                check_app_move(fact.id, self.all[fact.id].state, _MOVE_OF[type(fact)])

    def apply(self, fact: AppFact) -> None:
        match fact:
            case facts.TaskStarted():
                self._start_task(fact)
            case facts.TaskEnded():
                self._end_task(fact)
            case facts.TaskStopping():
                task = self.tasks[fact.task]
                task.stopping = fact.cause
                task.app.unstopped.pop(task.start.index, None)
            case facts.Signalled():
                app = self.all[fact.id]
                app.signals = (*app.signals, fact)[-facts.SIGNALS_KEPT :]
            case facts.GangRequeued():
                app = self.all[fact.id]
                app.first_turn, app.turns, app.failures = fact.turn, {}, ()
                app.next_index = app.succeeded = app.failed = 0
            case facts.RanksPlaced():
                app = self.all[fact.id]
                app.shares, app.main_port = fact.shares, fact.port
            case facts.StepsCounted():
                app = self.all[fact.id]
                app.open_tables()
                app.steps[fact.index] = fact.count
            case facts.TasksCancelled():
                cancel_tasks(self.all[fact.id], fact)
            case facts.TasksRerun():
                rerun_tasks(self.all[fact.id], fact)
            case facts.AppReopened():
                self._reopen(self.all[fact.id])
            case facts.AppSealed():
                self._seal(self.all[fact.id])
                self.ended.shrink(fact.id, *_sizes_when_ended(self.all[fact.id]))
            case facts.NodesAvoided():
                self._avoid(self.all[fact.id], fact.until)
            case facts.AppDescribed():
                self._describe(fact)
            case facts.AppProgressed():
                restore_progress(self.all[fact.id], fact)
            case facts.AppDecided():
                self.all[fact.id].verdict = fact.verdict
            case facts.AppEnded():
                self._end(fact)
            case facts.EnvironmentShared():
                self.footprints.setdefault(fact.user, Footprint()).environments.share(fact.number, fact.variables)
            case facts.IdIssued():
                self.last_id = fact
            case facts.RulesLoaded():
                self.rules = parse_rules(fact.text)
            case facts.SecretChosen():
                self.secret = fact.secret
            case wait_facts.OutcomesKept():
                self.outcomes = Outcomes(fact)
            case wait_facts.TasksSorted():
                sort_tasks(self.all[fact.id], fact)
            case _ if isinstance(fact, wait_facts.WaitFact):
                self.awaited.apply(self.all[fact.id], fact)
            case MasterRestored():
                app = self.all[fact.app]
                app.master = fact.state.copy()
                app.idle = {each: None for each in app.idle if each not in app.master.containers}
            case _:
                app = self.all[fact.app]
                assert app.master
                app.master.apply(fact)
                if isinstance(fact, Assigned):
                    del app.idle[fact.allocation]

    def settings(self) -> Iterator[AppFact]:
        """The part of a snapshot that belongs to no one app."""
        if self.last_id:
            yield self.last_id
        yield facts.SecretChosen(self.secret)
        yield facts.RulesLoaded(self.rules.text)
        yield self.outcomes.packed()
        for user, footprint in sorted(self.footprints.items()):
            for number, variables in footprint.environments.shared.items():
                yield facts.EnvironmentShared(user, number, variables)

    def job_of(self, app: App) -> App:
        """The job or the reservation that a live step belongs to. Any other app is its own."""
        return self.all[app.spec.reservation] if app.spec.step and app.spec.reservation else app

    def environments_of(self, user: str) -> Environments:
        return self.footprints[user].environments if user in self.footprints else Environments()

    def _describe(self, fact: facts.AppDescribed) -> None:
        if fact.id in self.ended.entries:
            # An id was used again. The release that wrote this had forgotten its first app sooner than this one does.
            self.ended.discard(fact.id)
            self._forget(self.all[fact.id])
        footprint = self.footprints.setdefault(fact.spec.work.user, Footprint())
        footprint.add(fact.spec)
        if fact.id in self.all:
            footprint.remove(self.all[fact.id].spec)
            self.awaited.leave_namesakes(self.all[fact.id])
        else:
            self._add(App(fact.id, fact.spec, listed=Indexes.parse(fact.spec.indexes) if fact.spec.indexes else None))
        app = self.all[fact.id]
        app.spec = replace(fact.spec, work=_one_copy_of(fact.spec.work))
        self.awaited.join_namesakes(app)
        if app.spec.master and app.master is None:
            app.master = MasterState(app.spec.master.keep_allocations)
            self.with_masters[app] = None
        self.live_by_user.setdefault(app.spec.work.user, {})[app.id] = app
        if host := self.all.get(app.spec.reservation or ""):
            host.open_tables()
            host.guests[app] = None
        if step := app.spec.step:
            self.steps_of.setdefault(step.host, {})[app] = None

    def _add(self, app: App) -> None:
        self.all[app.id] = app
        insort(self.in_order, app, key=by_number)
        self.numbers.add(app)

    def _reopen(self, app: App) -> None:
        self.ended.discard(app.id)
        del self.reopenable[app]
        app.ended, app.verdict, app.can_reopen, app.master = None, None, False, None
        footprint = self.footprints.setdefault(app.spec.work.user, Footprint())
        footprint.add(app.spec)
        footprint.environments.release(app.spec.program)  # It had gone on using this one.
        self.awaited.note_reopening(app)
        self._describe(facts.AppDescribed(app.id, app.spec))

    def _forget(self, app: App) -> None:
        del self.all[app.id]
        del self.in_order[bisect_left(self.in_order, app.number, key=by_number)]
        self.numbers.remove(app)
        self.awaited.unlist(app)
        self._seal(app)

    def _seal(self, app: App) -> None:
        """Drop what an ended app would need to run again. Its environment may have secrets."""
        if app.spec.program.shared is not None:
            self.footprints[app.spec.work.user].environments.release(app.spec.program)
            self._drop_footprint_if_empty(app.spec.work.user)
        program = replace(app.spec.program, environment={}, shared=None, unset=(), script=None)
        app.spec, app.turns, app.can_reopen = replace(app.spec, program=program), {}, False
        self.reopenable.pop(app, None)

    def _drop_footprint_if_empty(self, user: str) -> None:
        if user not in self.live_by_user and not self.footprints[user].environments.shared:
            del self.footprints[user]

    def _avoid(self, app: App, until: dict[str, float]) -> None:
        app.avoided = until
        self.avoiding.pop(app, None)
        if until:
            self.avoiding[app] = None

    def _start_task(self, fact: facts.TaskStarted) -> None:
        app = self.all[fact.app]
        app.open_tables()
        if app.attempts is NO_ATTEMPTS:
            app.attempts, app.streaks = AttemptLog(), Streaks()
        most = MAX_ATTEMPTS_OF_JOB if app.kind in ("array", "gang") else MAX_ATTEMPTS_OF_OTHERS
        row = app.attempts.append(Row(fact.index, fact.turn.attempt, fact.node), most)
        task = Task(task_id(app.id, fact.index, fact.turn.attempt), app, fact, row)
        self.tasks[task.id] = app.running[fact.index] = app.unstopped[fact.index] = task
        self.footprints[app.spec.work.user].size += bytes_of_program(fact.program)
        self.on_node.setdefault(fact.node, {})[task.id] = task
        self.in_allocation.setdefault(fact.allocation, {})[task.id] = task
        app.turns.pop(fact.index, None)
        app.steps.pop(fact.index, None)
        holder = self.all[app.spec.reservation] if app.spec.reservation else app
        if not holder.keeps_places:
            holder.idle.pop(fact.allocation, None)
        if fact.ports:
            self.ports.setdefault(fact.node, set()).update(fact.ports)
        app.next_index = max(app.next_index, fact.index + 1)
        app.started = app.started or fact.time
        skip_cancelled(app)

    def _end_task(self, fact: facts.TaskEnded) -> None:
        task = self.tasks.pop(fact.task)
        app, start = task.app, task.start
        del app.running[start.index]
        app.unstopped.pop(start.index, None)
        self.footprints[app.spec.work.user].size -= bytes_of_program(start.program)
        _unlist(self.on_node, start.node, task.id)
        _unlist(self.in_allocation, start.allocation, task.id)
        if app.size > 1:  # A job of one task keeps its count, which shows that it has had steps.
            app.steps.pop(start.index, None)
        if start.ports:
            self.ports[start.node].difference_update(start.ports)
            if not self.ports[start.node]:
                del self.ports[start.node]
        app.results = (*app.results, fact.result)[-RESULTS_KEPT:]
        app.attempts.replace(task.row, row_of(fact.result, fact.fate))
        if app.kind == "array":
            app.streaks.note(fact.result)
        for each in {app, self.job_of(app)}:  # What a job has used takes in its steps.
            each.peak_memory_mb = max(each.peak_memory_mb, fact.result.peak_memory_mb or 0)
            each.cpu_seconds += fact.result.cpu_seconds or 0
        app.succeeded += fact.fate == "succeeded"
        app.failed += fact.fate == "failed"
        if fact.fate == "succeeded":  # It may have finished before it heard that it was cancelled.
            app.cancelled.pop(start.index, None)
        if fact.fate == "failed" and len(app.failures) < RESULTS_KEPT:
            app.failures += (fact.result,)
        if fact.next_turn:
            app.turns[start.index] = fact.next_turn

    def _end(self, fact: facts.AppEnded) -> None:
        app = self.all[fact.id]
        app.ended, app.can_reopen, app.streaks = fact.time, fact.can_reopen, Streaks()
        app.signals = ()
        self.awaited.note_end(app)
        self.outcomes.note(app.number, Outcome(app.started is not None, app.status == "succeeded"))
        self._avoid(app, {})
        if app.master:
            del self.with_masters[app]
            app.master.last_reply, app.master.groups, app.master.completed, app.master.blacklist = b"", {}, [], []
        user = app.spec.work.user
        self.footprints[user].environments.use(app.spec.program)  # Until it is sealed.
        self.footprints[user].remove(app.spec)
        if app.can_reopen:
            self.reopenable[app] = None
        else:
            self._seal(app)
        _unlist(self.live_by_user, user, app.id)
        self._drop_footprint_if_empty(user)
        if host := self.all.get(app.spec.reservation or ""):
            host.guests.pop(app, None)
        if step := app.spec.step:
            _unlist(self.steps_of, step.host, app)
        # Only a script has nodes that its attempts don't name.
        listed = app.shares[:NODES_LISTED] if app.keeps_places else ()
        app.shares, app.main_port = [replace(each, devices=None, allocations=()) for each in listed] or (), 0
        for forgotten in self.ended.add(app.id, app, user, *_sizes_when_ended(app)):
            self._forget(self.all[forgotten])


def _sizes_when_ended(app: App) -> tuple[int, int, int]:
    tasks = len(app.results) + len(app.failures) + len(app.turns) + len(app.cancelled) + len(app.blocked)
    awaited = BYTES_OF_DEPENDENCY * app.waits.given if app.waits else 0
    return 1, tasks, bytes_of(app.spec) + app.attempts.size + 300 * len(app.shares) + awaited


@lru_cache(maxsize=64)
def _one_copy_of(work: WorkSpec) -> WorkSpec:
    """Jobs that are submitted together mostly ask for the same."""
    return work


def _unlist(groups: dict[str, dict[_Member, Any]], group: str, member: _Member) -> None:
    del groups[group][member]
    if not groups[group]:
        del groups[group]
