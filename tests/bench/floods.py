"""Another user's submissions, while one user floods a master that has a backup."""

import json
import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from tests.bench.live import CONFIG, live_site, show

APPS, ADMIN = "rmbus.apps", "rmbus.admin"
BURST = 5000
RATE = 1000
SECONDS = 4
TARGET_MS = 500
JOB = {"type": "submit", "command": ["true"], "resources": {"memory_mb": 256, "cpu": 1}, "time_limit": 3600}
NODE = {"capacity": {"memory_mb": 65536, "cpu": 64}, "runner": {"run": 1, "seq": 1, "limits": "watchdog"}}


def drop_replies(wire, seconds):
    wire.connection.process_data_events(seconds)
    wire.replies.clear()


def burst(wire, queue, message, **properties):
    """It is over when the broker has taken its last message."""
    for _ in range(BURST):
        wire.send(message, queue, **properties)
    wire.channel.queue_declare("", exclusive=True)  # The broker answers this after it has read them all.


def steady(wire, queue, message, seconds, **properties):
    started, sent = time.monotonic(), 0
    while (passed := time.monotonic() - started) < seconds:
        for _ in range(int(passed * RATE) - sent):
            wire.send(message, queue, **properties)
            sent += 1
        drop_replies(wire, 0.005)


def waits_during(other, work):
    """A request goes every 20 ms whether or not the last has been answered, so that a stall counts in full."""
    sent, waits, due = {}, [], 0
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(work)
        while not done.done() or sent:
            if not done.done() and time.monotonic() >= due:
                sent[other.send(JOB, APPS)] = time.monotonic()
                due = time.monotonic() + 0.02
            other.connection.process_data_events(0.002)
            while other.replies:
                correlation, (_, body) = other.replies.popitem()
                assert json.loads(body)["ok"], body
                waits.append((time.monotonic() - sent.pop(correlation)) * 1000)
            assert time.monotonic() - min(sent.values(), default=due) < 60, "a request had no answer in a minute"
        done.result()
    return waits


def p99(waits):
    return statistics.quantiles(waits, n=100, method="inclusive")[98] if len(waits) > 1 else waits[0]


def flood(site, label, queue, message):
    flooder, other = site.wire("alice"), site.wire("bob")
    # What is left of the flood expires, so that the next one starts with an empty backlog.
    life = {"expiration": str((SECONDS + 3) * 1000)}

    def first():
        burst(flooder, queue, message, **life)
        steady(flooder, queue, message, 1, **life)

    def later():
        steady(flooder, queue, message, SECONDS, **life)

    show(f"{label}: burst and 1 s more, p99, ms", p99(waits_during(other, first)))
    show("  after that, p99, ms", p99(waits_during(other, later)), TARGET_MS)
    flooder.until(lambda: flooder.call({"type": "new_app"} if queue == APPS else message, queue)["ok"], 120)
    flooder.close()


def waiting(site, array):
    flooder, other, owner = site.wire("alice"), site.wire("bob"), site.wire()
    query = {"type": "query_app", "id": array}
    burst(flooder, APPS, query | {"wait": 60, "version": flooder.call(query, APPS)["app"]["version"]})
    flooder.call(query, APPS)

    def change_and_read():
        assert owner.call({"type": "cancel", "id": array}, APPS)["ok"]
        end = time.monotonic() + SECONDS
        while time.monotonic() < end:
            drop_replies(flooder, 0.01)

    show("5,000 waiting for 1,000 tasks: after a change, p99, ms", p99(waits_during(other, change_and_read)), TARGET_MS)
    flooder.close()


def main():
    with live_site() as site:
        site.head("h1", CONFIG), site.head("h2", CONFIG)
        ops = site.wire()
        first = ops.ask("query_heads")["term"]
        ops.add_nodes(*(f"n{number}" for number in range(16)), **NODE)
        array = site.wire("alice").call(JOB | {"tasks": 100_000}, APPS)["id"]
        show("No flood, p99, ms", p99(waits_during(site.wire("bob"), lambda: time.sleep(2))))
        flood(site, "Submissions", APPS, JOB)
        flood(site, "Pages of 1,000 jobs", APPS, {"type": "query_apps"})
        flood(site, "Queries to rmbus.admin", ADMIN, {"type": "query_load"})
        waiting(site, array)
        show("Takeovers", ops.ask("query_heads")["term"] - first, 0, digits=0)


if __name__ == "__main__":
    main()
