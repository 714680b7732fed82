"""The supervisor's end of a channel, with real pipes and files and tiny segments."""

import errno
import os
import pwd
import selectors
import socket
from contextlib import suppress

import msgspec
import pytest

from rmbus.agent import logs
from rmbus.agent.supervisor import output, pipes
from rmbus.agent.supervisor.packets import channels_path, pack, take_packets
from rmbus.client.output.sources import Missing, Output, Source
from rmbus.messages.apps import Attempt
from rmbus.messages.channels import Pieces, Read
from rmbus.messages.orders import Launch, TaskOrder

TASK = "app.0.1"


class Node:
    def __init__(self, folder):
        self.folder, self.selector = folder, selectors.DefaultSelector()
        self.pipes = pipes.Pipes(folder, self.selector)

    def start(self, *, attended=False, owner=None, **files):
        reading, self.stdout = os.pipe()
        launch = Launch("ann", ["x"], str(self.folder), {}, 1, attended=attended)
        self.pipes.attach(TaskOrder(TASK, **files), launch, owner, {"stdout": reading})

    def write(self, *chunks):
        for chunk in chunks:
            os.write(self.stdout, chunk)
            self.turn()

    def end(self):
        os.close(self.stdout)
        self.pipes.detach(TASK)

    def turn(self, seconds=0):
        for key, _ in self.selector.select(seconds):
            key.data()

    def connect(self, *payloads):
        connection = socket.socket(socket.AF_UNIX)
        with channels_path(self.folder) as path:
            connection.connect(path)
        connection.sendall(b"".join(map(pack, payloads)))
        connection.setblocking(False)
        return connection

    def read(self, source, **options):
        received = bytearray()
        with self.connect(b"app", msgspec.msgpack.encode(Read(1, [source.cursor()], 3, **options))) as connection:
            while not (packets := take_packets(received)):
                self.turn(0.01)
                with suppress(BlockingIOError):
                    received += connection.recv(4096)
        for piece in msgspec.msgpack.decode(packets[0], type=Pieces).pieces:
            source.take(piece, {}, follow=options.get("follow", False))

    def everything(self):
        """The bytes, and each loss as its offset, size and cause."""
        source = Source(Attempt(0, 1, "n1", "exited"), "stdout", has_ended=True)
        while not source.is_done:
            self.read(source)
        parts = source.pass_on()
        losses = [(each.offset, each.size, each.cause) for each in parts if isinstance(each, Missing)]
        return b"".join(each.data for each in parts if isinstance(each, Output)), losses


@pytest.fixture
def node(tmp_path, monkeypatch):
    monkeypatch.setattr(output, "SEGMENT_BYTES", 4)
    monkeypatch.setattr(pipes, "MAX_UNREAD_BYTES", 8)
    return Node(tmp_path)


@pytest.mark.parametrize("size", range(17))
def test_output_of_any_length_is_whole(node, size):
    node.start()
    node.write(*(bytes([n]) for n in range(size)))
    assert node.everything() == (bytes(range(size)), [])
    node.end()
    assert node.everything() == (bytes(range(size)), [])


@pytest.mark.parametrize("supervisor_dies", [False, True])
def test_the_dropped_start_is_named(node, supervisor_dies):
    node.start()
    node.write(b"abcdefghijklmnopqrstuv")
    node = Node(node.folder) if supervisor_dies else node.end() or node
    assert node.everything() == (b"ijklmnopqrstuv", [(0, 8, output.DROPPED)])


def test_what_a_full_disk_lost_is_named_and_the_rest_is_in_its_place(node, monkeypatch):
    def refuse(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    node.start()
    for chunk, is_full in [(b"ab", False), (b"cdefg", True), (b"hij", False), (b"kl", True)]:
        with monkeypatch.context() as patch:
            if is_full:
                patch.setattr(os, "pwrite", refuse)
                patch.setattr(pipes, "add_notes", refuse)
            node.write(chunk)
            if chunk == b"kl":
                node.end()
    cause = "the node could not store it: No space left on device"
    assert node.everything() == (b"abhij", [(2, 5, cause), (10, 2, cause)])


def test_pruned_output_is_not_taken_for_silence(node, monkeypatch):
    node.start()
    node.write(b"abc")
    node.end()
    monkeypatch.setattr(logs, "MAX_LOG_BYTES", 0)
    logs.prune(node.folder, set(), lambda app: True)
    assert node.everything() == (b"abc", [])
    logs.prune(node.folder, set())
    assert node.everything() == (b"", [(0, 3, output.PRUNED)])
    monkeypatch.setattr(logs, "KEPT_SECONDS", -1)
    logs.prune(node.folder, set())
    assert Node(node.folder).everything() == (b"", [(0, None, "the node no longer has this work's output")])


def test_a_task_waits_for_its_reader_and_for_no_other(node):
    node.start(attended=True)
    node.write(b"abcdefgh", b"ijkl")
    assert node.everything() == (b"abcdefgh", []) and node.pipes.is_held_back(TASK)
    source = Source(Attempt(0, 1, "n1"), "stdout")
    while source.progress.offset < 12:
        node.read(source, follow=True, attending=True)
    assert not node.pipes.is_held_back(TASK)


def test_a_task_goes_on_when_its_reader_has_gone(node, monkeypatch):
    node.start(attended=True)
    node.write(b"abcdefgh", b"ijkl")
    node.pipes.tick()
    assert node.pipes.is_held_back(TASK)
    monkeypatch.setattr(pipes, "READER_GONE_SECONDS", -1)
    node.pipes.tick()
    node.write(b"", b"mnop", b"qrst")
    assert node.everything() == (b"efghijklmnopqrst", [(0, 4, output.DROPPED)])


@pytest.mark.parametrize("kind", ["file", "fifo", "absent"])
def test_a_users_file_is_read_if_it_is_one(node, kind):
    path = node.folder / "out"
    {"file": lambda: path.write_text("in a file"), "fifo": lambda: os.mkfifo(path), "absent": list}[kind]()
    node.start(output="out", error="out")
    node.end()
    losses = [(0, None, f"can't read {path}: No such file or directory")] if kind == "absent" else []
    assert node.everything() == (b"in a file" if kind == "file" else b"", losses)


@pytest.mark.skipif(os.geteuid() != 0, reason="only root runs tasks as other users")
def test_a_users_file_is_read_with_the_users_rights(node):
    (path := node.folder / "private").touch(0o600)
    path.write_text("root's")
    node.start(owner=pwd.getpwnam("nobody"), output="private")
    node.end()
    assert node.everything() == (b"", [(0, None, f"can't read {path}: Permission denied")])


@pytest.mark.parametrize("payloads", [[b"../app"], [b"app", b"\xc1"], [b"app", b"\x91" * 5000]], ids=range(3))
def test_nonsense_ends_only_its_own_channel(node, payloads):
    node.start()
    node.write(b"ab")
    with node.connect(*payloads) as connection:
        assert node.everything() == (b"ab", [])
        assert connection.recv(1) == b""
