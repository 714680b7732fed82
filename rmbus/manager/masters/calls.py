"""Takes a master's calls."""

import math
from collections.abc import Callable
from itertools import takewhile

import msgspec
from msgspec.structs import replace

from rmbus.cluster.app_facts import AppDecided, TaskStarted, Turn, Verdict
from rmbus.cluster.apps import App
from rmbus.cluster.footprints import bytes_of_program
from rmbus.cluster.masters import AsksSet, Blacklisted, MasterState, Registered, Replied, Unregistered
from rmbus.manager.apps.bounds import check_bytes
from rmbus.manager.apps.lookup import find_app
from rmbus.manager.apps.submission import largest_offer
from rmbus.manager.masters import asks, news
from rmbus.manager.masters.attempts import Attempts, give_up
from rmbus.manager.masters.tokens import read_token, token_for
from rmbus.manager.recorder import Recorder
from rmbus.manager.waiting import Ticket, Waiting
from rmbus.messages import masters as protocol
from rmbus.messages.codec import decode_reply
from rmbus.messages.events import Reason
from rmbus.messages.masters import RESPONSE_IDS, Allocate, AllocateReply
from rmbus.messages.replies import Refused, Reply
from rmbus.scheduler import Scheduler


class Calls:
    def __init__(
        self, recorder: Recorder, scheduler: Callable[[], Scheduler], attempts: Attempts, waiting: Waiting
    ) -> None:
        self._recorder = recorder
        self._cluster = recorder.cluster
        self._scheduler = scheduler
        self._attempts = attempts
        self._waiting = waiting

    def caller(self, call: protocol.MasterCall, sender: str | None, now: float) -> App:
        """The app whose current attempt is calling."""
        if call.token is not None:
            app_id, attempt, _ = read_token(self._cluster, call.token, now)
            app = find_app(self._cluster, app_id)
            if call.app is not None and find_app(self._cluster, call.app) is not app:
                raise Refused("not_authorized", f"the token is not that of {call.app}")
        elif call.app is None or sender is None:
            raise Refused("not_authorized", "give the attempt's `token`, or give `app` and send as its owner")
        elif (app := find_app(self._cluster, call.app)).spec.work.user != sender:
            raise Refused("not_authorized", f"{app.id} belongs to {app.spec.work.user}")
        if app.master is None:
            raise Refused("conflict", f"{app.id} was not submitted as an application master")
        for named in (attempt if call.token else None, call.attempt):
            if named not in (None, app.master.attempt):
                raise Refused(
                    "not_found", f"attempt {named} of {app.id} is not the current one, which is {app.master.attempt}"
                )
        return app

    def take(self, app: App, call: protocol.MasterCall, ticket: Ticket, now: float) -> Reply | None:
        master = app.master
        assert master
        if master.finished and isinstance(call, protocol.Finish):
            return Reply(ok=True, message=f"{app.id} has finished")
        if app.verdict and not (master.finished and isinstance(call, Allocate) and app.ended is None):
            raise Refused("not_found", f"{app.id} has ended ({app.verdict.status})")
        if master.registered == isinstance(call, protocol.Register):
            raise Refused(
                "conflict", f"attempt {master.attempt} is {'already' if master.registered else 'not'} registered"
            )
        if not master.finished:
            self._attempts.hear(app, now)
        self._recorder.touch_app(app)
        match call:
            case Allocate():
                return self._allocate(app, master, call, ticket, now)
            case protocol.Register():
                return self._register(app, master, call, now)
            case protocol.LaunchIn():
                return self._launch(app, master, call, now)
            case protocol.Stop():
                asks.check_releases(self._cluster, master, [call.allocation])
                give_up(self._recorder, [call.allocation], "stopped_by_master", now)
                return Reply(ok=True, message=f"stopping {call.allocation}")
            case protocol.Finish():
                reason = Reason("finished", call.diagnostics or f"Its master finished with the status {call.status}.")
                self._recorder.record(Unregistered(app.id, call.tracking_url))
                self._recorder.record(AppDecided(app.id, Verdict(call.status, reason)))
                return Reply(ok=True, message=f"{app.id} has finished")
        raise TypeError(f"no handler for {type(call)}")

    def _register(self, app: App, master: MasterState, call: protocol.Register, now: float) -> Reply:
        if not app.is_unmanaged and 0 not in app.running:
            raise Refused(
                "conflict",
                f"attempt {master.attempt} has not started; only an unmanaged master is started by its owner",
            )
        cluster = self._cluster
        address = f"{call.host}:{call.port}" if call.host and call.port > 0 else call.host
        self._recorder.record(Registered(app.id, call.tracking_url, address))
        self._recorder.readings.nodes_told[app.id] = self._recorder.feed.node_changes
        rules = cluster.config.classes.get(app.spec.work.class_name)
        return protocol.RegisterReply(
            ok=True,
            message=f"registered attempt {master.attempt} of {app.id}",
            app=app.id,
            attempt=master.attempt,
            class_name=app.spec.work.class_name,
            maximum=largest_offer(cluster),
            quantum_mb=int(cluster.config.pools[rules.pool].quantum_mb if rules else cluster.config.scheduler.quantum),
            allocations=[
                news.allocated(cluster, master, each) for each in master.containers if master.keeps_allocations
            ],
            token=token_for(cluster, app.id, master.attempt, now),
        )

    def _launch(self, app: App, master: MasterState, call: protocol.LaunchIn, now: float) -> Reply:
        asks.check_releases(self._cluster, master, [call.allocation])
        container = master.containers.get(call.allocation)
        if container is None or call.allocation in master.undelivered:
            raise Refused("not_found", f"there is no allocation {call.allocation}; it may have completed")
        own = app.spec.program
        program = replace(
            own, command=call.command, folder=call.folder or own.folder, environment=own.environment | call.environment
        )
        if (task := app.running.get(container.number)) and task.start.program != program:
            raise Refused("conflict", f"another command has been launched in {call.allocation}")
        if task is None:
            check_bytes(self._cluster, app.spec.work.user, bytes_of_program(program))
            grant = self._cluster.allocations[call.allocation].grant
            self._recorder.record(
                TaskStarted(
                    app.id, container.number, Turn(), grant.id, grant.node, grant.size, grant.devices, now, program
                )
            )
        return Reply(ok=True, message=f"launched as task {container.number}")

    def _allocate(self, app: App, master: MasterState, call: Allocate, ticket: Ticket, now: float) -> Reply | None:
        if replay := _replay(master, call):
            return replay
        # Hadoop's own test driver starts at 1.
        if call.response_id != master.response_id and (master.last_reply or call.response_id != 1):
            raise Refused("conflict", f"`response_id` is {call.response_id}, and {master.response_id} was expected")
        errors = [] if master.finished else self._apply(app, master, call, now)
        attempt = master.attempt

        def answer(is_last_chance: bool) -> Reply | None:
            if master.attempt != attempt or (app.verdict and not master.finished):
                return Refused("not_found", f"attempt {attempt} of {app.id} has ended").reply()
            if master.last_reply and master.response_id != call.response_id:  # A repeat has been answered meanwhile.
                return _replay(master, call) or Refused("conflict", "a later call has been answered").reply()
            reply = self._reply(app, master, call, errors, now)
            fresh = reply.allocated or reply.completed or reply.resized or reply.nodes or errors or master.finished
            if not (fresh or is_last_chance or _has_new_notices(master, reply)):
                return None
            progress = 0 if math.isnan(call.progress) else min(max(call.progress, 0), 1)
            self._recorder.record(
                Replied(app.id, reply.response_id, 1 if master.finished else progress, msgspec.json.encode(reply))
            )
            self._recorder.readings.nodes_told[app.id] = self._recorder.feed.node_changes
            return reply

        # Even with no wait, the reply comes after the next cycle, and so brings what that grants.
        self._waiting.add(app.id, app.spec.work.user, ticket, now + call.wait, answer)
        self._waiting.poke_soon(app.id)
        return None

    def _apply(self, app: App, master: MasterState, call: Allocate, now: float) -> list[protocol.ResizeError]:
        recorder = self._recorder
        groups = asks.changed_groups(recorder, self._scheduler(), app, master, call.asks, now) if call.asks else {}
        asks.check_releases(self._cluster, master, call.releases)
        places = asks.changed_blacklist(master, call)
        asks.check_growth(self._cluster, app, master, groups, places)
        if places != master.blacklist:
            recorder.record(Blacklisted(app.id, places))
        for key, group in groups.items():
            recorder.record(AsksSet(app.id, key, group))
            self._attempts.demands.narrow_again(app, key)
        give_up(recorder, call.releases, "released", now)
        return list(asks.resize_all(recorder, app, master, call.resizes))

    def _reply(
        self, app: App, master: MasterState, call: Allocate, errors: list[protocol.ResizeError], now: float
    ) -> AllocateReply:
        cluster, scheduler = self._cluster, self._scheduler()
        is_old = call.token is not None and read_token(cluster, call.token, now)[2]
        reasons = (scheduler.reasons.get(work) for work in cluster.works_of(app) if work.held < work.spec.ask.processes)
        return AllocateReply(
            ok=True,
            message="",
            response_id=(call.response_id + 1) % RESPONSE_IDS,
            allocated=[news.allocated(cluster, master, each) for each in master.undelivered],
            completed=[
                protocol.Completed(each.allocation, each.exit_code, each.diagnostics) for each in master.completed
            ],
            resized=[news.allocated(cluster, master, each) for each in master.resized],
            resize_errors=errors,
            preempted=news.preemption_notices(cluster, app, master),
            nodes=[
                protocol.NodeUpdate(name, cluster.nodes[name].status if name in cluster.nodes else "lost")
                for name in self._changed_nodes(app)
            ],
            node_count=len(cluster.nodes),
            headroom=scheduler.headroom(app.spec.work),
            priority=app.spec.work.priority,
            token=token_for(cluster, app.id, master.attempt, now) if is_old else None,
            reason=next(filter(None, reasons), None),
        )

    def _changed_nodes(self, app: App) -> list[str]:
        """A new master doesn't know what the last one told, so it starts with every node that is not online."""
        told, changes = self._recorder.readings.nodes_told.get(app.id), self._recorder.feed.node_changed_at
        recent = list(takewhile(lambda name: changes[name] > (told or 0), reversed(changes)))
        troubled = (
            [name for name, node in self._cluster.nodes.items() if node.status != "online"] if told is None else []
        )
        return list(dict.fromkeys(troubled + recent))


def _replay(master: MasterState, call: Allocate) -> Reply | None:
    is_repeat = master.last_reply and (call.response_id + 1) % RESPONSE_IDS == master.response_id
    return decode_reply(master.last_reply) if is_repeat else None


def _has_new_notices(master: MasterState, reply: AllocateReply) -> bool:
    if not (reply.preempted and master.last_reply):
        return bool(reply.preempted)
    told = msgspec.json.decode(master.last_reply, type=AllocateReply).preempted
    return not {each.id for each in reply.preempted} <= {each.id for each in told}
