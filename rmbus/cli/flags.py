"""Refusals name the fields of a message, and the user typed flags."""

import re

import click
from click.core import ParameterSource

from rmbus.cli.options import duration
from rmbus.cli.scripts import line_of
from rmbus.config.units import show_duration

_FIELD = re.compile(r"`(?:\$\.)?([a-z_.]+)(?:\[[^`]*)?`")
_BAD_FIELD = re.compile(r"(?P<cause>.+) - at `(?:key` in `)?\$\.(?P<field>[\w.]+).*`")
_FIELD_RULE = re.compile(r"`(?P<field>[\w.]+)`:? (?P<cause>.+)")
_UPPER_BOUND = re.compile(r"(?<=<= )[0-9.]+$")
_AFTER = ("until_success", "until_end", "until_failure", "until_start", "until_same_task")
# The options that can set a field, where they don't simply have its name.
_OPTIONS_OF = {
    "resources.memory_mb": ("memory_mb", "memory", "resources"),
    "resources.cpu": ("cpu", "resources"),
    "resources.gpu": ("gpu", "resources"),
    "resources": ("resources", "memory_mb", "memory", "cpu", "gpu"),
    "class": ("class_name",),
    "environment": ("extra",),
    "requeue": ("no_requeue",),
    "tasks": ("tasks", "tasks_per_node"),
    "ranks": ("ranks", "tasks_per_node"),
    "after": _AFTER,
    "dependencies": (*_AFTER, "one_at_a_time", "no_dependencies"),
    "same_task": ("until_same_task",),
    "step": ("job",),
    "duration": ("duration", "seconds"),
}


def _option_for(field: str) -> click.Parameter | None:
    """The running command's option for a field, or for a part of one. Of several, it is one that was typed."""
    context = click.get_current_context(silent=True)
    if context is None:
        return None
    whole = field.partition(".")[0]
    names = _OPTIONS_OF.get(field) or _OPTIONS_OF.get(whole) or (whole,)
    options = [option for name in names for option in context.command.params if option.name == name]
    typed = (each for each in options if context.get_parameter_source(each.name or "") is ParameterSource.COMMANDLINE)
    return next(typed, options[0] if options else None)


def in_terms_of_options(problem: str) -> click.UsageError:
    """For what a message's own checks refuse, before it is sent."""
    found = _BAD_FIELD.fullmatch(problem) or _FIELD_RULE.fullmatch(problem)
    option = _option_for(found["field"]) if found else None
    if not (found and option):
        return click.UsageError(with_flags(problem))
    cause = re.sub(r"^Expected `(?:int|float)`", "must be", found["cause"]).replace("Expected `str`", "must be text")
    if option.callback is duration:
        cause = _UPPER_BOUND.sub(lambda bound: show_duration(float(bound[0]), roughly=True), cause)
    cause = with_flags(f"it {cause}" if cause[0].islower() else cause)
    if place := line_of(click.get_current_context(), option.name or ""):
        cause += f" ({place})"
    return click.BadParameter(cause, param=option)


def with_flags(refusal: object) -> str:
    def flag(field: re.Match[str]) -> str:
        option = _option_for(field[1])
        if isinstance(option, click.Option):
            return max(option.opts, key=len)
        return option.human_readable_name if option else field[0]

    return _FIELD.sub(flag, str(refusal))
