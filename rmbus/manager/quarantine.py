"""Taking a node out of use for a while, when the jobs of several users have given it up."""

from rmbus.cluster.app_facts import Streak
from rmbus.cluster.apps import App
from rmbus.cluster.facts import NodeQuarantined, NodeReadmitted
from rmbus.cluster.model import Node
from rmbus.manager.readings import Doubt
from rmbus.manager.recorder import Notice, Recorder
from rmbus.messages.fields import moment

USERS_NEEDED = 2  # One user's bad script must never take a node from the others.
DOUBT_SECONDS = 3600
FIRST_SECONDS = 600  # It doubles each time,
LONGEST_SECONDS = 86_400  # up to this,
_FORGIVEN_AFTER = 7 * 86_400  # and starts again after so long without one.
MOST_OUT = 0.1  # Of the cluster's nodes, though one may always be.


def note_doubt(recorder: Recorder, name: str, app: App, streak: Streak, now: float) -> None:
    """The app's tasks fail on this node, and do better elsewhere."""
    node, readings = recorder.cluster.nodes.get(name), recorder.readings
    # A node is no black hole if anyone's task has succeeded there since, and old failures are paid for already.
    cleared_at = max(readings.cleared_at.get(name, 0), now - DOUBT_SECONDS)
    if node is None or node.is_quarantined or streak.last <= cleared_at:
        return
    doubts = {user: each for user, each in readings.doubts.get(name, {}).items() if each.time > cleared_at}
    doubts[app.spec.work.user] = Doubt(app.id, streak.count, streak.last)
    readings.doubts[name] = doubts
    if len(doubts) >= USERS_NEEDED and _can_be_spared(recorder, node):
        _quarantine(recorder, node, now)


def readmit(recorder: Recorder, node: Node, now: float) -> None:
    recorder.readings.cleared_at[node.name] = now
    recorder.record(NodeReadmitted(node.name))


def end_quarantines(recorder: Recorder, now: float) -> None:
    for node in list(recorder.cluster.quarantined.values()):
        if node.last_quarantine and node.last_quarantine.until <= now:
            readmit(recorder, node, now)


def _can_be_spared(recorder: Recorder, node: Node) -> bool:
    cluster = recorder.cluster
    if len(cluster.quarantined) >= max(int(len(cluster.nodes) * MOST_OUT), 1):
        return False
    return any(other.status == "online" and other.spec.runner for other in cluster.nodes.values() if other is not node)


def _quarantine(recorder: Recorder, node: Node, now: float) -> None:
    last = node.last_quarantine
    count = last.count + 1 if last and now - last.until < _FORGIVEN_AFTER else 1
    until = now + min(FIRST_SECONDS * 2 ** min(count - 1, 10), LONGEST_SECONDS)
    doubts = list(recorder.readings.doubts.pop(node.name).items())[:USERS_NEEDED]
    runs = " and ".join(f"{doubt.failures} of {user}'s {doubt.app}" for user, doubt in doubts)
    evidence = (
        f"tasks fail here and not elsewhere: in a row, {runs}. "
        f"It is out until {moment(until):%F %T} UTC, or `rmbus vary on`"
    )
    recorder.record(NodeQuarantined(node.name, until, count, evidence))
    recorder.notices.append(Notice("node_quarantined", node=node.name, message=evidence))
