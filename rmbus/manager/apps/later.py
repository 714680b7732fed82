"""Reservations for later: their room is booked when they are submitted, and asked for when their time has come."""

import math

from msgspec.structs import replace

from rmbus.cluster.app_specs import AppSpec
from rmbus.cluster.apps import App
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import Booked, Unbooked, WorkDescribed, WorkSpec
from rmbus.cluster.model import Work
from rmbus.cluster.resources import Resources
from rmbus.config.ranges import some_of
from rmbus.config.times import show_time
from rmbus.manager.apps.booked_room import lost_nodes
from rmbus.manager.apps.needs import Need
from rmbus.manager.apps.shapes import for_scheduler
from rmbus.manager.recorder import Recorder
from rmbus.messages.replies import Refused
from rmbus.scheduler import Scheduler

MAX_BOOKED = 200
MAX_BOOKED_OF_USER = 16
MAX_BOOKED_NODES = 20_000
FURTHEST_START_DAYS = 366
_REVIEW_SECONDS = 10
_SECONDS_TO_GRANT = 5

Rooms = dict[str, Resources | None]


def rooms_for(cluster: Cluster, scheduler: Scheduler, spec: AppSpec, now: float) -> Rooms:
    """The room that can be promised from the spec's `start`. Raises Refused."""
    assert spec.start is not None
    user, others = spec.work.user, [each for each in cluster.bookings.values() if each.work]
    if sum(each.by == user for each in others) >= MAX_BOOKED_OF_USER:
        raise Refused("too_large", f"{user} has {MAX_BOOKED_OF_USER} reservations for later, which is the most")
    if len(others) >= MAX_BOOKED:
        raise Refused("too_large", f"there are {MAX_BOOKED} reservations for later, which is the most")
    offer = scheduler.offer(_all_at_once(cluster, spec), spec.start, now)
    if offer.start != spec.start:
        cause = f"It can't be promised for {show_time(spec.start)}. {offer.obstacle}"
        if offer.rooms:
            cause += f" The earliest start that can be promised is {show_time(math.ceil(offer.start))}."
        raise Refused("conflict", cause)
    if len(offer.rooms) + sum(len(each.rooms) for each in others) > MAX_BOOKED_NODES:
        raise Refused("too_large", f"reservations for later would have more than {MAX_BOOKED_NODES} nodes in all")
    return dict(offer.rooms)


def book(recorder: Recorder, app: App, rooms: Rooms, now: float) -> str:
    """Returns what was booked, in words."""
    assert app.spec.start is not None
    start, work = app.spec.start, _all_at_once(recorder.cluster, app.spec)
    recorder.record(WorkDescribed(app.key, replace(work, ask=replace(work.ask, processes=0), app=app.id), now))
    recorder.record(Booked(app.id, start, start + work.duration, rooms, app.key, work.user))
    until = f" until {show_time(start + work.time_limit)}" if work.time_limit else ""
    return f"booked {some_of(sorted(rooms))} for {app.id} from {show_time(start)}{until}"


def review(recorder: Recorder, scheduler: Scheduler, app: App, need: Need, now: float) -> Need:
    """A booking that has lost nodes is moved if it can be. If not it stays, as the nodes may come back."""
    booking = recorder.cluster.bookings[app.id]
    if app.idle or app.verdict:
        recorder.record(Unbooked(app.id))
        return need
    if booking.start <= now:
        return need._replace(look_at=now + _SECONDS_TO_GRANT / 2)
    if lost_nodes(recorder.cluster, booking):
        recorder.feed.note_work(app.key)  # Its reason has changed, with no fact to say so.
        offer = scheduler.offer(_all_at_once(recorder.cluster, app.spec), booking.start, now, replacing=app.id)
        if offer.start == booking.start and offer.rooms != booking.rooms:
            recorder.record(replace(booking, rooms=dict(offer.rooms)))
    return Need(0, look_at=min(booking.start, now + _REVIEW_SECONDS))


def as_booked(asked: WorkSpec, app: App, work: Work | None, now: float) -> WorkSpec:
    """It takes all of its places in one go. Its end is fixed, so a late start leaves the next booking its room."""
    if work and app.started:
        return replace(asked, time_limit=work.spec.time_limit)
    limit = asked.time_limit
    if limit and app.spec.start and asked.ask.processes:
        left = app.spec.start + limit - now
        limit = max(_SECONDS_TO_GRANT * (left // _SECONDS_TO_GRANT - 1), 1)
    return replace(asked, ask=replace(asked.ask, gang=True), time_limit=limit)


def _all_at_once(cluster: Cluster, spec: AppSpec) -> WorkSpec:
    work = for_scheduler(spec.work, cluster.config)
    return replace(work, ask=replace(work.ask, gang=True), time_limit=spec.time_limit, grace=spec.grace)
