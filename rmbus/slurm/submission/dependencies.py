"""From --dependency, such as `afterok:7:8,afterany:9_2`, to rmbus's dependencies."""

from rmbus.messages.dependencies import After, Condition, Dependencies
from rmbus.slurm.syntax.flag_values import Unsupported
from rmbus.slurm.syntax.ids import JobId

CONDITIONS: dict[str, Condition] = {
    "after": "start",
    "afterany": "end",
    "afterburstbuffer": "end",
    "aftercorr": "same_task",
    "afternotok": "failure",
    "afterok": "success",
}


def parse_dependencies(text: str, *, keep_waiting: bool = True) -> Dependencies:
    """As in Slurm, a job whose dependency has failed stays in the queue by default. Raises ValueError."""
    if "," in text and "?" in text:
        raise ValueError("dependencies are joined either by , or by ?")
    parts = [] if text.strip() in ("", "0") else [each.strip() for each in text.replace("?", ",").split(",")]
    after = [each for part in parts if part.lower() != "singleton" for each in _jobs_in(part)]
    is_singleton = "singleton" in map(str.lower, parts)
    if "?" in text and (is_singleton or any(each.until == "same_task" for each in after)):
        raise Unsupported("singleton and aftercorr can't be one of several choices")
    return Dependencies(after, "?" in text, is_singleton, keep_waiting and bool(after))


def _jobs_in(part: str) -> list[After]:
    kind, *jobs = ("afterany", part) if part[:1].isdigit() else part.split(":")
    if kind.lower() not in CONDITIONS or not jobs:
        raise ValueError(f"{part[:40]!r} is not TYPE:JOB, where TYPE is one of {', '.join(CONDITIONS)}")
    if "+" in part:
        raise Unsupported("a dependency can have no delay; use --begin")
    ids = [JobId.parse(each) for each in jobs]
    if any(each.step or len(each.tasks or ()) > 1 for each in ids):
        raise ValueError(f"{part[:40]!r} may name only jobs, and single tasks of arrays")
    return [After(each.native, CONDITIONS[kind.lower()]) for each in ids]
