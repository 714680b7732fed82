"""The longest pipelines that the limits allow, on real nodes. The benchmark `dependencies` has what they cost."""

import pytest

from rmbus.client.blocking import Apps, Client

SIZE = 10_000

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def apps(day):
    with Client(day.url_of("alice")) as client:
        yield Apps(client)


def note(apps, folder, word, **keywords):
    """Submits a job that adds a word to the file `ran`."""
    command = ["/bin/sh", "-c", f"echo {word} >> ran"]
    return apps.submit(command, folder=folder, environment={}, memory="64MB", **keywords).id


def test_a_chain_runs_in_order(apps, tmp_path):
    first = last = note(apps, tmp_path, 0, hold=True)
    for number in range(1, SIZE):
        last = note(apps, tmp_path, number, after=last)
    apps.release(first)
    assert apps.wait(last).status == "succeeded"
    assert (tmp_path / "ran").read_text().split() == list(map(str, range(SIZE)))


def test_one_job_runs_after_all_the_others(apps, tmp_path):
    gate = note(apps, tmp_path, "gate", hold=True)
    others = [note(apps, tmp_path, number, after=gate) for number in range(SIZE)]
    summary = note(apps, tmp_path, "summary", after=others)
    apps.release(gate)
    assert apps.wait(summary).status == "succeeded"
    first, *between, last = (tmp_path / "ran").read_text().split()
    assert (first, sorted(map(int, between)), last) == ("gate", list(range(SIZE)), "summary")
