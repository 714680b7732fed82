"""Takes the requests of `rmbus.apps`."""

from collections.abc import Callable
from functools import partial

from rmbus.cluster.apps import App
from rmbus.manager.apps import changes, holds, selection
from rmbus.manager.apps.logs import LogRelay
from rmbus.manager.apps.lookup import chosen_tasks, find_app, find_task, not_yours
from rmbus.manager.apps.permits import permit_reply
from rmbus.manager.apps.reruns import rerun
from rmbus.manager.apps.signals import send_signal
from rmbus.manager.apps.steps import room_for_steps
from rmbus.manager.apps.submission import issue_id, largest_offer, submit
from rmbus.manager.apps.updates import amend
from rmbus.manager.apps.views import add_details, app_info, attempts_page, script_of
from rmbus.manager.estimates import Estimates
from rmbus.manager.recorder import Recorder
from rmbus.manager.roles import Roles
from rmbus.manager.waiting import Ticket, Waiting
from rmbus.messages import apps, queued
from rmbus.messages.indexes import Indexes
from rmbus.messages.replies import Refused, Reply
from rmbus.scheduler import Scheduler

_DETAILS_ON_A_PAGE = 2**20  # Bytes.


class AppRequests:
    def __init__(
        self,
        recorder: Recorder,
        scheduler: Callable[[], Scheduler],
        roles: Roles,
        waiting: Waiting,
        estimates: Estimates,
        term: int,
    ) -> None:
        self.logs = LogRelay(recorder, waiting, term)
        self._recorder = recorder
        self._cluster = recorder.cluster
        self._scheduler = scheduler
        self._roles = roles
        self._waiting = waiting
        self._estimates = estimates

    def change(self, request: apps.AppChange, sender: str, now: float) -> Reply:
        recorder = self._recorder
        match request:
            case apps.Submit():
                return submit(recorder, self._scheduler(), request, sender, now)
            case apps.NewApp():
                app_id = issue_id(recorder, now)
                return apps.NewAppReply(ok=True, message=app_id, id=app_id, maximum=largest_offer(self._cluster))
            case apps.Amend():
                app = self.own_app(request.id, sender)
                message = amend(recorder, self._scheduler(), app, request, now, is_admin=self._roles.is_admin(sender))
            case queued.Hold():
                message = holds.hold(recorder, self.own_app(request.id, sender), sender)
            case queued.Release():
                app = self.own_app(request.id, sender)
                message = holds.release(recorder, app, is_admin=self._roles.is_admin(sender))
            case queued.Requeue():
                app, task = find_task(self._cluster, request.id)
                holder = sender if request.hold else None
                message = holds.requeue(recorder, self.own_app(app.id, sender), task, holder, now)
            case queued.CancelSelected():
                return self._cancel_selected(request, sender, now)
            case apps.Cancel():
                app, chosen = self._own_tasks(request, sender)
                if chosen is None:
                    message = changes.cancel(recorder, app, sender, now)
                else:
                    message = changes.cancel_tasks(recorder, app, chosen, now)
            case apps.Rerun():
                return rerun(recorder, self._scheduler(), *self._own_tasks(request, sender), request, now)
            case apps.Move():
                app, admin = self.own_app(request.id, sender), sender if self._roles.is_admin(sender) else None
                message = changes.move(recorder, self._scheduler(), app, request.class_name, admin, now)
            case apps.Signal():
                app, task = find_task(self._cluster, request.id)
                message = send_signal(recorder, self.own_app(app.id, sender), request, task, now)
            case apps.Scale():
                message = changes.scale(recorder, self.own_app(request.id, sender), request.instances, now)
            case _:
                raise TypeError(f"no handler for {type(request)}")
        return Reply(ok=True, message=message)

    def ask(self, request: apps.AppRequest, sender: str | None, ticket: Ticket, now: float) -> Reply | None:
        """None means that the reply will come in a batch."""
        match request:
            case apps.QueryApp():
                return self._query_app(request, sender, ticket, now)
            case apps.QueryApps():
                return self._query_apps(request, sender, ticket, now)
            case apps.QueryAttempts():
                return attempts_page(find_app(self._cluster, request.id), request)
            case apps.QueryRoom():
                app, task = find_task(self._cluster, request.id)
                info, nodes = self._info(app, sender, task, with_tasks=False), room_for_steps(self._cluster, app, task)
                return apps.RoomReply(ok=True, message=f"{app.id}: {info.status}", app=info, nodes=nodes)
            case apps.QueryRules():
                return self._cluster.apps.rules.preview(request.host, request.user)
            case apps.OpenChannel():
                app, user = self.own_app(request.id, sender), self._roles.named(sender)
                if request.interactive and user != app.spec.work.user:
                    raise Refused(
                        "not_authorized", f"only {app.spec.work.user} may enter {app.id}; not even an admin may"
                    )
                return permit_reply(self._cluster.apps.secret, user, app.id, now, interactive=request.interactive)
            case apps.ReadScript():
                return script_of(self.own_app(find_task(self._cluster, request.id)[0].id, sender))
            case apps.ReadLogs():
                self.logs.ask(self.own_app(request.id, sender), request, sender, ticket, now)
                return None
        raise TypeError(f"no handler for {type(request)}")

    def own_app(self, app_id: str, sender: str | None) -> App:
        app = find_app(self._cluster, app_id)
        if not self._roles.is_insider_of(self._roles.named(sender), app):
            raise not_yours(app.id, app.spec.work.user, sender)
        return app

    def _cancel_selected(self, request: queued.CancelSelected, sender: str, now: float) -> Reply:
        if (others := set(request.users) - {sender}) and not self._roles.is_admin(sender):
            raise Refused("not_authorized", f"{sender} is not an admin, and may not cancel {min(others)}'s work")
        is_own = partial(self._roles.is_insider_of, sender)
        return selection.cancel_selected(self._recorder, request, sender, is_own, now)

    def _own_tasks(self, request: apps.Cancel | apps.Rerun, sender: str) -> tuple[App, Indexes | None]:
        app, task = find_task(self._cluster, request.id)
        return self.own_app(app.id, sender), chosen_tasks(task, request.tasks)

    def _info(self, app: App, sender: str | None, task: int | None = None, *, with_tasks: bool) -> apps.AppInfo:
        private, recorder = self._roles.is_insider_of(sender, app), self._recorder
        info = app_info(self._cluster, self._scheduler(), app, task, private=private, with_tasks=with_tasks)
        if info.reason and info.counts.waiting:
            info.estimate = recorder.readings.outlook.estimate(app.key, info.reason)
            # Followers hear that there is an estimate, but not of each move, as it moves with every job's end.
            info.version += "e" if info.estimate else ""
        return info

    def _query_app(self, request: apps.QueryApp, sender: str | None, ticket: Ticket, now: float) -> Reply | None:
        app, task = find_task(self._cluster, request.id)
        private = self._roles.is_insider_of(sender, app)

        def build(with_tasks: bool) -> apps.AppReply:
            info = self._info(app, sender, task, with_tasks=with_tasks)
            return apps.AppReply(ok=True, message=f"{app.id}: {info.status}", app=info)

        def answer(is_last_chance: bool) -> Reply | None:
            brief = self._waiting.shared(app.id, (private, task, False), lambda: build(False))
            assert isinstance(brief, apps.AppReply)
            if brief.app.version == request.version and not is_last_chance:
                return None
            return self._waiting.shared(app.id, (private, task, request.tasks), lambda: build(request.tasks))

        work = self._cluster.work.get(app.key)
        if not request.wait or (work and not work.held and app.key not in self._recorder.readings.outlook.starts):
            self._estimates.refresh(work, now)
        if not request.wait and work in self._scheduler().reasons:
            return self._estimates.when_known(lambda: build(request.tasks), sender, ticket, now)
        if not request.wait or build(False).app.version != request.version:
            return build(request.tasks)
        self._waiting.add(app.id, sender, ticket, now + request.wait, answer)
        return None

    def _query_apps(self, request: apps.QueryApps, sender: str | None, ticket: Ticket, now: float) -> Reply | None:
        listed, more = selection.listed_page(self._cluster, request)
        for app in listed:
            self._estimates.refresh(self._cluster.work.get(app.key), now)
        return self._estimates.when_known(lambda: self._page(request, listed, more, sender), sender, ticket, now)

    def _page(self, request: apps.QueryApps, listed: list[App], more: str | None, sender: str | None) -> apps.AppsReply:
        """Long commands and lists could pass the broker's limit, so they are left out, or else end the page early."""
        page: list[apps.AppInfo] = []
        room = _DETAILS_ON_A_PAGE
        for app in listed:
            if room < 0:
                more = page[-1].id
                break
            page.append(info := self._info(app, sender, with_tasks=False))
            if request.details:
                room -= add_details(info, self._cluster, app)
            else:
                info.command = info.folder = info.output = info.error = None
        return apps.AppsReply(ok=True, message=f"apps listed: {len(page)}", apps=page, next=more)
