"""An array whose tasks each wait for the same task of other arrays.

Its cursor follows theirs. Each task that it passes is either ready, and joins the app's turns, or is blocked until its
counterparts have succeeded. So the tasks that are ahead of all cursors still cost nothing.
"""

from itertools import islice

from rmbus.cluster.apps import App
from rmbus.cluster.wait_facts import TasksSorted
from rmbus.manager.apps.conditions import has_clean_record, state_of_task
from rmbus.manager.recorder import Recorder

MAX_READY = 10_000  # The cursor rests while so many tasks are ready, and wait only for room.
_EFFORT_IN_A_CALL = 5000  # Tasks that are looked at.
_BYTES_SEARCHED = 4000  # Of a target's attempts, in the time that it takes to look at one task.


class SameTask:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self._apps = recorder.cluster.apps
        self._doubtful: dict[App, set[int]] = {}  # Blocked tasks that may have become ready. Absent means all.
        self._effort_left = _EFFORT_IN_A_CALL
        self._unfinished: dict[App, None] = {}

    def end_call(self) -> None:
        """Apps that the effort did not reach go on in the next call."""
        self._recorder.touched_apps.update(self._unfinished)
        self._effort_left, self._unfinished = _EFFORT_IN_A_CALL, {}

    def look_again(self, app: App, index: int | None) -> None:
        """The counterpart of this task has ended, or with None, anything may have happened."""
        if index is None:
            self.forget(app)
        elif app in self._doubtful:
            self._doubtful[app].add(index)
        self._recorder.touch_app(app)

    def forget(self, app: App) -> None:
        self._doubtful.pop(app, None)

    def sort(self, app: App) -> None:
        """Takes one slice."""
        if not (app.waits and app.waits_by_task):
            return
        if self._effort_left <= 0:
            self._unfinished[app] = None
            return
        targets = [self._apps.all.get(each.target) for each in app.waits.by_task]
        if app not in self._doubtful:
            self._doubtful[app] = set(app.waits.blocked)
        cost = 1 + sum(1 + to.attempts.size // _BYTES_SEARCHED * (not has_clean_record(to)) for to in targets if to)
        doubtful, most = self._doubtful[app], max(self._effort_left // cost, 1)
        again = app.waits.blocked.intersection([doubtful.pop() for _ in range(min(len(doubtful), most))])
        passed = self._ahead(app, most) if len(app.turns) < MAX_READY else []
        self._effort_left -= cost * (1 + len(again) + len(passed))
        ready = {each for each in (*again, *passed) if all(to and _has_succeeded(to, each) for to in targets)}
        if ready or passed:
            cursor, blocked = passed[-1] + 1 if passed else app.next_index, set(passed) - ready
            self._recorder.record(TasksSorted(app.id, cursor, sorted(ready), sorted(blocked)))
        elif doubtful:
            self._recorder.touch_app(app)

    def is_stuck(self, app: App) -> bool:
        """Whether its targets have all ended, and left it only tasks that can never start."""
        waits = app.waits
        if not (waits and waits.by_task and all(each in waits.lost for each in waits.by_task)):
            return False
        if app.ended is not None:
            return True
        is_sorted = app in self._doubtful and not self._doubtful[app] and not self._ahead(app, 1)
        return is_sorted and not (app.running or app.turns) and app.unfinished > 0

    def _ahead(self, app: App, most: int) -> list[int]:
        """The next tasks at the cursor whose counterparts the cursors of all targets have passed."""
        assert app.waits
        targets = (self._apps.all.get(each.target) for each in app.waits.by_task)
        end = min((each.next_index if each else 0 for each in targets), default=0)
        indexes = app.indexes
        passed = map(indexes.at, range(indexes.position(app.next_index), indexes.position(end)))
        return list(islice((each for each in passed if each not in app.cancelled), most))


def _has_succeeded(target: App, index: int) -> bool:
    return index in target.indexes and state_of_task(target, index) == "succeeded"
