"""The states of an app and of a task, and the moves between them.

A master checks each fact against these tables before it records it. A journal that is replayed is not checked again.
"""

from typing import Literal

AppState = Literal["active", "stopping", "ended"]
TaskState = Literal["waiting", "running", "stopping", "succeeded", "failed", "dropped"]

APP_MOVES: dict[AppState, dict[str, AppState]] = {
    "active": {
        "describe": "active",
        "choose_tasks": "active",
        "start_task": "active",
        "requeue_gang": "active",
        "decide": "stopping",
    },
    "stopping": {"describe": "stopping", "end": "ended"},  # Its outcome is settled, and it waits for its tasks to end.
    "ended": {"reopen": "active"},
}

# A task ends by the move that is named for its fate. When a gang is requeued, all of its tasks are `waiting` again.
# So are those that a user has rerun.
_ENDINGS: dict[str, TaskState] = {
    "succeeded": "succeeded",
    "failed": "failed",
    "requeued": "waiting",
    "dropped": "dropped",
}
TASK_MOVES: dict[TaskState, dict[str, TaskState]] = {
    "waiting": {"start": "running"},
    "running": {"stop": "stopping", **_ENDINGS},
    "stopping": _ENDINGS,
    "succeeded": {},
    "failed": {},
    "dropped": {},
}


class IllegalMove(Exception):
    """A bug made the master try a move that the tables don't have."""


def check_app_move(app_id: str, state: AppState, move: str) -> None:
    if move not in APP_MOVES[state]:
        raise IllegalMove(f"{app_id} is {state}, and has no move {move!r}")


def check_task_move(task_id: str, state: TaskState, move: str) -> None:
    if move not in TASK_MOVES[state]:
        raise IllegalMove(f"task {task_id} is {state}, and has no move {move!r}")
