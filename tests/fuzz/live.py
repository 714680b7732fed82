"""The costliest messages, sent to a live master that has a backup and the default lease. The term must never change."""

import json
import sys
import time

from tests.bench.live import CONFIG, live_site
from tests.fuzz.costly import MESSAGES, NODES, setting
from tests.support.desk import QUEUE_OF

AT_ONCE = 500
AFTERMATH_SECONDS = 1.5


def longest_wait(other, until):
    """Of another user's requests. Planning and publishing go on after a reply, and they count too."""
    waits, end = [], None
    while end is None or time.monotonic() < end:
        sent = time.monotonic()
        other.ask("query_heads")
        waits.append(time.monotonic() - sent)
        if end is None and until():
            end = time.monotonic() + AFTERMATH_SECONDS
        time.sleep(0.02)
    return max(waits)


def run(site):
    site.head("h1", CONFIG), site.head("h2", CONFIG)
    user, other = site.wire("alice"), site.wire()
    other.add_nodes(*NODES, capacity={"memory_mb": 65536, "cpu": 64}, runner={"run": 1, "seq": 1, "limits": "watchdog"})
    first = other.ask("query_heads")["term"]

    def send(message):
        return user.send(message, QUEUE_OF[message["type"]])

    def reply_to(correlation):
        return json.loads(user.raw_reply(correlation)[1])

    def watch(name, message):
        correlation = send(message)
        wait = longest_wait(other, lambda: user.connection.process_data_events(0) or correlation in user.replies)
        reply = reply_to(correlation)
        print(f"{name:28} {wait * 1000:5.0f} ms  {reply['message'][:70] or 'accepted'}", flush=True)
        if (term := other.ask("query_heads")["term"]) != first:
            sys.exit(f"{name}: the term went from {first} to {term}")
        return reply

    jobs = list(setting())
    for start in range(0, len(jobs), AT_ONCE):
        assert all(reply_to(each)["ok"] for each in [*map(send, jobs[start : start + AT_ONCE])])
    print("The longest wait of another user's request, during and after:")
    for name, build in MESSAGES.items():
        message = build(lambda message: reply_to(send(message)))
        reply = watch(name, message)
        if app := message.get("app") or reply.get("id"):
            watch("  its cancel", {"type": "cancel", "id": app})
    print(f"The term stayed {first}.")


if __name__ == "__main__":
    with live_site() as started:
        run(started)
