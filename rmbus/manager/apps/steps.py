"""Steps: gangs that run in the room of a job's task, or of a reservation, and end with it.

A step is an app, so it has output, signals and an exit code as any work has. It is a guest of its job, as work inside
a reservation is, and the scheduler knows nothing of it.
"""

from collections.abc import Iterator
from itertools import chain, islice

from msgspec.structs import replace

from rmbus.cluster.app_facts import Share
from rmbus.cluster.app_specs import StepSpec
from rmbus.cluster.apps import App, Task, task_id
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import Ask, Constraints, WorkSpec
from rmbus.cluster.resources import NOTHING, Resources
from rmbus.config.ranges import expand, some_of
from rmbus.manager.apps.lookup import find_task, require_live
from rmbus.manager.apps.places import Place, left_of, nth_devices, place_of, places_inside
from rmbus.manager.apps.shapes import allocations_of, joined, part_of, ranks_on_nodes, shares_of
from rmbus.manager.node_lists import check_node_list
from rmbus.messages.apps import Submit
from rmbus.messages.orders import MAX_TASKS_ON_NODE
from rmbus.messages.ranks import MAX_RANKS_ON_NODE, NodeRoom
from rmbus.messages.replies import Refused

MAX_LIVE_STEPS = 1000  # Of one task, or of one reservation.


def describe_step(
    cluster: Cluster, request: Submit, user: str, features: tuple[str, ...]
) -> tuple[App, WorkSpec, StepSpec]:
    """Its job, its work and its place in the job. Raises Refused unless it could start once other steps had ended."""
    options = request.step
    assert options
    job, task = find_task(cluster, options.job)
    step = _next_step(cluster, require_live(job), options.task if task is None else task, user)
    shared = None if options.shared is None else Resources.of(options.shared)
    step = replace(step, overlap=options.overlap, whole=options.whole, keep_going=options.keep_going, shared=shared)
    step = replace(step, round_robin=options.round_robin)
    room = room_of(cluster, job, step.host)
    if not room:
        raise Refused("conflict", f"{job.id} does not have all of its room now")
    shares = _narrowed(room, constraints := _constraints_of(request, room))
    for share in shares:
        runner = cluster.nodes[share.node].spec.runner
        if lacking := set(features).difference(runner.features if runner else ()):
            raise Refused("conflict", f"{share.node} needs an upgrade, as it lacks {', '.join(sorted(lacking))}")
    size = Resources.of(part_of(room[0]).amounts() | request.resources) if request.resources else NOTHING
    if request.resources and (size == NOTHING or not (step.whole or (size + (shared or NOTHING)).memory_mb)):
        raise Refused("invalid", "`resources.memory_mb` is 0, and no task can run without memory")
    ranks = request.ranks or request.node_count or sum(share.ranks for share in shares)
    ask = Ask(size, ranks, True, constraints, nodes=request.node_count or 0)
    if not _counts_on_nodes(ask, [len(list(_places(share, [], step, size, ranks))) for share in shares]):
        wanted = f"{ranks} ranks" + (f" of {size}" if size != NOTHING else "")
        wanted += f" on {ask.nodes} nodes" if ask.nodes else ""
        wanted += f", with {shared} shared on each," if shared not in (None, NOTHING) else ""
        has = some_of([f"{share.ranks} on {share.node}" for share in shares], 3)
        message = f"{wanted} don't fit in {job.id}, which has ranks of {part_of(room[0])}: {has}"
        raise Refused("invalid", message, about="resources")
    return job, replace(job.spec.work, ask=ask, kind="job"), step


def host_task(cluster: Cluster, step: StepSpec) -> Task | None:
    """None if it has ended, or the step is in a reservation."""
    return cluster.apps.tasks.get(step.host)


def room_for_steps(cluster: Cluster, job: App, index: int | None) -> list[NodeRoom]:
    task = job.running.get(index or 0)
    if job.verdict or (task and task.stopping):
        return []
    shares = room_of(cluster, job, task.id if task else job.id)
    return [NodeRoom(each.node, each.ranks, each.size.amounts()) for each in shares]


def room_of(cluster: Cluster, job: App, host: str) -> list[Share]:
    """All that a step's host has, first node first. It is empty while a reservation lacks a place."""
    ask = job.spec.work.ask
    if job.kind == "reservation":
        places = [place_of(cluster.allocations[each]) for each in job.idle]
        return shares_of(ask, places) if len(places) >= allocations_of(ask) else []
    if (task := cluster.apps.tasks.get(host)) is None:
        return []
    if job.keeps_places:
        return list(job.shares)
    start = task.start
    return [Share(start.node, ask.ranks or 1, start.size, start.devices, (start.allocation,))]


def place_step(cluster: Cluster, app: App) -> tuple[list[Share], list[Place]]:
    """What it would have on each node, and a place for each rank. Both are empty if it has to wait."""
    step, ask = app.spec.step, app.spec.work.ask
    assert step and app.spec.reservation
    room = _narrowed(room_of(cluster, cluster.apps.all[app.spec.reservation], step.host), ask.constraints)
    free = [_free_places(cluster, share, step, ask) for share in room]
    shares, places = [], []
    for share, own, count in zip(room, free, _counts_on_nodes(ask, [len(each) for each in free]), strict=False):
        if count:
            own = _pooled(share, step, own[:count])
            shares.append(replace(share, ranks=count, devices=joined(place.devices for place in own)))
            places += own
    ranks = chain.from_iterable(ranks_on_nodes(shares, step))
    by_rank = dict(zip(ranks, places, strict=True))
    return shares, [by_rank[rank] for rank in range(len(places))]


def _pooled(share: Share, step: StepSpec, own: list[Place]) -> list[Place]:
    """The places of the ranks on one node, with what each may use."""
    if step.shared is None:
        return [own[0]._replace(size=share.size, devices=share.devices)] * len(own) if step.whole else own
    size = share.size if step.whole else step.shared + own[0].size * len(own)
    return [place._replace(size=size) for place in own]


def _next_step(cluster: Cluster, job: App, index: int, user: str) -> StepSpec:
    if job.spec.work.user != user:
        raise Refused("not_authorized", f"{job.id} belongs to {job.spec.work.user}")
    if job.kind in ("service", "master") or job.spec.step:
        what = "a step" if job.spec.step else "a service" if job.kind == "service" else "an application master"
        raise Refused("conflict", f"{job.id} is {what}, and only a job or a reservation can have steps")
    task = job.running.get(index)
    if job.verdict or (job.kind != "reservation" and (task is None or task.stopping)):
        which = f"task {index} of {job.id}" if job.size > 1 or index else job.id
        raise Refused("conflict", f"{which} is not running, or is being stopped")
    index, attempt = (index, task.start.turn.attempt) if task else (0, 1)
    host = task_id(job.id, index, attempt) if task else job.id
    if len(cluster.apps.steps_of.get(host, ())) >= MAX_LIVE_STEPS:
        raise Refused("too_large", f"{job.id} has {MAX_LIVE_STEPS} steps that run or wait, which is the most")
    return StepSpec(host, index, attempt, job.steps.get(index, 0))


def _constraints_of(request: Submit, room: list[Share]) -> Constraints | None:
    for field, ranges in (("nodes", request.nodes), ("blacklist", request.blacklist)):
        if ranges:
            check_node_list(field, ranges)
    own = [share.node for share in room]
    if foreign := sorted(set(expand(request.nodes)).difference(own)):
        raise Refused("invalid", f"the job has no room on {some_of(foreign, 3)}; its nodes are {some_of(own, 3)}")
    if set(expand(request.blacklist)).issuperset(expand(request.nodes) if request.nodes else own):
        raise Refused("invalid", "every node that the step could use is excluded")
    is_narrowed = request.nodes or request.blacklist
    return Constraints(nodes=tuple(request.nodes), blacklist=tuple(request.blacklist)) if is_narrowed else None


def _narrowed(room: list[Share], constraints: Constraints | None) -> list[Share]:
    if constraints is None:
        return room
    named, barred = set(expand(constraints.nodes)), set(expand(constraints.blacklist))
    return [share for share in room if (share.node in named or not named) and share.node not in barred]


def _free_places(cluster: Cluster, share: Share, step: StepSpec, ask: Ask) -> list[Place]:
    """The script takes no place, nor does a step that overlaps. A heartbeat must still hold all their tasks."""
    node, apps = cluster.nodes.get(share.node), cluster.apps
    held = [cluster.allocations.get(each) for each in share.allocations]
    if not node or node.lost or node.spec.stopped or not all(each and not each.eviction for each in held):
        return []
    inside = [task for each in share.allocations for task in apps.in_allocation.get(each, {}).values()]
    # In a reservation, work that is no step takes room too.
    peers = [task for task in inside if _host_of(task) == step.host]
    tenants = [] if step.overlap else [task for task in peers if not (task.app.spec.step or step).overlap]
    if step.whole and tenants:
        return []
    most = min(ask.processes, MAX_RANKS_ON_NODE - len(peers), MAX_TASKS_ON_NODE - len(apps.on_node.get(node.name, ())))
    return list(_places(share, tenants, step, ask.size, max(most, 0)))


def _host_of(task: Task) -> str | None:
    return task.app.spec.step.host if task.app.spec.step else task.app.spec.reservation


def _places(share: Share, tenants: list[Task], step: StepSpec, asked: Resources, most: int) -> Iterator[Place]:
    """A rank that asks for no size has one of the job's own ranks."""
    left = left_of(Place(share.allocations[0], share.node, share.size, share.devices), tenants)
    shared, free = step.shared or NOTHING, left.devices or {}
    if not left.size.floored().holds(shared):
        return
    shared_devices, counts = nth_devices(free, shared, 0), shared.counts()
    left = left._replace(size=left.size - shared, devices={name: free[name][counts.get(name, 0) :] for name in free})
    if asked == NOTHING:
        asked, most = part_of(share), min(most, share.ranks)
    places = islice(places_inside(left, [], asked), min(most, MAX_RANKS_ON_NODE))
    for number, place in enumerate(places, len(tenants)):
        allocation = share.allocations[number % len(share.allocations)]
        yield place._replace(allocation=allocation, devices=joined([shared_devices, place.devices]))


def _counts_on_nodes(ask: Ask, free: list[int]) -> list[int]:
    """How many ranks go to each node, given its free places. Empty if they don't fit."""
    counts, left = [0] * len(free), ask.processes
    if not ask.nodes:  # They fill one node after another.
        for node, places in enumerate(free):
            counts[node] = min(places, left)
            left -= counts[node]
        return [] if left else counts
    usable = [node for node, places in enumerate(free) if places]
    chosen = usable[: ask.nodes]
    if sum(free[node] for node in chosen) < left:
        chosen = sorted(sorted(usable, key=lambda node: -free[node])[: ask.nodes])
    if len(chosen) < ask.nodes or sum(free[node] for node in chosen) < left:
        return []
    while left:  # They are dealt out in rounds.
        chosen = [node for node in chosen if counts[node] < free[node]][:left]
        for node in chosen:
            counts[node] += 1
        left -= len(chosen)
    return counts
