"""The facts that masters committed, read from the journal as a backup would read them."""

from rmbus.journal.fold import Fold
from rmbus.journal.frames import decode_frame
from rmbus.journal.packing import decode_facts


class CommittedFacts:
    """Calls `on_fact` once for each. A record counts even if its master died before it could read it back."""

    def __init__(self, on_fact):
        self._on_fact = on_fact
        self._fold = Fold()
        self._seen = set()

    def start_again(self):
        """The journal was wiped. The seed of the next one carries the last commits that were not read."""
        self._fold = Fold()

    def read(self, body):
        frame = body and decode_frame(body)
        if not frame or frame.kind not in ("seed", "claim", "commit", "handover") or self._fold.accept(frame) is None:
            return
        commits = self._fold.history.tail
        for commit in commits:
            if commit not in self._seen:
                self._seen.add(commit)
                for fact in decode_facts(commit[1]):
                    self._on_fact(fact)
        commits.clear()
