"""A real supervisor's signals, and its sessions when frames are repeated, lost or wrong."""

import os
import selectors
import socket
import time
from contextlib import ExitStack
from random import Random

import msgspec
import pytest

from rmbus.agent.supervisor.packets import SESSIONS_SOCKET, channels_path, pack, take_packets
from rmbus.agent.supervisor.sessions.sessions import Sessions
from rmbus.agent.supervisor.spawning import Spawned
from rmbus.messages.sessions import MAX_EXECS_IN_TASK, USER_GONE_SECONDS, Attend, Exec, Fed, Feed, Shown, TerminalSize
from rmbus.messages.signals import SignalOrder, WarningOrder
from tests.support.supervisors import Supervised, words_in

NOTING = 'for s in USR1 USR2 TERM; do trap "echo $s >> log; [ $s != TERM ] || exit" $s; done; echo up > log; '
WAITING = "while :; do sleep 0.02; done"


@pytest.fixture(scope="module")
def node(tmp_path_factory):
    (state := tmp_path_factory.mktemp("sessions") / "state").mkdir()
    with Supervised(state) as node:
        yield node


class Channel(socket.socket):
    def __init__(self, node, task):
        super().__init__(socket.AF_UNIX)
        self.settimeout(30)
        with channels_path(node.state_dir, SESSIONS_SOCKET) as path:
            self.connect(path)
        self.sendall(pack(task.partition(".")[0].encode()))
        self._received, self._answers = bytearray(), []

    def ask(self, message, until=lambda answer: True):
        while True:
            self.sendall(pack(msgspec.msgpack.encode(message)))
            while not self._answers:
                self._received += self.recv(2**20)
                self._answers += take_packets(self._received)
            if until(answer := msgspec.msgpack.decode(self._answers.pop(0), type=Fed | Shown)):
                return answer
            time.sleep(0.01)

    def run(self, name, *command):
        return self.ask(Attend(name, start=Exec("0.1", list(command)), again=True), lambda s: s.exit_code is not None)


def test_each_signal_is_sent_once_and_only_to_its_target(node, tmp_path):
    child = "sh -c 'trap \"echo child >> log\" USR1 USR2; echo up >> log; while :; do sleep 0.02; done' & "
    task = node.start(NOTING + child + WAITING, folder=tmp_path)
    words_in(tmp_path / "log", 2)
    node.change(task, signals=[SignalOrder(1, "USR1")])
    words_in(tmp_path / "log", 3)
    node.change(task, signals=[SignalOrder(1, "USR1"), SignalOrder(2, "USR2", to_all=True)])
    words_in(tmp_path / "log", 5)
    node.stop(task)
    assert sorted(words_in(tmp_path / "log")) == ["TERM", "USR1", "USR2", "child", "up", "up"]


def test_a_task_follows_its_changed_time_limit_and_is_warned_of_each(node, tmp_path):
    task = node.start(NOTING + WAITING, folder=tmp_path, time_limit=1000)
    words_in(tmp_path / "log")
    node.change(task, time_limit=500, warning=WarningOrder("USR1", 500, after=0))
    words_in(tmp_path / "log", 2)
    node.change(task, time_limit=0.01)
    assert node.end_of(task).cause == "time_limit"
    assert words_in(tmp_path / "log") == ["up", "USR1", "TERM"]


def test_a_warned_task_that_saves_and_exits_was_still_stopped(node, tmp_path):
    script = "trap 'sleep 0.4; echo saved >> log; exit 0' USR1; echo up > log; " + WAITING
    task = node.start(script, folder=tmp_path, grace=600, warning=WarningOrder("USR1", 300))
    words_in(tmp_path / "log")
    node.change(task, stop=True, warn=True)
    assert (node.end_of(task).cause, words_in(tmp_path / "log")) == ("stopped", ["up", "saved"])


def test_a_cancel_cuts_short_the_wait_after_a_warning(node, tmp_path):
    task = node.start(NOTING + WAITING, folder=tmp_path, grace=600, warning=WarningOrder("USR1", 300))
    words_in(tmp_path / "log")
    node.change(task, stop=True, warn=True)
    words_in(tmp_path / "log", 2)
    node.change(task, warn=False)
    assert (node.end_of(task).cause, words_in(tmp_path / "log")) == ("stopped", ["up", "USR1", "TERM"])


def test_input_arrives_once_whatever_is_repeated_or_skipped(node, tmp_path):
    random = Random(1)
    data, task = random.randbytes(20_000), node.start("cat > copy", folder=tmp_path, stdin=True)
    with Channel(node, task) as channel:
        fed = Fed(0)
        while not (fed.end or fed.closed):
            start = min(max(fed.offset + random.randint(-300, 100), 0), len(data))
            stop = start + random.randint(0, 600)
            fed = channel.ask(Feed(["0.1"], start, data[start:stop], end=stop >= len(data)))
    assert node.end_of(task).exit_code == 0 and (tmp_path / "copy").read_bytes() == data


def test_an_exec_runs_once_with_its_tasks_gpus_and_only_while_that_runs(node, tmp_path):
    task, other = node.start(WAITING, folder=tmp_path, gpus=[1, 3], limits={"nofile": 99}), node.start(WAITING)
    probe = "sh", "-c", "echo $CUDA_VISIBLE_DEVICES $(ulimit -n) | tee -a log"
    with Channel(node, task) as channel, Channel(node, other) as strangers:
        assert channel.run("a", *probe) == channel.run("a", *probe) == Shown(data=(b"1,3 99\n", b""), exit_code=0)
        assert strangers.ask(Attend("a", again=True)) == Shown(absent=True)
        node.stop(task)
        node.stop(other)
        assert channel.ask(Attend("b", start=Exec("0.1", list(probe)), again=True)) == Shown(absent=True)
    assert (tmp_path / "log").read_text() == "1,3 99\n"


def test_a_task_takes_only_so_many_execs(node):
    task = node.start(WAITING)
    with Channel(node, task) as channel:
        for number in range(MAX_EXECS_IN_TASK):
            channel.ask(Attend(f"e{number}", start=Exec("0.1", ["cat" if number % 2 else "date"]), again=True))
        assert "the most" in channel.run("more", "true").problem
        channel.ask(Attend("e0", again=True), lambda shown: shown.exit_code == 0)
        channel.sendall(pack(msgspec.msgpack.encode(Attend("e0", leave=True))))
        assert channel.run("more", "true").exit_code == 0
    assert node.stop(task).cause == "stopped"


def test_spoiled_payloads_cost_only_their_channel(node):
    random, task = Random(2), node.start(WAITING, pty=TerminalSize(24, 80))
    good = [Feed(["0.1", "x"], 0, b"abc"), Attend("0.1", (3, 9), Exec("9.9", ["true"]), TerminalSize(1, 1), True)]
    with ExitStack() as channels:
        for _ in range(300):
            payload = bytearray(msgspec.msgpack.encode(random.choice(good)))
            payload[random.randrange(len(payload))] = random.randrange(256)
            channels.enter_context(Channel(node, task)).sendall(pack(payload))
        assert channels.enter_context(Channel(node, task)).run("a", "echo", "fine").data[0] == b"fine\n"
    node.stop(task)


@pytest.mark.parametrize("has_end", [False, True])
def test_a_task_is_hung_up_on_only_if_it_awaits_a_user_who_has_gone(tmp_path, has_end):
    reading, writing = os.pipe()
    sessions, hung_up = Sessions(tmp_path, selectors.DefaultSelector(), None), []
    session = sessions.open("app", "0.1", Spawned(0, {}, None, writing), lambda: hung_up.append(True))
    session.inlet.take(0, bytes(2**18), end=has_end)
    sessions.tick()
    assert not hung_up
    session.heard_at -= USER_GONE_SECONDS + 1
    sessions.tick()
    assert bool(hung_up) != has_end
    session.finish(0)
    sessions.tick()
    assert not sessions.by_name
    os.close(reading)
