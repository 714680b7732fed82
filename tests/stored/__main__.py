"""Writes a new sample: `python -m tests.stored NAME`. A sample that has been released is never written again."""

import gzip
import json
import sys
from pathlib import Path

from msgspec.msgpack import encode
from msgspec.structs import replace

from rmbus.journal import claims
from rmbus.journal.archive import to_archive
from rmbus.journal.fold import Fold
from rmbus.journal.frames import Position, decode_frame, encode_record
from rmbus.journal.packing import encode_facts, pack
from rmbus.journal.payloads import Handover, Identity, Presence
from rmbus.journal.snapshots import SnapshotWriter
from tests.stored.busy_day import busy_day
from tests.stored.contents import contents


def write_sample(folder):
    farm, fold, journal = busy_day(), Fold(), []

    def append(record):
        for body in record:
            journal.append(body)
            fold.accept(decode_frame(body))

    def record(kind, payload, position):
        append(encode_record(fold.history.log, position, kind, payload))

    append(claims.seed(None, claims.new_history("", 1, "first"), 1, "first"))
    record("commit", encode_facts(farm.journal), fold.history.position.next())
    packed = replace(fold.history.copy(), base=list(pack(farm.cluster.as_facts())), tail=[])
    writer = SnapshotWriter(farm.cluster.as_facts(), packed.position)
    writer.pack_some()
    writer.note_read_back(fold.history, 1)
    append(writer.next_frames())
    record("handover", encode(Handover("h2")), fold.history.position.next())
    head = Identity("h2", "second", farm.now, "head", "host", "host:8088", "1")
    record("presence", encode(Presence(head, 3, packed.log, packed.changed, 1)), Position(0, "second", 0))
    append(claims.claim(fold.history, 2, "second"))
    folder.mkdir()
    (folder / "journal").write_bytes(encode(journal))
    (folder / "backup").write_bytes(b"".join(to_archive(packed)))
    (folder / "contents.json.gz").write_bytes(gzip.compress(json.dumps(contents(folder)).encode(), mtime=0))


write_sample(Path(__file__).parent / "samples" / sys.argv[1])
