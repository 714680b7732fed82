"""The keyword arguments that describe work."""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from rmbus.client.keywords import Submission, Update, request_from
from rmbus.messages.apps import Amend, Rerun, Submit


def submit(**keywords):
    return request_from({"command": ["true"], **keywords}, Submit)


def test_sizes_and_durations_are_taken_as_people_write_them():
    asked = submit(memory="8GB", gpu=1, resources={"licence": 2}, time_limit="2h", grace=timedelta(minutes=1))
    assert (asked.resources, asked.time_limit, asked.grace) == ({"licence": 2, "memory_mb": 8192, "gpu": 1}, 7200, 60)
    assert submit(folder=Path("/data"), time_limit=90, class_name="c") == Submit(
        ["true"], folder="/data", time_limit=90, class_name="c"
    )
    for kind in (Amend, Rerun):
        changed = request_from({"id": "7", "memory": "1.5GB", "time_limit": "1h30m"}, kind)
        assert (changed.resources, changed.time_limit) == ({"memory_mb": 1536}, 5400)


def test_paths_ranges_and_times_are_taken_as_python_has_them():
    asked = submit(command=["gzip", Path("a")], items=map(Path, "bc"), folder="data", begin=datetime(2027, 1, 5, 8))
    assert (asked.command, asked.items, asked.folder) == (["gzip", "a"], ["b", "c"], str(Path.cwd() / "data"))
    assert asked.begin.timestamp() == datetime(2027, 1, 5, 8).timestamp()
    assert submit(indexes=[*range(1, 4), 9]).indexes == "1-3,9"
    assert submit(begin="2027-01-05 08:00 UTC").begin == datetime(2027, 1, 5, 8, tzinfo=UTC)


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"memory": 8}, "`memory`: '8' is not a size with a unit"),
        ({"time_limit": "30:00"}, "`time_limit`: '30:00' could be"),
        ({"gpu": 1, "resources": {"gpu": 2}}, "`gpu` is given, and so is"),
        ({"gpu": 0.5}, "whole number"),
        ({"gpus": 1}, "no keyword `gpus`; did you mean `gpu`"),
        ({"exclude": ["n1"]}, "did you mean `blacklist`"),
        ({"nodes": 2}, "their number is `node_count`"),
        ({"after": [7]}, "`after` takes ids as text"),
        ({"begin": "soon"}, "`begin`: 'soon' is not a time"),
        ({"command": ["train", 0.1]}, r"command\[1\]"),
    ],
)
def test_a_wrong_keyword_is_named(keywords, cause):
    with pytest.raises(ValueError, match=cause):
        submit(**keywords)


def test_every_field_of_the_messages_has_a_typed_keyword():
    assert set(Submit.__struct_fields__) - Submission.__annotations__.keys() == {"command"}
    assert set(Amend.__struct_fields__) - Update.__annotations__.keys() == {"id", "dependencies"}
