"""YARN's ids and units."""

from hashlib import blake2b
from zlib import crc32

from rmbus.cluster.facts import WorkKey
from rmbus.cluster.resources import Resources
from rmbus.config.labels import PARTITION
from rmbus.messages.yarn_shapes import Size


def derived_id(work: WorkKey) -> str:
    """Its time is before 2002, so it is never an id that a cluster has issued."""
    time = int.from_bytes(blake2b("\0".join(work).encode(), digest_size=8).digest()) % 10**12
    return f"application_{time}_{derived_number(work):04}"


def derived_number(work: WorkKey) -> int:
    """Cheap, so that all work can be searched for an id."""
    return crc32(work[1].encode()) >> 1


def attempt_id(app_id: str, attempt: int) -> str:
    return f"appattempt_{app_id.removeprefix('application_')}_{attempt:06}"


def container_id(app_id: str, attempt: int, number: int, term: int = 0) -> str:
    return f"container_{f'e{term:02}_' if term else ''}{app_id.removeprefix('application_')}_{attempt:02}_{number:06}"


def node_id(name: str) -> str:
    """A node has no port, but YARN's clients split the id at a colon."""
    return f"{name}:0"


def label_text(key: str, value: str) -> str:
    return value if key == PARTITION else f"{key}={value}"


def millis(time: float | None) -> int:
    return round(time * 1000) if time else 0


def cores(millicpu: int) -> int:
    """Rounded up, for what is held."""
    return -(-millicpu // 1000)


def size(resources: Resources) -> Size:
    return Size(resources.memory_mb, cores(resources.millicpu))


def percent(part: float, whole: float) -> float:
    return round(100 * part / whole, 3) if whole else 0.0
