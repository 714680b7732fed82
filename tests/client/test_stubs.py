"""The types of the blocking API."""

from tests.client import stubs


def test_the_types_of_the_blocking_api_are_up_to_date():
    assert stubs.PATH.read_text() == stubs.generate(), "run `make schemas`"
