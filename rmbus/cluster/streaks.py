"""Where a job's tasks keep failing."""

from dataclasses import dataclass, field

from rmbus.cluster.app_facts import Streak, TaskResult

SUSPECT_AFTER = 3  # Failures in a row.
# Running out of memory or time says something about the task, and nothing about its node.
_CAUSES_THAT_COUNT = ("exited", "unstartable")


@dataclass(slots=True)
class Streaks:
    failures: int = 0  # On all nodes, in a row or not.
    by_node: dict[str, Streak] = field(default_factory=dict)
    suspects: dict[str, Streak] = field(default_factory=dict)  # Those of `by_node` that are long enough to matter.

    def note(self, result: TaskResult) -> None:
        if (result.cause, result.exit_code) == ("exited", 0):
            self.by_node.pop(result.node, None)
            self.suspects.pop(result.node, None)
        elif result.cause in _CAUSES_THAT_COUNT:
            before = self.by_node.get(result.node) or Streak(0, result.ended, result.ended, 0)
            longest = max(before.longest, result.ended - result.started)
            self.failures += 1
            self.put(result.node, Streak(before.count + 1, before.first, result.ended, longest))

    def put(self, node: str, streak: Streak) -> None:
        self.by_node[node] = streak
        if streak.count >= SUSPECT_AFTER:
            self.suspects[node] = streak
