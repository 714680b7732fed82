"""An orchestrator that finishes one job and adds another, 100 times a second, and times each grant."""

import json
import time

from tests.support.wire import job

CHANGES_A_SECOND = 100
PROCESSES = 5


class Churn:
    def __init__(self, wire, jobs):
        self.delays = []
        self._wire, self._jobs, self._seq, self._sent_at = wire, jobs, 1, {}

    @property
    def ungranted(self):
        return len(self._sent_at)

    def fill(self):
        self._report([self._job(number) for number in range(self._jobs)], full=True)

    def follow(self):
        channel = self._wire.connection.channel()
        channel.basic_qos(prefetch_count=100)
        channel.basic_consume("rmbus.state", self._on_state, arguments={"x-stream-offset": "next"})

    def run(self, seconds):
        """A change is timed from when it was due, so that a slow sender hides nothing."""
        started = time.perf_counter()
        for change in range(round(seconds * CHANGES_A_SECOND)):
            due = started + change / CHANGES_A_SECOND
            self._wire.connection.process_data_events()
            while (left := due - time.perf_counter()) > 0:
                self._wire.connection.process_data_events(left)
            oldest, self._seq = self._seq - 1, self._seq + 1
            new = self._job(oldest + self._jobs)
            self._sent_at[new["id"]] = due
            self._report([new], full=False, finished=[f"j{oldest}"])

    def _job(self, number):
        return job(f"j{number}", f"u{number % (self._jobs // 10)}", PROCESSES, time_limit=3600)

    def _report(self, work, **more):
        report = {"type": "orchestrator_state", "orchestrator": "main", "seq": self._seq, "work": work, **more}
        self._wire.send(report, reply_to=None)

    def _on_state(self, channel, method, properties, body):
        # Reading a full state would take long enough to spoil the figures. After a takeover it is the only word.
        if properties.message_id.startswith("state.delta") or self.ungranted > CHANGES_A_SECOND:
            for work in json.loads(body)["work"]:
                if (work["held"] == PROCESSES or work["status"] == "finished") and work["id"] in self._sent_at:
                    self.delays.append(time.perf_counter() - self._sent_at.pop(work["id"]))
        if method.delivery_tag % 20 == 0:
            channel.basic_ack(method.delivery_tag, multiple=True)
