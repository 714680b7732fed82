"""Start estimates in words."""

from datetime import date

from rmbus.config.times import show_time
from rmbus.messages.events import Estimate


def brief_estimate(estimate: Estimate | None) -> str:
    if estimate is None or estimate.start is None:
        return "unknown" if estimate else ""
    start = estimate.start.astimezone()
    return f"{_how_sure(estimate)} {start:{'%T' if start.date() == date.today() else '%F %R'}}"


def full_estimate(estimate: Estimate) -> str:
    if estimate.start is None:
        return f"unknown. {estimate.assumes}"
    return f"{_how_sure(estimate)} {show_time(estimate.start.timestamp())}. {estimate.assumes}"


def _how_sure(estimate: Estimate) -> str:
    return "by" if estimate.basis == "plan" else "about"
