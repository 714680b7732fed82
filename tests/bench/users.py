"""What one free slot costs the scheduler, when many users each have submitted jobs of ten sizes waiting."""

import gc
import statistics
import time

from tests.support.farm import Farm

USERS = (100, 1000)
ROUNDS = 200
TARGET_MS, TARGET_RATIO = 5, 2


def full_cluster(users):
    """Two nodes of 32 cores, and a backlog of arrays."""
    farm = Farm(nodes=2, cpu=32, memory_mb=262_144)
    for user in range(users):
        for size in range(1, 11):
            resources = {"memory_mb": 256 * size, "cpu": 1}
            farm.submit(f"user{user}", tasks=100, resources=resources, time_limit=600 * size)
    return farm


def end_one_task(farm):
    app, index, attempt = next(iter(farm.running())).split(".")
    farm.end(app, f"{index}.{attempt}")


def planning_ms(users):
    farm, spent = full_cluster(users), []
    scheduler, plan = farm.manager.scheduler, farm.manager.scheduler.plan

    def timed(now):
        started = time.thread_time()
        changed = plan(now)
        spent[-1] += time.thread_time() - started
        return changed

    scheduler.plan = timed
    for _ in range(ROUNDS):
        spent.append(0)
        farm.now += 1
        end_one_task(farm)
    assert len(farm.running()) == 64, "a slot stayed free"
    return statistics.mean(spent) * 1000, max(spent) * 1000


def main():
    gc.set_threshold(50_000, 20, 100)  # As the `rmbus` command does.
    figures = [planning_ms(users) for users in USERS]
    for users, (mean, most) in zip(USERS, figures, strict=True):
        print(f"{users:>5,} users: {mean:.2f} ms of planning for a free slot, and {most:.2f} ms at most")
    mean, ratio = figures[-1][0], figures[-1][0] / figures[0][0]
    verdict = "met" if mean <= TARGET_MS and ratio <= TARGET_RATIO else "MISSED"
    print(f"{ratio:.2f} times as much; the targets of {TARGET_MS} ms and {TARGET_RATIO} times are {verdict}")
