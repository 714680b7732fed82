"""A good message of every kind, about what is in the cluster now."""

from rmbus.messages.fields import moment
from tests.fuzz import samples
from tests.fuzz.mutation import mutated_text
from tests.support.desk import QUEUE_OF

_SUBMIT_OPTIONS = {
    "umask": 0o077,
    "limits": {"nofile": 99},
    "output": "{name}/{id}.{task:03}",
    "error": "{node}.{attempt}",
    "attended": True,
    **{"warning": {"signal": "USR1", "before": 2, "target": "all"}, "stdin": True, "pty": {"rows": 24, "columns": 80}},
    **{"name": "x", "tasks": 3, "parallel": 2, "retries": 1, "time_limit": 5, "grace": 1, "lifetime": 8},
    **{"gang": True, "preemptable": True, "requeue": False, "whole_nodes": True, "priority": 1, "app_type": "x"},
    **{"labels": {"disk": "ssd"}, "racks": ["r1"], "nodes": ["n[1-2]"], "blacklist": ["n1"], "tags": ["t"]},
    **{"folder": "/tmp", "environment": {"A": "b"}, "host": "ci-1"},
    **{"node_count": 2, "ranks": 3, "resources_per_node": True, "ports": 2},
}
_STEP_OPTIONS = {"task": 1, "overlap": True, "whole": True, "keep_going": True, "round_robin": True}
_WORK_OPTIONS = {
    **{"gang": True, "service": "web", "labels": {"disk": "ssd"}, "racks": ["r1"], "nodes": ["n[1-2]"]},
    **{"blacklist": ["n1"], "items_left": 9, "threads": 2, "mean_item_seconds": 1.5, "mean_init_seconds": 2},
}


class Requests:
    """It has a method for each type of message, with that name. `sender` is who would send the last one."""

    def __init__(self, rng, farm):
        self._rng, self._farm, self._cluster = rng, farm, farm.cluster
        self._app = self._any(list(farm.cluster.apps.live()) or farm.cluster.apps.all.values(), None)
        self._id = self._app.id if self._app else "1"
        self._node = self._any(farm.nodes)
        self.sender = "head"

    def _any(self, choices, otherwise="none"):
        return self._rng.choice(list(choices) or [otherwise])

    def _some(self, options, most=3):
        return dict(self._rng.sample(list(options.items()), self._rng.randint(0, min(most, len(options)))))

    def _size(self):
        return {"memory_mb": self._any([256, 1024, 4096]), "cpu": self._any([0.5, 1])} | self._some({"gpu": 1})

    def _class(self):
        return self._any(self._cluster.config.classes)

    def _work(self, work_id):
        held = getattr(self._cluster.work.get(("main", work_id)), "allocations", ())
        states = ["starting", "initializing", "running", "running", "ended"]
        return {
            **{"id": work_id, "user": self._any(["alice", "bob"]), "resources": self._size(), "processes": 3},
            "allocations": [{"id": each, "state": self._any(states), "investment": 5} for each in list(held)[:5]],
            **self._some({"class": self._class(), "kind": self._any(["service", "reservation"])}),
            **self._some(_WORK_OPTIONS, 4),
        }

    def node_metrics(self):
        node = self._farm.nodes[self._node]
        causes = ["exited", "stopped", "memory", "time_limit", "unstartable", None]
        ending = {"exit_code": self._any([0, 1]), "message": "m", "ended": self._farm.now, "peak_memory_mb": 9}
        tasks = [{"id": task, "cause": self._any(causes), **self._some(ending, 4)} for task in node.running()[:5]]
        runner = {"run": node.run, "seq": node.seq + 1, "limits": "cgroup", "obeyed": [*node.obeyed], "tasks": tasks}
        runner["features"] = list(node.features)
        options = {"used": {"cpu": 1}, "labels": {"disk": "ssd"}, "rack": "r1", "healthy": False, "health_note": "x"}
        options |= {"stopping": True, "agent": {"home": "h:/state", "key": self._any(["a", "b"])}}
        options |= {"address": "10.0.0.1", "ports": [3000, 3002], "busy_ports": [3001]}
        node.seq += 1
        return {"node": node.name, "capacity": dict(node.metrics.capacity), "runner": runner, **self._some(options)}

    def log_chunk(self):
        return {
            "node": self._node,
            "ticket": f"logs-{self._farm.term}-0",
            "offset": 0,
            "data": "aGk=",
            "complete": True,
        }

    def orchestrator_state(self):
        last = self._cluster.orchestrators.get("main")
        return {
            **{"orchestrator": "main", "seq": last.seq + 1 if last else 1, "run": last.run if last else 0},
            "work": [self._work(each) for each in self._rng.sample("abcd", 2)],
            **self._some({"full": False, "finished": ["a"]}),
        }

    def vary_off(self):
        return {"nodes": [self._node], **self._some({"reason": "disk", "deadline": "2s"})}

    def remove_nodes(self):
        stopped = {"node": "gone", "capacity": {"memory_mb": 1024}, "stopping": True}
        self._farm.ask("node_metrics", **stopped)
        return {"nodes": self._any([["gone"], ["gone", "n[1-3]"]])}

    def _soon(self):
        return moment(self._farm.now + self._any([0, 2, 5, 60])).isoformat()

    def add_window(self):
        options = {"start": self._soon(), "reason": "disks"}
        return {"nodes": [self._any([self._node, "n[1-2]"])], "duration": self._any([1, 4]), **self._some(options)}

    def cancel_window(self):
        if not self._cluster.windows():
            self._farm.ask("add_window", **self.add_window())
        return {"id": self._any(each.id for each in self._cluster.windows())}

    def query_config(self):
        return {}

    def query_windows(self):
        return {}

    def query_attempts(self):
        return {"id": self._id, **self._some({"start": 1, "task": 0})}

    def query_room(self):
        return {"id": self._id}

    def vary_on(self):
        return {"nodes": ["n[1-3]"]}

    def reconfigure(self):
        choices = [samples.CONFIG, "[timing]\ninit_stability = 0", mutated_text(self._rng, samples.CONFIG)]
        return {"config": self._any(choices), "dry_run": self._rng.random() < 0.2}

    def drop_orchestrator(self):
        return {"name": "main"}

    def switch_head(self):
        return {"to": "h2"}

    def reset_usage(self):
        return {"user": self._any(["alice", "bob"])}

    def query_timeline(self):
        return self._some({"limit": 1})

    def query_load(self):
        return {}

    def query_occupancy(self):
        options = {"nodes": ["n[1-2]"], "pool": "fast", "status": "online", "user": "bob", "after": "n1", "limit": 1}
        return self._some(options)

    def explain(self):
        return self._any([{"id": self._id}, {"id": "a", "owner": "main"}, {"work": self._work("new")}])

    def submit(self):
        self.sender = self._any(["alice", "bob"])
        options = {"keep_allocations": True, "failures_count_for": 5, "label": "disk=ssd"}
        shapes = [
            {"command": ["true"]},
            {"command": ["true"], "kind": "service"},
            {"command": ["true"], "indexes": "1-9:2,4,20", "numbered": True, "notes": {"account": "lab"}},
            {"command": ["job", "{}"], "script": "#!/bin/sh\n", "items": ["a", "b c"]},
            {"kind": "reservation"},
            {"kind": "reservation", "start": self._soon()},
            {"command": ["true"], "reservation": self._id},
            {"command": ["true"], "node_count": self._any([None, 1, 2]), "ranks": self._any([None, 2, 3])},
            {"command": ["true"], "step": {"job": self._id, **self._some(_STEP_OPTIONS)}},
            {"command": ["true"], "master": self._some(options, 2)},
            {"master": {"unmanaged": True, **self._some(options, 2)}},
        ]
        shapes.append({"command": ["true"], "tasks": 2, **self._waits(), **self._some({"hold": True})})
        more = self._some(_SUBMIT_OPTIONS | {"class": self._class(), "id": self._id})
        return {"resources": self._size(), **self._any(shapes), **more}

    def task_call(self):
        task = self._any(self._cluster.apps.tasks.values(), None)
        if task:
            self._app, self._id = task.app, self._any([task.app.id, self._id])
        kind = self._any(sorted(QUEUE_OF.keys() - {"task_call", "query_heads", "query_state"}) + ["submit"] * 20)
        request = {"type": kind, **getattr(self, kind)()}
        self.sender = "head"
        return {"task": task.id if task else "none", "request": request}

    def new_app(self):
        return {}

    def cancel(self):
        return self._any(
            [{"id": self._id}, {"id": self._id}, {"id": f"{self._id}.1"}, {"id": self._id, "tasks": "0-4:2"}]
        )

    def rerun(self):
        app = self._any([app.id for app in self._cluster.apps.all.values() if app.failed], self._id)
        return {"id": app, **self._some({"tasks": "0-9", "resources": self._size(), "time_limit": 60})}

    def move(self):
        return {"id": self._id, "class": self._class()}

    def scale(self):
        return {"id": self._id, "instances": self._rng.randint(0, 3)}

    def amend(self):
        expires = self._any(["2030-01-01T00:00:00Z", "9999-12-31T23:59:59-01:00"])
        options = {"priority": 2, "expires": expires, "name": "y", "resources": self._size(), "time_limit": 9}
        options |= {"notes": {"account": self._any(["", "lab"])}, "requeue": self._any([True, False])}
        return {"id": self._id, **self._some(options | {"parallel": 1, "blacklist": ["n1"]} | self._waits())}

    def _waits(self):
        conditions = ["success", "end", "failure", "start", "same_task"]
        targets = [self._any(self._cluster.apps.all, "1") + self._any(["", "", ".0"]) for _ in range(2)]
        after = [{"id": each, "until": self._any(conditions)} for each in targets[: self._rng.randint(1, 2)]]
        switches = self._some({"any_one": True, "one_at_a_time": True, "keep_waiting": True})
        return {"dependencies": {"after": after, **switches}, **self._some({"begin": self._soon()})}

    def hold(self):
        return {"id": self._id}

    def release(self):
        return {"id": self._id}

    def requeue(self):
        return {"id": self._id + self._any(["", ".0"]), **self._some({"hold": True})}

    def _selection(self):
        options = {"ids": [self._id], "users": ["bob"], "names": ["x"], "classes": [self._class()], "kind": "job"}
        return options | {"nodes": ["n[1-2]"], "statuses": ["running"], "after": self._id}

    def cancel_selected(self):
        return {"names": ["true"], **self._some(self._selection() | {"dry_run": True})}

    def query_app(self):
        return {"id": self._id, "tasks": True, "wait": 1, "version": ""}

    def query_apps(self):
        return self._some(self._selection() | {"user": "bob", "limit": 1})

    def read_script(self):
        return {"id": self._id}

    def read_logs(self):
        return {"id": self._id, "task": 0, **self._some({"attempt": 1, "stream": "stderr", "offset": 1, "wait": 1})}

    def open_channel(self):
        return {"id": self._id, **self._some({"interactive": True})}

    def signal(self):
        return {"id": self._id, "signal": "USR1", **self._some({"target": self._any(["all", "steps"]), "task": 0})}

    def query_history(self):
        options = {"level": "attempt", "ids": [self._id], "users": ["bob"], "classes": [self._class()], "names": ["x"]}
        options |= {"tags": ["t"], "nodes": [self._node], "statuses": ["failed"], "after": "9-1-1", "limit": 1}
        return self._some(options | {"since": "2020-01-01T00:00:00Z", "until": "9999-12-31T23:59:59-01:00"})

    def query_usage(self):
        options = {"by": ["tag", "day"], "users": ["bob"], "classes": [self._class()], "tag": "t"}
        return self._some(options | {"first_day": "0001-01-01", "last_day": "9999-12-31"})

    def query_rules(self):
        return {"host": "ci-1", "user": "alice"}

    def query_yarn_apps(self):
        options = {
            **{"states": ["RUNNING"], "final_status": "UNDEFINED", "user": "bob", "queue": self._class(), "name": "x"},
            **{"types": ["x"], "tags": ["t"], "started": [0, 2**62], "finished": [0, 9], "after": [2**62, self._id]},
        }
        return self._some(options | {"limit": 2})

    def query_yarn_app(self):
        container = self._id.replace("application", "container") + "_01_000001"
        return {"id": self._id, **self._some({"attempt": 1, "container": container})}

    def query_yarn_statistics(self):
        return self._some({"states": ["RUNNING"], "app_type": "x"})

    def query_yarn_nodes(self):
        return self._some({"states": ["RUNNING"], "id": self._node, "after": [0, self._node]})

    def query_yarn_metrics(self):
        return {}

    def query_yarn_queues(self):
        return {}

    def query_yarn_class(self):
        return {"queue": "root." + self._class()}

    def _call(self):
        app = self._any(self._cluster.apps.with_masters, None)
        self._master = app.master if app else None
        self._allocation = self._any(app.master.containers if app else ())
        if app is None:
            return {"token": "1.1.1.ab"}
        self.sender = app.spec.work.user
        return {"app": app.id, **self._some({"attempt": app.master.attempt})}

    def register(self):
        return self._call() | self._some({"nonce": "n", "host": "h", "port": 80, "tracking_url": "http://h"})

    def allocate(self):
        ask = {"count": 2, "resources": self._size(), "priority": self._any([0, 1]), "request_id": self._any([-1, 1])}
        near = ask | {"location": self._any([self._node, "/r1", "/default-rack"])}
        asks = [ask | self._some({"relax_locality": False, "label": "disk=ssd"}, 1), near]
        call = self._call()
        options = {
            **{"progress": 0.5, "wait": 1, "blacklist_add": [self._node], "blacklist_remove": [self._node]},
            "releases": [self._allocation],
            "resizes": [{"id": self._allocation, "version": 0, "resources": self._size()}],
        }
        response_id = self._master.response_id if self._master else 0
        return call | {"response_id": response_id, "asks": asks[: self._rng.randint(0, 2)]} | self._some(options)

    def launch(self):
        return self._call() | {"allocation": self._allocation, "command": ["true"], "environment": {"A": "c"}}

    def stop(self):
        return self._call() | {"allocation": self._allocation}

    def finish(self):
        return self._call() | self._some({"status": "failed", "diagnostics": "x", "tracking_url": "http://h"})
