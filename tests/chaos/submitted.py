"""An array, a gang and a service that are always there, on real nodes, and the verdict on them."""

import asyncio
import time
import uuid
from contextlib import suppress
from pathlib import Path

import pika
import psutil

from rmbus.client import Client
from rmbus.messages.apps import AppReply, AttemptsReply, Cancel, QueryApp, QueryAttempts, Submit, SubmitReply
from rmbus.messages.replies import Reply
from tests.chaos.history import Releases
from tests.chaos.load import insist
from tests.chaos.nodes import Marks, Node
from tests.faults.attempts import AttemptChecker
from tests.faults.committed import CommittedFacts

_SCRIPT = Path(__file__).with_name("task.sh")
_PATIENCE = 10  # An agent's process has to start, and connect.
_SERVICE_SECONDS = 4
_FINISH_SECONDS = 90


class SubmittedWork:
    def __init__(self, urls, folder, nodes):
        self.nodes = {name: Node(name, folder, urls) for name in (f"real{number}" for number in range(nodes))}
        self.marks = Marks(folder / "marks", self.nodes)
        self.checker = AttemptChecker(_PATIENCE)
        self.releases = Releases()
        self.journal = Journal(urls, self._see_fact)
        self.acknowledged = []
        self._client = Client(urls)
        self._is_ending = False

    async def run(self):
        """Returns when all work has ended, after `finish`."""
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._keep_submitting(6, tasks=6, parallel=3, retries=1))
            tasks.create_task(self._keep_submitting(10, tasks=3, gang=True, retries=1))
            tasks.create_task(self._keep_submitting(36_000, kind="service"))

    async def next_start(self, node):
        """Wait for a task to start on the node. Returns the seconds that it took."""
        since = time.time()
        while True:
            if any(each.node == node.name and each.started > since for each in self.marks.executions()):
                return time.time() - since
            await asyncio.sleep(0.1)

    async def finish(self, running):
        """Let all work end, and raise if a promise was broken. `running` is the task of `run`."""
        self._is_ending = True
        await asyncio.wait([running], timeout=_FINISH_SECONDS)
        await self.journal.catch_up()
        assert sorted(self.checker.apps) == sorted(self.acknowledged), "the apps are not those that were acknowledged"
        for _ in range(10 * _PATIENCE):
            if not self.marks.processes():
                break
            await asyncio.sleep(0.1)
        self.checker.check_executions(self.marks.executions())
        assert not (left := self.marks.processes()), f"processes are left: {left}"
        for app in self.checker.apps.values():
            # Each job has a retry for its one failure, and no fault is a reason to fail.
            assert app.verdict.status == ("succeeded" if app.is_job else "cancelled"), f"{app.id}: {app.verdict}"
            shown = await self._send(QueryApp(app.id), AppReply)
            listed = await self._send(QueryAttempts(app.id), AttemptsReply)
            self.checker.check_replies(shown.app, listed.attempts)

    async def close(self):
        for node in self.nodes.values():
            node.close()
        for process in self.marks.processes():
            with suppress(psutil.Error):
                process.kill()
        await self._client.close()

    def _see_fact(self, fact):
        self.checker.see_fact(fact)
        self.releases.see_fact(fact)

    async def _keep_submitting(self, tenths, **fields):
        command = ["bash", str(_SCRIPT), str(self.marks.path), str(tenths)]
        submit = Submit(command, environment={"PATH": "/usr/bin:/bin"}, grace=1, **fields)
        while not self._is_ending:
            app_id = (await self._send(submit, SubmitReply)).id
            self.acknowledged.append(app_id)
            if submit.kind == "service":
                await asyncio.sleep(_SERVICE_SECONDS)
                await self._send(Cancel(app_id), Reply)
            app = None
            while not (app and app.ended):
                app = (await self._send(QueryApp(app_id, False, 1, app.version if app else ""), AppReply)).app

    async def _send(self, request, expected):
        request_id = uuid.uuid4().hex
        return await insist(lambda: self._client.request(request, expected, request_id))


class Journal:
    """Reads the committed facts from the broker."""

    def __init__(self, urls, on_fact):
        self._urls = urls
        self._facts = CommittedFacts(on_fact)
        self._next_offset = 0

    def start_again(self):
        self._facts.start_again()
        self._next_offset = 0

    async def catch_up(self):
        while True:
            for url in self._urls:
                with suppress(pika.exceptions.AMQPError):  # That node is still joining the others.
                    return await asyncio.to_thread(self._read, url)
            await asyncio.sleep(0.5)

    def _read(self, url):
        """Heads write twice a second, so the next message marks the end of what is there now."""
        connection = pika.BlockingConnection(pika.URLParameters(url))
        try:
            end, _ = next(_messages(connection, "next"))
            for offset, body in _messages(connection, self._next_offset):
                self._facts.read(body)
                self._next_offset = offset + 1
                if offset >= end:
                    return
        finally:
            with suppress(pika.exceptions.AMQPError):  # pika rejects what it has prefetched, which a stream refuses.
                connection.close()


def _messages(connection, start):
    channel = connection.channel()
    channel.basic_qos(prefetch_count=500)
    deliveries = channel.consume("rmbus.journal", arguments={"x-stream-offset": start}, inactivity_timeout=20)
    for method, properties, body in deliveries:
        assert method, "no head writes to the journal"
        yield properties.headers["x-stream-offset"], body
        channel.basic_ack(method.delivery_tag)
