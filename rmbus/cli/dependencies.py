"""What work waits for: the options that say so, and showing it."""

from typing import Any

import click

from rmbus.cli.options import option_group, start_time
from rmbus.messages.apps import AppInfo
from rmbus.messages.dependencies import After, Condition

_FLAGS: dict[Condition, tuple[str, str]] = {
    "success": ("--after", "Wait for these jobs, or tasks (ID.TASK), to succeed."),
    "end": ("--after-end", "Wait for them to end in any way."),
    "failure": ("--after-failure", "Wait for them to fail or be cancelled."),
    "start": ("--after-start", "Wait for them to start."),
    "same_task": ("--after-same-task", "Each task waits for the task with the same index in these arrays to succeed."),
}
_SWITCHES = ("any_one", "one_at_a_time", "keep_waiting")


def _after(until: Condition) -> Any:
    def read(_context: click.Context, _option: click.Parameter, texts: tuple[str, ...]) -> list[After]:
        lists = [text.replace(",", " ").split() for text in texts]
        if not all(lists):  # An unset shell variable must not let a job start without what it was to wait for.
            raise click.BadParameter("it is empty; it needs the id of a job")
        return [After(target, until) for targets in lists for target in targets]

    flag, meaning = _FLAGS[until]
    return click.option(flag, f"until_{until}", metavar="IDS", multiple=True, callback=read, help=meaning)


waiting_options = option_group(
    *map(_after, _FLAGS),
    click.option("--any-one", is_flag=True, help="Start when any one dependency is met. Default: all must be."),
    click.option(
        "--keep-waiting", is_flag=True, help="Stay queued if a dependency can never be met. Default: it is cancelled."
    ),
    click.option("--one-at-a-time", is_flag=True, help="Wait for your earlier work of the same name to end."),
    click.option("--begin", metavar="TIME", callback=start_time, help="Not before this time, such as 22:00 or +2h."),
)


def fold_waiting(fields: dict[str, Any]) -> None:
    """Turn those options into the API's keywords, and leave out the ones that were not given."""
    after = [each for until in _FLAGS for each in fields.pop(f"until_{until}", ())]
    switches = {name: True for name in _SWITCHES if fields.pop(name, False)}
    if idle := [name for name in switches if name != "one_at_a_time" and not after]:
        raise click.UsageError(f"--{idle[0].replace('_', '-')} has no meaning without --after or its like.")
    if "any_one" in switches and any(each.until == "same_task" for each in after):
        raise click.UsageError("--any-one can't be used with --after-same-task.")
    fields.update(switches, **({"after": after} if after else {}))


def brief_reason(app: AppInfo) -> str:
    """The reason's code, with the first job that it waits for."""
    code, after = app.reason.code if app.reason else "", app.dependencies.after if app.dependencies else []
    return f"after {after[0].id}{',...' if after[1:] else ''}" if code == "dependency" and after else code


def waiting_facts(app: AppInfo) -> dict[str, object]:
    """Lines for `show`."""
    dependencies = app.dependencies if app.ended is None else None
    targets: dict[str, list[str]] = {}
    for each in dependencies.after if dependencies else ():
        targets.setdefault(_FLAGS[each.until][0], []).append(each.id)
    flags = [f"{flag} {','.join(ids)}" for flag, ids in targets.items()]
    flags += [f"--{name.replace('_', '-')}" for name in _SWITCHES if getattr(dependencies, name, False)]
    return {
        "Waits": " ".join(flags),
        "Not before": app.begin and f"{app.begin.astimezone():%F %T}",
        "Held by": app.ended is None and app.held_by,
        "Restarts": app.restarts,
        "Priority": app.priority,
        "Parallel": app.parallel,
    }
