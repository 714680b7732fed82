"""The Python API with no `await`."""

import multiprocessing
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from rmbus.client import RequestFailed
from rmbus.client.blocking import Apps, Client, Follower, History
from tests.support.processes import eventually


@pytest.fixture
def client(day):
    with Client(day.url_of("alice")) as client:
        yield client


async def test_it_works_inside_a_running_loop_as_in_a_notebook(client):
    apps = Apps(client)
    app = apps.wait(apps.submit(["echo", "hello"]).id)
    assert [part.data for batch in apps.output(app.id) for part in batch] == [b"hello\n"]
    assert next(apps.find()).id == next(History(client).find(ids=[app.id])).id == app.id
    follower = Follower(client)
    assert next(iter(follower)).full and {"n1", "n2"} <= follower.picture.nodes.keys()


def test_errors_come_through_calls_and_loops(client):
    with pytest.raises(RequestFailed, match="no application"):
        Apps(client).show("999999")
    with pytest.raises(RequestFailed, match="no application"):
        list(Apps(client).watch("999999"))


def test_a_wait_can_time_out_and_unread_flags_get_a_warning(client, tmp_path):
    (tmp_path / "job.sh").write_text("#!/bin/sh\n#RMBUS --gpu 1\n")
    apps = Apps(client)
    with pytest.warns(UserWarning, match="#RMBUS lines"):
        job = apps.submit_script(tmp_path / "job.sh", [tmp_path], begin="+1h").id
    with pytest.raises(TimeoutError):
        apps.wait(job, timeout=0.1)
    apps.cancel(job)
    assert eventually(lambda: list(History(client).find(ids=[job], since="1h")))


def test_threads_share_a_client_that_nothing_else_holds(day):
    apps = Apps(Client(day.url_of("alice")))
    with ThreadPoolExecutor(4) as pool:
        statuses = pool.map(lambda _: apps.wait(apps.submit(["true"]).id).status, range(4))
    assert list(statuses) == ["succeeded"] * 4


def test_ctrl_c_ends_a_wait_and_leaves_the_client_fit_for_use(client):
    apps = Apps(client)
    job = apps.submit(["sleep", "60"]).id
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            apps.wait(job)
    finally:
        signal.signal(signal.SIGALRM, before)
    apps.cancel(job)
    assert apps.wait(job).status == "cancelled"


def test_a_call_that_would_hang_is_an_error(client):
    apps = Apps(client)
    job = apps.submit(["true"]).id
    with pytest.raises(RuntimeError, match="callback"):
        list(apps.output(job, follow=True, on_change=lambda *_: apps.show(job)))

    def in_child():
        with pytest.raises(RuntimeError, match="before a fork"):
            apps.show(job)

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join()
    assert child.exitcode == 0
