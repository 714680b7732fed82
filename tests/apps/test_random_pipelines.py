"""Random dependencies, holds, requeues, updates, reruns and takeovers, judged from the journal alone."""

import random
from collections import defaultdict

import pytest

from rmbus.cluster.app_facts import AppDecided, AppEnded, AppReopened, TaskEnded, TaskStarted
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.wait_facts import HoldSet
from rmbus.messages.fields import moment
from tests.support.farm import Farm

CONDITIONS = ["success", "success", "success", "end", "failure", "start", "same_task"]


class Witness:
    """It knows what was asked for, and what has ever happened to each job (`ID`) and task (`ID.TASK`)."""

    def __init__(self):
        self.asked, self.happened = {}, defaultdict(set)
        self.running, self.held, self.verdicts, self.ended = defaultdict(set), {}, {}, set()

    def see(self, fact):
        match fact:
            case TaskStarted():
                self._check_start(fact)
                self.running[fact.app].add(fact.index)
                for name in (fact.app, f"{fact.app}.{fact.index}"):
                    self.happened[name].add("start")
            case TaskEnded():
                task = fact.task.rpartition(".")[0]
                self.running[task.partition(".")[0]].remove(fact.result.index)
                if fact.fate != "requeued":
                    self.happened[task] |= {"end", "success" if fact.fate == "succeeded" else "failure"}
            case HoldSet():
                self.held[fact.id] = fact.by
            case AppDecided():
                self.verdicts[fact.id] = fact.verdict
            case AppEnded():
                self.ended.add(fact.id)
                is_success = self.verdicts[fact.id].status == "succeeded"
                self.happened[fact.id] |= {"end", "success" if is_success else "failure"}
                for task in (f"{fact.id}.{index}" for index in range(4)):
                    self.happened[task] |= set() if "success" in self.happened[task] else {"end", "failure"}
            case AppReopened():
                self.ended.remove(fact.id)

    def is_met(self, after, index):
        if after["until"] == "same_task":
            return "success" in self.happened[f"{after['id']}.{index}"] | self.happened[after["id"]]
        return after["until"] in self.happened[after["id"]]

    def _check_start(self, fact):
        asked = self.asked[fact.app]
        waits = asked["dependencies"]
        assert (any if waits.get("any_one") else all)(self.is_met(each, fact.index) for each in waits["after"])
        assert not self.held.get(fact.app)
        assert moment(fact.time).isoformat() >= asked.get("begin", "")
        if waits.get("one_at_a_time"):
            others = (app for app, each in self.asked.items() if each["dependencies"].get("one_at_a_time"))
            assert not any(self.running[app] for app in others if app != fact.app)


class WatchedFarm(Farm):
    def __init__(self):
        self.witness, self.unseen = Witness(), []
        super().__init__(cpu=3)

    def commit(self, **options):
        batch = super().commit(**options)
        self.unseen += batch.facts
        return batch

    def judge(self):
        for fact in self.unseen:
            self.witness.see(fact)
        self.unseen.clear()
        assert not self.manager.recorder.errors


def submit(farm, rng):
    recent = list(farm.witness.asked)[-5:]
    targets = rng.sample(recent, min(len(recent), rng.choice([0, 1, 1, 2, 3])))
    after = [{"id": each + rng.choice(["", "", "", ".0"]), "until": rng.choice(CONDITIONS)} for each in targets]
    waits = {"after": after} | {
        name: True for name in ("any_one", "one_at_a_time", "keep_waiting") if rng.random() < 0.15
    }
    shape = rng.choice([{}, {}, {"gang": True}, {"parallel": 1}, {"hold": True}, {"retries": 1}])
    begin = {"begin": moment(farm.now + 3).isoformat()} if rng.random() < 0.1 else {}
    fields = {"command": ["true"], "tasks": rng.randint(1, 4), "dependencies": waits, **shape, **begin}
    if (reply := farm.change("submit", **fields)).ok:
        farm.witness.asked[reply.id] = fields


def listed_waiters(cluster):
    waiters = cluster.apps.awaited.waiters.values()
    return {(each, app.id) for of_target in waiters for each, apps in of_target.items() for app in apps}


def act(farm, rng):
    app = rng.choice(list(farm.witness.asked)[-8:] or ["1"])
    target = app + rng.choice(["", "", f".{rng.randrange(2)}"])
    match rng.randrange(16):
        case 0 | 1 | 2 | 3:
            submit(farm, rng)
        case 4 | 5 | 6 | 7 | 8 if running := list(farm.running()):
            farm.end(*rng.choice(running).split(".", 1), rng.choice([0, 0, 0, 1]))
        case 9:
            farm.change(rng.choice(["hold", "release", "release"]), id=app)
        case 10:
            farm.change("requeue", id=target, hold=rng.random() < 0.2)
        case 11:
            farm.change("rerun", id=target)
        case 12 if farm.ask("query_app", id=app).ok and not farm.app(app).ended:
            change = rng.choice([{"parallel": 2}, {"resources": {"memory_mb": 2048}}, None])
            farm.change("amend", id=app, **change) if change else farm.change("cancel", id=target)
        case 13:
            snapshot, copy = list(farm.cluster.as_facts()), Cluster()
            for fact in snapshot:
                copy.apply(fact)
            assert list(copy.as_facts()) == snapshot
            assert listed_waiters(copy) == listed_waiters(farm.cluster)
            farm.take_over(from_snapshot=rng.random() < 0.7)
        case _:
            farm.finish_stopping()
            farm.live_through(1)


def is_hopeless(witness, app):
    """Whether what it waits for can't happen without a rerun."""
    waits = witness.asked[app]["dependencies"]
    lost = [
        ("success" in witness.happened[each["id"]] if each["until"] == "failure" else not witness.is_met(each, None))
        and (each["id"].partition(".")[0] in witness.ended or "." in each["id"] or each["until"] == "same_task")
        for each in waits["after"]
    ]
    return bool(lost) and (all if waits.get("any_one") else any)(lost)


@pytest.mark.parametrize("seed", range(40))
def test_a_random_day_of_pipelines(seed):
    rng, farm = random.Random(seed), WatchedFarm()
    witness = farm.witness
    for _ in range(120):
        act(farm, rng)
        farm.judge()

    for _ in range(len(witness.asked) + 5):
        for app in list(farm.cluster.apps.live()):
            farm.change("release", id=app.id)
        farm.live_through(1)
        farm.finish_stopping()
        while running := farm.running():
            farm.end(*next(iter(running)).split(".", 1))
        farm.judge()
        if left := sorted(witness.asked.keys() - witness.ended):
            oldest = next(app for app in left if farm.app(app).reason.code != "one_at_a_time")
            if farm.app(oldest).reason.code == "dependency_lost":
                assert is_hopeless(witness, oldest)
                farm.change("cancel", id=oldest)
    farm.judge()
    assert (farm.cluster.work, farm.cluster.allocations, max(farm.starts.values())) == ({}, {}, 1)
    for app, verdict in witness.verdicts.items():
        if verdict.reason and verdict.reason.code == "dependency_failed":
            assert is_hopeless(witness, app)
