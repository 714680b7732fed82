"""What stored files hold, by field name. They are stored by position, so this shows up a field that has moved."""

from msgspec import Struct, msgpack, to_builtins

from rmbus.journal import payloads
from rmbus.journal.archive import from_archive
from rmbus.journal.frames import decode_frame
from rmbus.journal.history import History
from rmbus.journal.packing import decode_facts
from rmbus.journal.snapshots import SnapshotReader

PAYLOADS = {kind: getattr(payloads, kind.title()) for kind in ("claim", "seed", "handover", "presence")}


def frames_in(path):
    return [decode_frame(body) for body in msgpack.decode(path.read_bytes())]


def contents(folder):
    frames, snapshots = frames_in(folder / "journal"), SnapshotReader()
    return {
        "journal": [_named(frame) | {"payload": _named(_payload(frame, snapshots))} for frame in frames],
        "backup": _named(from_archive((folder / "backup").read_bytes())),
    }


def _payload(frame, snapshots):
    if frame.kind == "snapshot":
        return snapshots.add(frame)
    if frame.kind in PAYLOADS:
        return msgpack.decode(frame.payload, type=PAYLOADS[frame.kind])
    return decode_facts(frame.payload) if frame.payload else None


def _named(value):
    if isinstance(value, History):
        return _named({"log": value.log, "lineage": value.lineage, "changed": value.changed, "facts": [*value.facts()]})
    if isinstance(value, Struct):
        fields = {name: getattr(value, name) for name in value.__struct_fields__}
        return _named(fields | ({"tag": tag} if (tag := value.__struct_config__.tag) else {}))
    if isinstance(value, dict):
        return {str(key): _named(each) for key, each in value.items()}
    return [_named(each) for each in value] if isinstance(value, list | tuple) else to_builtins(value)
