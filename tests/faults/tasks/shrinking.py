"""Cuts a failing seed down to the events that it needs, and tells its story."""

import re

from tests.faults.tasks.simulation import failure_of, plan_of
from tests.faults.tasks.world import TaskWorld


def shrink(seed):
    """The seed's plan, less every event without which it still fails in the same way."""
    plan = plan_of(seed)
    wanted = _kind_of(failure_of(TaskWorld(seed), plan))
    for event in reversed(plan):
        shorter = [each for each in plan if each is not event]
        if _kind_of(failure_of(TaskWorld(seed), shorter)) == wanted:
            plan = shorter
    return plan


def tell(seed, plan):
    """Print the events and the facts in the order of time, then what ran. Returns the failure."""
    world = TaskWorld(seed)
    start, lines = world.now, []

    def noting(act):
        return lambda *arguments: (lines.append((world.now, f"*** {act.__name__}")), act(*arguments))

    failure = failure_of(world, [event._replace(act=noting(event.act)) for event in plan])
    lines += [(time, repr(fact)) for time, fact in world.facts]
    lines += [(each.started, f"  > {each} starts") for each in world.executions]
    lines += [(each.ended, f"  > {each} ends with {each.exit_code}") for each in world.executions if each.ended]
    for time, line in sorted(lines, key=lambda line: line[0]):
        print(f"{time - start:7.2f} {line}")
    return failure


def _kind_of(failure):
    return re.sub(r"\d+", "", repr(failure))[:60]
