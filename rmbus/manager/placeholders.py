"""The values of the placeholders in a task's variables, files and notices."""

import math
from collections.abc import Sequence

from rmbus.cluster.app_facts import Share
from rmbus.cluster.apps import App, Task
from rmbus.cluster.cluster import Cluster
from rmbus.config.ranges import compress, with_repeats
from rmbus.manager.apps.ports import address_of
from rmbus.manager.apps.shapes import ranks_on_nodes
from rmbus.manager.apps.steps import room_of
from rmbus.messages.patterns import Values

_OnNodes = dict[str, tuple[int, Sequence[int], Share]]  # By node: its number, its ranks and its share.


class Placeholders:
    """Lives for one batch of orders, as what a gang's ranks have in common takes long to work out."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._of_gangs: dict[App, tuple[Values, _OnNodes]] = {}

    def of(self, task: Task) -> Values:
        """In a step, those that don't describe ranks or nodes are its job's."""
        app, start, step = task.app, task.start, task.app.spec.step
        job = self._cluster.apps.job_of(app)
        index, attempt = (step.task, step.attempt) if step else (start.index, start.turn.attempt)
        values: Values = {
            "id": job.number,
            "number": job.number_of(index) or job.number,
            "task": index,
            "attempt": attempt,
            "name": job.spec.name,
            "user": job.spec.work.user,
            "class": job.spec.work.class_name,
            "node": start.node,
        }
        if step:
            values["step"] = step.number
        host = self._cluster.apps.tasks.get(step.host) if step else task
        if host and host.start.turn.restarts:
            values["restarts"] = host.start.turn.restarts
        return values | self._of_ranks(task)

    def _of_ranks(self, task: Task) -> Values:
        app, start = task.app, task.start
        if app.shares:
            if app not in self._of_gangs:
                self._of_gangs[app] = self._of_shares(app, app.shares)
            common, on_nodes = self._of_gangs[app]
        else:
            own = Share(start.node, app.spec.work.ask.ranks or 1, start.size, start.devices, ())
            common, on_nodes = self._of_shares(app, [own])
        node_rank, ranks, share = on_nodes[start.node]
        is_rank = app.shares and not app.keeps_places
        here = ranks if is_rank else range(1)
        rank = start.index if is_rank else 0
        values: Values = common | {"rank": rank, "local_rank": here.index(rank), "ranks_here": ",".join(map(str, here))}
        is_pooled = app.spec.step and app.spec.step.shared is not None  # Each rank then has the size of them all.
        values |= {"node_rank": node_rank, "cpus": math.ceil((start if is_pooled else share).size.millicpu / 1000)}
        if gpus := (share.devices or {}).get("gpu"):
            values |= {"gpus": len(gpus), "gpu_ids": ",".join(map(str, gpus))}
        return values

    def _of_shares(self, app: App, shares: Sequence[Share]) -> tuple[Values, _OnNodes]:
        """What all ranks have in common, and what those on each node have."""
        ranks = ranks_on_nodes(shares, app.spec.step)
        on_nodes = {share.node: (number, ranks[number], share) for number, share in enumerate(shares)}
        step, first = app.spec.step, self._cluster.nodes.get(shares[0].node)
        room = room_of(self._cluster, self._cluster.apps.job_of(app), step.host) if step else shares
        common: Values = {
            "ranks": sum(each.ranks for each in shares),
            "main_address": address_of(first) if first else shares[0].node,
            "node_count": len(shares),
            "nodes": compress(each.node for each in shares),
            "ranks_on_nodes": with_repeats(each.ranks for each in shares),
            "job_node_count": len(room),
            "job_nodes": compress(each.node for each in room),
            "job_cpus_on_nodes": with_repeats(map(_cpus_of, room)),
        }
        return common, on_nodes


def _cpus_of(share: Share) -> int:
    return math.ceil(share.size.millicpu / 1000)
