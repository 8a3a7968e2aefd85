"""A thread's opened records, as storage's cache holds them."""

from collections.abc import Callable

from replaystate.replay.folding.cache import FoldCache
from replaystate.replay.matching.index import Index
from replaystate.replay.records import Cure, Turn, decode_record

_BYTES_PER_RECORD = 1300
_BYTES_PER_KEY = 110
_BYTES_PER_PIECE = 350


class Thread:
    """Not safe for concurrent use: storage holds a lock around each."""

    def __init__(self) -> None:
        self.turns: list[Turn] = []
        self.cures: list[Cure] = []
        self.index = Index()
        self.folds = FoldCache()
        self._record_bytes = 1000

    @property
    def size(self) -> int:
        """An estimate of the memory held, in bytes."""
        return self._record_bytes + self.folds.size

    def add(self, payload: bytes, stored_at: int, /) -> None:
        record: Turn | Cure = decode_record(payload)
        record.stored_at = stored_at
        self._record_bytes += len(payload) + _BYTES_PER_RECORD
        if isinstance(record, Cure):
            self.cures.append(record)
            self.folds.clear()
        elif not self._repeats(record):
            self.turns.append(record)
            keys = self.index.add(record)
            self.folds.forget_after(keys)
            self._record_bytes += len(keys) * _BYTES_PER_KEY + len(record.pieces) * _BYTES_PER_PIECE

    def add_damaged(self, is_for: Callable[[bytes], bool], /) -> None:
        self.index.damaged.append(is_for)
        self.folds.clear()
        self._record_bytes += _BYTES_PER_RECORD

    def _repeats(self, turn: Turn) -> bool:
        """One answer, captured again without its receipt, must not become its own rival."""
        if turn.asked or not turn.opaque:
            return False
        earlier = self.index.turns.get(turn.opaque[0], ())[:1]
        same = (turn.origin, turn.carrier, turn.opaque, turn.call_ids)
        return any((t.origin, t.carrier, t.opaque, t.call_ids) == same for t in earlier)
