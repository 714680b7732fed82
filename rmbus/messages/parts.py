"""Cutting a state into messages that fit the stream's limit, and joining them again."""

from collections.abc import Iterator
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from rmbus.messages.events import State, Window, WorkEntry

MAX_STREAM_BYTES = 2**20
_ENTRIES_IN_A_PART = 2000

Entry = TypeVar("Entry")


def encode_parts(state: State) -> list[bytes]:
    parts = list(cut_into_parts(state))
    return [encode_part(part, number, len(parts)) for number, part in enumerate(parts, 1)]


def cut_into_parts(state: State) -> Iterator[State]:
    """Each part takes a few milliseconds to find, however large the state is."""
    entries = len(state.work) + len(state.nodes) + sum(len(entry.granted) for entry in state.work)
    for share in _shares(state, entries // _ENTRIES_IN_A_PART + 1) if entries >= _ENTRIES_IN_A_PART else [state]:
        yield from _cut(share)


def encode_part(part: State, number: int, parts: int) -> bytes:
    return msgspec.json.encode(replace(part, part=number, parts=parts))


def join_parts(parts: list[State]) -> State:
    if len(parts) == 1:
        return parts[0]
    work: dict[tuple[str, str], WorkEntry] = {}
    for entry in (entry for part in parts for entry in part.work):
        whole = work.setdefault((entry.owner, entry.id), entry)
        if whole is not entry:
            whole.granted = whole.granted + entry.granted
            whole.evicting = whole.evicting + entry.evicting
            whole.ended = whole.ended + entry.ended
    windows: dict[str, Window] = {}
    for window in (window for part in parts for window in part.windows):
        if windows.setdefault(window.id, window) is not window:
            windows[window.id].nodes += window.nodes
    return replace(
        parts[0],
        parts=1,
        work=list(work.values()),
        nodes=[node for part in parts for node in part.nodes],
        orchestrators=[entry for part in parts for entry in part.orchestrators],
        windows=list(windows.values()),
    )


def _cut(state: State) -> Iterator[State]:
    size = len(msgspec.json.encode(state))
    # The margin leaves space for the part numbers to grow.
    if size <= MAX_STREAM_BYTES - 32:
        yield state
        return
    for share in _shares(state, 2 * size // MAX_STREAM_BYTES + 1):  # Entries differ in size, so it aims at half full.
        yield from _cut(share)


def _shares(state: State, count: int) -> Iterator[State]:
    work = state.work if len(state.work) != 1 else _halves_of_work(state.work[0])
    all_windows = state.windows if len(state.windows) != 1 else _halves_of_window(state.windows[0])
    for index in range(count):
        own, nodes, orchestrators, windows = (
            _slice(work, index, count),
            _slice(state.nodes, index, count),
            _slice(state.orchestrators, index, count),
            _slice(all_windows, index, count),
        )
        if own or nodes or orchestrators or windows:
            yield replace(state, work=own, nodes=nodes, orchestrators=orchestrators, windows=windows)


def _slice(entries: list[Entry], index: int, count: int) -> list[Entry]:
    return entries[len(entries) * index // count : len(entries) * (index + 1) // count]


def _halves_of_window(window: Window) -> list[Window]:
    half = len(window.nodes) // 2
    return (
        [replace(window, nodes=window.nodes[:half]), replace(window, nodes=window.nodes[half:])] if half else [window]
    )


def _halves_of_work(entry: WorkEntry) -> list[WorkEntry]:
    g, v, e = len(entry.granted) // 2, len(entry.evicting) // 2, len(entry.ended) // 2
    if not g + v + e:
        return [entry]
    return [
        replace(entry, granted=entry.granted[:g], evicting=entry.evicting[:v], ended=entry.ended[:e]),
        replace(entry, granted=entry.granted[g:], evicting=entry.evicting[v:], ended=entry.ended[e:]),
    ]
