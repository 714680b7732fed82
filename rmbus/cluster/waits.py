"""What an app waits for, and who waits for each app."""

from bisect import bisect_left, insort
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from operator import attrgetter
from typing import TYPE_CHECKING

from rmbus.cluster import wait_facts as facts
from rmbus.cluster.wait_facts import Dependency, NameTurn, WaitFact

if TYPE_CHECKING:
    from rmbus.cluster.app_model import App

DEPENDENCY_FAILED = "dependency_failed"  # The reason's code, for an app that can never have what it waits for.
BYTES_OF_DEPENDENCY = 500
by_number = attrgetter("number")


@dataclass(slots=True)
class Waits:
    given: int
    any_one: bool
    keep_waiting: bool
    turn: NameTurn | None
    blocked: set[int]  # Tasks behind the cursor that wait for the same task of another array.
    whole: OrderedDict[Dependency, None] = field(default_factory=OrderedDict)  # Unmet, and no task starts without them.
    by_task: list[Dependency] = field(default_factory=list)  # Unmet, and of the kind `same_task`.
    lost: dict[Dependency, None] = field(default_factory=dict)  # Those of either that can't be met as things stand.

    @property
    def count(self) -> int:
        return len(self.whole) + len(self.by_task)

    @property
    def is_hopeless(self) -> bool:
        """Whether the app as a whole can never start."""
        if self.any_one:
            return 0 < len(self.whole) == len(self.lost)
        return any(each.until != "same_task" for each in self.lost)

    def unmet(self) -> Iterator[Dependency]:
        yield from self.whole
        yield from self.by_task

    def __contains__(self, dependency: Dependency) -> bool:
        return dependency in self.whole or dependency in self.by_task


class Awaited:
    """An app that was cancelled for a dependency stays listed while it is remembered, so that a rerun can revive it."""

    def __init__(self) -> None:
        self.waiters: dict[str, dict[Dependency, dict[App, None]]] = {}  # By target.
        self.count_by_user: Counter[str] = Counter()
        self._namesakes: dict[tuple[str, str], list[App]] = {}  # Live apps by user and name, oldest first.
        self._turn_holders: dict[tuple[str, str], App] = {}

    def apply(self, app: "App", fact: WaitFact) -> None:
        match fact:
            case facts.WaitsSet():
                self._set(app, fact)
            case facts.DependenciesJudged():
                self._judge(app, fact)
            case facts.TurnTaken():
                assert app.waits
                app.waits.turn, self._turn_holders[name_of(app)] = "taken", app
            case facts.BeginSet():
                app.begin = fact.time
            case facts.HoldSet():
                app.held_by = fact.by
            case facts.RequeueAsked():
                app.attempts_to_requeue = fact.attempts

    def revivable_by(self, app_id: str) -> set["App"]:
        """The apps that were cancelled because of how this one ended."""
        ended = ((each, app) for each, apps in self.waiters.get(app_id, {}).items() for app in apps if app.can_reopen)
        return {app for each, app in ended if app.waits and each in app.waits.lost}

    def join_namesakes(self, app: "App") -> None:
        if not app.spec.step:
            insort(self._namesakes.setdefault(name_of(app), []), app, key=by_number)

    def leave_namesakes(self, app: "App") -> None:
        if app.spec.step:
            return
        line = self._namesakes[name_of(app)]
        del line[bisect_left(line, app.number, key=by_number)]
        if not line:
            del self._namesakes[name_of(app)]

    def first_named(self, user: str, name: str) -> "App | None":
        """Whose turn it is. That is the oldest, unless an older one was revived after another had taken the turn."""
        line = self._namesakes.get((user, name))
        return self._turn_holders.get((user, name), line[0]) if line else None

    def note_end(self, app: "App") -> None:
        self.leave_namesakes(app)
        self._give_up_turn(app)
        if not (app.can_reopen and has_failed_dependency(app)):
            self.unlist(app)

    def note_reopening(self, app: "App") -> None:
        """It waits again for all that it had yet to see."""
        self.join_namesakes(app)
        if app.waits:
            self._list(app, app.waits.unmet())

    def unlist(self, app: "App") -> None:
        if app.waits:
            self._unlist(app, app.waits.unmet())

    def _set(self, app: "App", fact: facts.WaitsSet) -> None:
        self.unlist(app)
        self._give_up_turn(app)
        app.waits = Waits(fact.given, fact.any_one, fact.keep_waiting, fact.turn, set(fact.blocked))
        app.waits.whole.update((each, None) for each in fact.after if each.until != "same_task")
        app.waits.by_task += (each for each in fact.after if each.until == "same_task")
        self._list(app, fact.after)
        if fact.turn == "taken":
            self._turn_holders[name_of(app)] = app

    def _judge(self, app: "App", fact: facts.DependenciesJudged) -> None:
        waits = app.waits
        assert waits
        waits.lost.update(dict.fromkeys(fact.lost))
        met = list(waits.whole) if waits.any_one and fact.met else fact.met
        for each in (*met, *fact.possible):
            waits.lost.pop(each, None)
        for each in met:
            waits.by_task.remove(each) if each.until == "same_task" else waits.whole.pop(each)
        self._unlist(app, met)

    def _give_up_turn(self, app: "App") -> None:
        if app.waits and self._turn_holders.get(name_of(app)) is app:
            del self._turn_holders[name_of(app)]
            app.waits.turn = "wanted"

    def _list(self, app: "App", dependencies: Iterable[Dependency]) -> None:
        for each in dependencies:
            apps = self.waiters.setdefault(each.target, {}).setdefault(each, {})
            self.count_by_user[app.spec.work.user] += app not in apps
            apps[app] = None

    def _unlist(self, app: "App", dependencies: Iterable[Dependency]) -> None:
        user = app.spec.work.user
        for each in dependencies:
            of_target = self.waiters.get(each.target, {})
            if app not in of_target.get(each, ()):
                continue
            del of_target[each][app]
            self.count_by_user[user] -= 1
            if not of_target[each]:
                del of_target[each]
            if not of_target:
                del self.waiters[each.target]
        if not self.count_by_user[user]:
            del self.count_by_user[user]


def has_failed_dependency(app: "App") -> bool:
    return bool(app.verdict and app.verdict.reason and app.verdict.reason.code == DEPENDENCY_FAILED)


def wait_facts_of(app: "App") -> Iterator[WaitFact]:
    """Its part of a snapshot."""
    if waits := app.waits:
        options = waits.any_one, waits.keep_waiting, waits.turn
        yield facts.WaitsSet(app.id, list(waits.unmet()), waits.given, *options, sorted(waits.blocked))
        if waits.lost:
            yield facts.DependenciesJudged(app.id, lost=list(waits.lost))
    if app.begin:
        yield facts.BeginSet(app.id, app.begin)
    if app.held_by:
        yield facts.HoldSet(app.id, app.held_by)
    if app.attempts_to_requeue:
        yield facts.RequeueAsked(app.id, app.attempts_to_requeue)


def name_of(app: "App") -> tuple[str, str]:
    return app.spec.work.user, app.spec.name
