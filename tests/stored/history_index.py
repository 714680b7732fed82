"""Writes a sample of the history's index: `python -m tests.stored.history_index`. A released one is never replaced."""

from contextlib import closing
from pathlib import Path

import msgspec

from rmbus.history.index import Index, next_message
from rmbus.history.search import find_records, sum_usage
from rmbus.history.tables import FORMAT, connect
from rmbus.messages.history import QueryHistory, QueryUsage
from tests.stored.busy_day import busy_day

FOLDER = Path(__file__).parent / "samples"


def index_contents(path):
    with closing(connect(path)) as database, closing(Index(path)) as index:
        found = {level: find_records(database, QueryHistory(level=level))[0] for level in ("work", "attempt")}
        found |= {"usage": sum_usage(database, QueryUsage(by=["user", "class", "day"])), "spans": list(index.spans)}
    return msgspec.json.encode(found)


if __name__ == "__main__":
    ledger, sample = busy_day().cluster.ledger, FOLDER / f"history-{FORMAT}.sqlite"
    sample.touch(exist_ok=False)
    with closing(Index(sample)) as new:
        new.add(next_message(ledger, (0, 0), ledger.latest))
    sample.with_suffix(".json").write_bytes(index_contents(sample))
