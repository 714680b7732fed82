"""Signals on the command line."""

from typing import Any

import click

from rmbus.cli.options import option_group
from rmbus.config.units import parse_duration
from rmbus.messages.signals import SignalName, parse_signal

SIGNAL_TARGETS = click.Choice(["command", "all", "steps"], case_sensitive=False)


def signal_name(_context: click.Context, _option: click.Parameter, text: str) -> SignalName:
    try:
        return parse_signal(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


def _warning(_context: click.Context, _option: click.Parameter, text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    name, at, lead = text.partition("@")
    try:
        return {"signal": parse_signal(name)} | ({"before": parse_duration(lead)} if at else {})
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


warning_options = option_group(
    click.option(
        "--signal",
        "warning",
        metavar="SIGNAL[@TIME]",
        callback=_warning,
        help="Send SIGNAL this long (default: 60s) before a time limit, drain or preemption, as in USR1@5m.",
    ),
    click.option("--signal-to", type=SIGNAL_TARGETS, help="Which processes are warned. Default: command."),
)


def aim_warning(fields: dict[str, Any]) -> None:
    """Make the two options one field of the message."""
    if target := fields.pop("signal_to", None):
        if "warning" not in fields:
            raise click.UsageError("--signal-to needs --signal")
        fields["warning"] = fields["warning"] | {"target": target}
