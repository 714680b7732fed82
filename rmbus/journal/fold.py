"""Decides which records count. Every reader of one journal decides alike, which is all the fencing there is."""

from rmbus.journal.frames import Assembler, Frame, Position
from rmbus.journal.history import History
from rmbus.journal.payloads import Claim, Handover, Seed, decode_payload


class Fold:
    """It is blind if retention has taken the journal's start and every snapshot, so that it can judge no record."""

    def __init__(self, history: History | None = None, *, is_blind: bool = False) -> None:
        self.history = history
        self.is_blind = is_blind
        self.handover: Handover | None = None  # Set while that is the last valid record.
        self._assembler = Assembler()

    def accept(self, frame: Frame) -> bytes | None:
        """The payload, if the frame completes a record that counts."""
        pieces = self._assembler.add(frame)
        if pieces is None:
            return None
        payload = b"".join(pieces)
        if frame.kind == "seed":
            seed = decode_payload(payload, Seed)
            if seed is None or not self._seed_counts(seed, frame.position):
                return None
            self.history, self.is_blind = seed.history, False
        elif self.history is None or not self._counts(self.history, frame, payload):
            return None
        # A reader that starts from a snapshot of this record never saw the earlier pieces.
        self._assembler.clear()
        self.handover = decode_payload(payload, Handover) if frame.kind == "handover" else None
        self.history.advance(frame.position, payload if frame.kind == "commit" else b"")
        return payload

    def _seed_counts(self, seed: Seed, position: Position) -> bool:
        if seed.blind:
            return True
        if self.history:
            return seed.after == self.history.position and position.term > self.history.position.term
        # A restore is made with every head stopped, so nobody is left to have judged it otherwise.
        return seed.after is None and (not self.is_blind or seed.history.restored == position.term)

    def _counts(self, history: History, frame: Frame, payload: bytes) -> bool:
        if frame.log != history.log:
            return False
        if frame.kind == "claim":
            is_latest = decode_payload(payload, Claim) == Claim(history.position)
            return is_latest and frame.position.term > history.position.term
        return frame.position == history.position.next()
