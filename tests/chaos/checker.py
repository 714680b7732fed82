"""Judges a run from the state stream, with pika and json and nothing of rmbus."""

import json
from collections import Counter, defaultdict
from contextlib import suppress

import pika

_ASKED_FOR = ("ended", "evicted", "finished")


class Checker:
    """`may_end(work, allocation)` says whether the orchestrator has given an allocation up.

    It judges the orchestrator's work, which has `node_names` to itself. Submitted work has a checker of its own.
    """

    def __init__(self, may_end, node_names):
        self.states = 0
        self.grants = {}  # Every allocation that was ever seen: its work, node and megabytes.
        self.nodes, self.work = {}, set()
        self.position = (0, 0)
        self._may_end, self._node_names = may_end, node_names
        self._live = set()
        self._parts = defaultdict(list)
        self._in_step = False
        self._next_offset = 0

    def start_again(self):
        """The stream was wiped. All that was seen in it still holds."""
        self._next_offset = 0

    def read(self, url, position):
        """Read on up to the state whose term and seq are `position`."""
        connection = pika.BlockingConnection(pika.URLParameters(url))
        try:
            channel = connection.channel()
            channel.basic_qos(prefetch_count=500)
            start = {"x-stream-offset": self._next_offset}
            for method, properties, body in channel.consume("rmbus.state", arguments=start, inactivity_timeout=20):
                assert method, f"the stream ends at {self.position}, before {position}"
                self._next_offset = properties.headers["x-stream-offset"] + 1
                self.check(json.loads(body))
                channel.basic_ack(method.delivery_tag)
                if self.position >= position:
                    return
        finally:
            with suppress(pika.exceptions.AMQPError):  # pika rejects what it has prefetched, which a stream refuses.
                connection.close()

    def check(self, part):
        """A state counts once its last part has come. A master may die before it has sent them all."""
        key = part["term"], part["seq"]
        self._parts[key].append(part)
        if len(self._parts[key]) == part["parts"]:
            parts = self._parts.pop(key)
            nodes = [node for each in parts for node in each["nodes"] if node["name"] in self._node_names]
            work = [work for each in parts for work in each["work"] if work["owner"] != "rmbus"]
            self._check_whole(part | {"nodes": nodes, "work": work})

    def _check_whole(self, state):
        term, seq = state["term"], state["seq"]
        if term < self.position[0]:
            return self._check_late(state)
        assert (term, seq) > self.position, f"two masters wrote in term {term}"
        self._in_step = state["full"] or (self._in_step and (term, state["previous"]) == self.position)
        self.position = term, seq
        if self._in_step:
            self._apply(state)
        return None

    def _check_late(self, state):
        """A deposed master may publish what it had committed, all of which its successor must have known."""
        for work in state["work"]:
            for grant in work["granted"]:
                known = grant["id"] in self.grants or self._may_end(work["id"], grant["id"])
                assert known or not self._in_step, f"a deposed master granted {grant}"

    def _apply(self, state):
        self.states += 1
        listed = set()
        if state["full"]:
            self.nodes, self.work = {}, set()
        self.nodes.update((node["name"], node) for node in state["nodes"])
        for work in state["work"]:
            (self.work.discard if work["status"] == "finished" else self.work.add)(work["id"])
            for grant in work["granted"]:
                self._grant(work["id"], grant, again=state["full"])
                listed.add(grant["id"])
            for ending in work["ended"]:
                assert ending["cause"] in _ASKED_FOR, f"an allocation ended unasked: {ending}"
                self._end(ending["id"])
        for missing in self._live - listed if state["full"] else ():
            self._end(missing)
        self._check_nodes()

    def _grant(self, work, grant, *, again):
        facts = work, grant["node"], grant["resources"]["memory_mb"]
        if grant["id"] in self.grants:
            assert again and grant["id"] in self._live, f"{grant} was granted twice"
            assert self.grants[grant["id"]] == facts, f"{grant} has changed"
        self.grants[grant["id"]] = facts
        self._live.add(grant["id"])

    def _end(self, allocation):
        assert self._may_end(self.grants[allocation][0], allocation), f"allocation {allocation} was lost"
        self._live.remove(allocation)

    def _check_nodes(self):
        booked = Counter()
        for _, node, megabytes in map(self.grants.get, self._live):
            booked[node] += megabytes
        for name, node in self.nodes.items():
            assert node["status"] != "lost", f"{name} was lost"
            assert booked[name] <= node["capacity"]["memory_mb"], f"room on {name} was granted twice"
