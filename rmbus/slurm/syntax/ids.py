"""Slurm's ids and rmbus's. Each is worked out from the other, and nothing is stored.

| Slurm | rmbus |
|---|---|
| Job `7` | The last number of `application_..._0007`, which rmbus takes as an id too |
| `7_3`, a task of an array | `7.3` |
| `11`, that task's own id | Its number, if the array is `numbered`, as those of `sbatch` are |
| `7.0`, a step | The step of job 7 that has the number 0 |
"""

import re
from typing import NamedTuple

from rmbus.messages.indexes import Indexes

_JOB_ID = re.compile(
    r"(?P<job>\d{1,18})(?:_(?:(?P<task>\d{1,10})|\[(?P<tasks>[\d,:-]+)(?:%\d+)?\]|\*))?"
    r"(?:\.(?P<step>\d{1,10}|batch|extern))?",
    re.ASCII,
)


class JobId(NamedTuple):
    """`job` may be the own id of an array's task, which only the master can tell."""

    job: int
    tasks: Indexes | None = None
    step: str | None = None  # A number, "batch" or "extern".

    @classmethod
    def parse(cls, text: str) -> "JobId":
        """From 7, 7_3, 7_[1-3,5] or 7_*, each with any step. Raises ValueError."""
        if not (found := _JOB_ID.fullmatch(text.strip())):
            raise ValueError(f"Invalid job id {text[:40]}")
        tasks = found["task"] or found["tasks"]
        return cls(int(found["job"]), Indexes.parse(tasks, "the job id") if tasks else None, found["step"])

    def __str__(self) -> str:
        tasks = "" if not self.tasks else f"_{self.tasks}" if len(self.tasks) == 1 else f"_[{self.tasks}]"
        return f"{self.job}{tasks}" + (f".{self.step}" if self.step else "")

    @property
    def native(self) -> str:
        """rmbus's id of its one task, or else of all the job."""
        return f"{self.job}.{self.tasks.at(0)}" if self.tasks and len(self.tasks) == 1 else str(self.job)


def split_ids(text: str) -> list[str]:
    """At the commas and spaces that are not in brackets. An unset variable must not pass for no id at all."""
    return re.findall(r"(?:\[[^\[\]]*\]|[^,\s])+", text) or [text]


def job_number(app_id: str) -> int:
    return int(app_id.rpartition("_")[2])


def job_id(app_id: str, task: int | str | None = None, step: int | str | None = None) -> str:
    """As people read it. Give `task` only for an array."""
    return str(job_number(app_id)) + ("" if task is None else f"_{task}") + ("" if step is None else f".{step}")


def own_number(app_id: str, first_number: int | None, indexes: Indexes, task: int) -> int:
    """The JOB_ID of an array's task. In an array that is not numbered, they all have the array's."""
    return job_number(app_id) if first_number is None else first_number + indexes.position(task)
