"""Work as the master and the history describe it, for tests that need no cluster."""

from datetime import UTC, datetime, timedelta

from rmbus.messages.apps import AppInfo, TaskCounts
from rmbus.messages.history import Record
from rmbus.slurm.views import accounting_fields
from rmbus.slurm.views.finding import whole_job

APP = "application_1_0007"
NOON = datetime(2027, 1, 31, 12, tzinfo=UTC)
SACCT_COLUMNS = accounting_fields.columns(None, converts=True)
_COMMON = {"id": APP, "name": "fit", "user": "alice", "kind": "job", "class_name": "normal"}
_COMMON["resources"] = {"cpu": 2, "memory_mb": 1536}


def at(seconds):
    return NOON + timedelta(seconds=seconds)


def some_app(**fields):
    usual = {"status": "waiting", "version": "", "counts": TaskCounts(1, 1, 0, 0, 0), "nodes": [], "tags": []}
    return AppInfo(**_COMMON | usual | {"submitted": NOON} | fields)


def some_job(**fields):
    return whole_job(some_app(**fields))


def some_attempt(task, status, **fields):
    usual = {"level": "attempt", "attempt": 1, "nodes": ["n1"], "started": at(1), "ended": at(2), "cause": "exited"}
    return Record(**_COMMON | usual | {"task": task, "status": status} | fields)
