"""Commands that follow a stream until Ctrl-C."""

from collections import Counter
from collections.abc import Iterator
from datetime import datetime

import click

from rmbus.cli.calling import broker_option, run_until_stopped, timeout_option
from rmbus.cli.estimates import brief_estimate
from rmbus.cli.output import json_option, print_json, say
from rmbus.client.client import Client
from rmbus.client.follower import Follower
from rmbus.config.ranges import some_of
from rmbus.config.times import show_time
from rmbus.messages.events import State, SystemEvent, Window, WorkEntry


@click.command()
@broker_option
@timeout_option
@json_option
def watch(urls: list[str], timeout: int, as_json: bool) -> None:
    """Show the cluster's state, and then each change to it."""

    async def follow() -> None:
        term = None
        async with Client(urls, timeout=timeout) as client:
            async for state in Follower(client):
                if as_json:
                    print_json(state)
                elif not state.full or state.term != term:
                    for line in _state_lines(state):
                        say(f"{_clock(state.time)}  {line}")
                term = state.term

    run_until_stopped(follow())


@click.command()
@click.option("--new", is_flag=True, help="Leave out past events.")
@broker_option
@timeout_option
@json_option
def events(new: bool, urls: list[str], timeout: int, as_json: bool) -> None:
    """Show past system events, and then each new one."""

    async def follow() -> None:
        async with Client(urls, timeout=timeout) as client:
            async for event in client.events(history=not new):
                if as_json:
                    print_json(event)
                else:
                    say(f"{event.time.astimezone():%F %T}  {event.head}  {event.event}  {_details(event)}".rstrip())

    run_until_stopped(follow())


def _clock(time: datetime) -> str:
    return f"{time.astimezone():%T}"


def _state_lines(state: State) -> Iterator[str]:
    if state.full:
        statuses = Counter(node.status for node in state.nodes)
        yield f"term {state.term}; nodes: {', '.join(f'{n} {status}' for status, n in statuses.items()) or 'none'}"
    else:
        yield from (f"node {node.name} is {node.status}" for node in state.nodes)
    yield from map(_window_line, state.windows)
    yield from (f"orchestrator {each.name} is silent" for each in state.orchestrators if each.silent)
    yield from (_work_line(work) for work in state.work if not state.full or work.status in ("waiting", "running"))


def _window_line(window: Window) -> str:
    times = f"from {show_time(window.start.timestamp())} until {show_time(window.end.timestamp())}"
    status = "has ended" if window.removed else f"is {'open' if window.open else 'planned'} {times}"
    return f"window {window.id} on {some_of(window.nodes)} {status}"


def _work_line(work: WorkEntry) -> str:
    counts = {"granted": len(work.granted), "evicting": len(work.evicting), "ended": len(work.ended)}
    parts = [work.status, *([f"holds {work.held} of {work.wanted}"] if work.wanted else [])]
    parts += [f"{count} {name}" for name, count in counts.items() if count]
    parts += [f"starts {brief_estimate(work.estimate)}"] if work.estimate and work.estimate.start else []
    return f"{work.owner}/{work.id} ({work.user}): {', '.join(parts)}" + (
        f" [{work.reason.code}]" if work.reason else ""
    )


def _details(event: SystemEvent) -> str:
    if event.event == "admin":
        return f"{event.user or 'nobody'} asked for {event.request}: {'' if event.ok else 'failed: '}{event.message}"
    return event.node or f"term {event.term}"
