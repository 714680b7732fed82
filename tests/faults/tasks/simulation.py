"""One seed of submitted work: a plan of submissions and faults, then calm, in which every job must end."""

from collections import Counter
from collections.abc import Callable
from random import Random
from typing import NamedTuple

from rmbus.messages.apps import Cancel, QueryApp, QueryAttempts
from rmbus.messages.requests import VaryOn
from tests.faults.judge import Violation, require
from tests.faults.simulation import SeedFailed
from tests.faults.tasks import events
from tests.faults.tasks.world import TaskWorld
from tests.faults.world import STEP

FAULTY_SECONDS = 30
RECOVERY_SECONDS = 1500  # Long enough for a node that failed every task to be trusted again.


class Event(NamedTuple):
    second: float
    act: Callable
    seed: float


def plan_of(seed):
    random = Random(f"plan {seed}")
    # A few kinds at a time reach corners that all of them together would drown.
    kinds = random.sample(events.FAULTS, random.choice((2, 3, 5, 8, len(events.FAULTS))))
    acts = random.choices(events.SUBMISSIONS, k=random.randint(2, 8)) + random.choices(kinds, k=random.randint(3, 25))
    steps = round(FAULTY_SECONDS / STEP)
    plan = [Event(random.randrange(steps) * STEP, act, random.random()) for act in acts]
    return sorted(plan, key=lambda event: event.second)


def simulate(seed):
    """Returns counts of what happened."""
    world, plan = TaskWorld(seed), plan_of(seed)
    if failure := failure_of(world, plan):
        cause = failure if isinstance(failure, Violation) else repr(failure)
        raise SeedFailed(f"seed {seed}: {cause}\nreplay it with: python -m tests.faults --shrink {seed}") from failure
    attempts = world.checker.attempts.values()
    counts = Counter(events=len(plan), attempts=len(attempts), executions=len(world.executions))
    counts.update(f"apps {app.verdict.status}" for app in world.checker.apps.values())
    return counts + Counter(f"attempts requeued as {each.cause}" for each in attempts if each.fate == "requeued")


def failure_of(world, plan):
    try:
        _suffer(world, plan)
        _recover(world)
        world.checker.check_executions(world.executions)
        _check_replies(world)
    except Exception as error:
        return error
    return None


def _suffer(world, plan):
    world.run_until(lambda: world.facts and not world.network.queue, 10)
    world.run(2)
    second = 0
    for event in plan:
        world.run(event.second - second)
        second = event.second
        event.act(world, Random(event.seed))
    world.run(FAULTY_SECONDS - second)


def _recover(world):
    """Nodes come back when their faults wear off. Nobody mends one that fails every task, or stops a second agent."""
    network, checker = world.network, world.checker
    network.loss = network.repetition = network.delay = 0
    _ask(world, VaryOn(world.names))
    for app in checker.unfinished:
        if app.spec.work.kind == "service":
            network.request(Cancel(app.id))
    if not world.run_until(lambda: not checker.unfinished, RECOVERY_SECONDS):
        app = _ask(world, QueryApp(checker.unfinished[-1].id)).app
        raise Violation(f"work never ended: {app.reason}, {app.id}, {app.counts}")
    world.run_until(lambda: not any(machine.processes for machine in world.machines), 60)
    require(sorted(world.submitted) == sorted(checker.apps), "the apps are not those that were acknowledged")


def _check_replies(world):
    for app_id in world.submitted:
        listed = _ask(world, QueryAttempts(app_id))
        world.checker.check_replies(_ask(world, QueryApp(app_id)).app, listed.attempts)


def _ask(world, request):
    replies = []
    world.network.request(request, on_reply=replies.append)
    require(world.run_until(lambda: replies, 60), f"{request} was never answered")
    return replies[0]
