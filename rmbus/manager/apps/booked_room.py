"""Whether the room of a reservation for later will be there."""

from rmbus.cluster.apps import App
from rmbus.cluster.cluster import Cluster
from rmbus.cluster.facts import Booked
from rmbus.cluster.model import Node
from rmbus.cluster.resources import Resources
from rmbus.config.ranges import some_of
from rmbus.config.times import show_time
from rmbus.messages.events import Reason
from rmbus.messages.fields import moment


def reason_of_booking(cluster: Cluster, app: App) -> Reason | None:
    """None once its time has come, as the scheduler then has the reason."""
    if not (booking := cluster.bookings.get(app.id)) or cluster.work[app.key].spec.ask.processes:
        return None
    if lost := lost_nodes(cluster, booking):
        cause = f"Its room on {some_of(lost, 3)} will not be there at {show_time(booking.start)} as things stand"
        return Reason("booking_lost", f"{cause}. It is booked again as soon as other room can be promised.")
    nodes = some_of(sorted(booking.rooms), 3)
    return Reason("booked", f"Room on {nodes} is booked for it from {show_time(booking.start)}.", moment(booking.start))


def lost_nodes(cluster: Cluster, booking: Booked) -> list[str]:
    windows = [each for each in cluster.windows() if each.overlaps(booking)]
    return [
        name
        for name, size in booking.rooms.items()
        if not _can_offer(cluster.nodes.get(name), size) or any(name in each.rooms for each in windows)
    ]


def _can_offer(node: Node | None, size: Resources | None) -> bool:
    """A node that an earlier window has closed will be back."""
    if node is None or node.lost or node.complaint or (node.withdrawal and not node.withdrawal.window):
        return False
    return size is None or node.spec.capacity.holds(size)
