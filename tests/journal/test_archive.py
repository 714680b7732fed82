import pytest
from msgspec.msgpack import encode

from rmbus.journal.archive import from_archive, to_archive
from rmbus.journal.frames import FORMAT, JournalError
from tests.journal.examples import commit, founded, running


def archive_of(history):
    return b"".join(to_archive(history))


def test_an_archive_rebuilds_the_cluster():
    world, a = running("a")
    commit(world)
    history = from_archive(archive_of(a.replica.history))
    assert history == a.replica.history
    assert list(history.build().as_facts()) == list(a.replica.cluster.as_facts())


def test_every_cut_and_every_changed_byte_is_noticed():
    data = archive_of(founded().history)
    for at in range(len(data)):
        for damaged in (data[:at], data[:at] + bytes([data[at] ^ 0x40]) + data[at + 1 :]):
            with pytest.raises(JournalError, match="damaged"):
                from_archive(damaged)


def test_a_newer_format_is_refused_by_name():
    data = archive_of(founded().history).replace(b"format %d" % FORMAT, b"format %d" % (FORMAT + 1), 1)
    with pytest.raises(JournalError, match=f"format {FORMAT + 1}.*upgrade"):
        from_archive(data)


@pytest.mark.parametrize(
    ("field", "value", "complaint"),
    [("lineage", [], "damaged"), ("base", b"junk", "damaged"), ("tail", [(2, encode([["unheard_of"]]))], "upgrade")],
)
def test_a_right_checksum_does_not_excuse_wrong_content(field, value, complaint):
    history = founded().history
    setattr(history, field, value)
    with pytest.raises(JournalError, match=complaint):
        from_archive(archive_of(history))
