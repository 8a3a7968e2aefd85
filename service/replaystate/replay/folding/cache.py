"""The folds that a thread keeps, and how a new request finds the one that it continues."""

from collections.abc import Hashable

from blake3 import blake3
from msgspec import Struct

from replaystate.replay.folding.fold import Checkpoint, Fold
from replaystate.replay.folding.frame import Frame
from replaystate.wires.body import Cut

_FOLDS_KEPT = 8  # For sub-agents, and as many again for Route's candidates.
_BYTES_PER_ENTRY = 200
_BYTES_PER_MARK = 4000
_PARSED_GROWTH = 8


class Mark(Struct, gc=False):
    """A place in a request from which a later one with the same bytes up to there can go on."""

    cut: Cut
    hasher: blake3  # Has read those bytes, which are not kept. It is the fastest on long input.
    token: bytes  # Random: a Capture or a cure may change how the same bytes are prepared.
    checkpoint: Checkpoint


class CachedFold(Struct, eq=False):
    key: Hashable
    frame: Frame
    fold: Fold
    marks: list[Mark] = []
    was_sent: bool = False  # Else only Route has asked for it.

    @property
    def size(self) -> int:
        fold = self.fold
        entries = len(fold.splicer.edits) + 2 * len(fold.outcomes) + len(fold.repairs)
        entries += len(fold.lookup.consulted)
        head = sum(end - start for start, end in self.marks[-1].cut.spans.values())
        fixed = _BYTES_PER_MARK * len(self.marks) + self.frame.size
        return fixed + fold.splicer.weight + entries * _BYTES_PER_ENTRY + head * _PARSED_GROWTH


class FoldCache:
    """A fold is taken out while it is in use, so that a failed call leaves none half changed."""

    def __init__(self) -> None:
        self._kept: list[CachedFold] = []

    @property
    def size(self) -> int:
        return sum(cached.size for cached in self._kept)

    def keep(self, cached: CachedFold) -> None:
        if cached.marks:
            rivals = [other for other in self._kept if other.was_sent == cached.was_sent]
            if len(rivals) >= _FOLDS_KEPT:
                self._kept.remove(rivals[0])
            self._kept.append(cached)

    def take_by_token(self, key: Hashable, token: bytes) -> CachedFold | None:
        for cached, mark in self._marks(key):
            if mark.token == token:
                return self._take(cached, mark)
        return None

    def take_by_content(self, key: Hashable, request: bytes) -> CachedFold | None:
        """The fold that `request` shares the most bytes with. They are hashed only once."""
        view, hasher, hashed = memoryview(request), blake3(), 0
        best = None
        for cached, mark in sorted(self._marks(key), key=lambda pair: pair[1].cut.offset):
            if mark.cut.offset > len(request):
                break
            hasher.update(view[hashed : mark.cut.offset])
            hashed = mark.cut.offset
            if hasher.digest() == mark.hasher.digest():
                best = cached, mark
        return best and self._take(*best)

    def forget_after(self, keys: set[bytes]) -> None:
        """A new turn has these keys, so what was decided by looking one of them up may change."""
        for cached in self._kept:
            consulted = cached.fold.lookup.consulted
            if hits := [consulted[key] for key in keys if key in consulted]:
                cached.marks = [m for m in cached.marks if m.checkpoint.consulted <= min(hits)]
        self._kept = [cached for cached in self._kept if cached.marks]

    def clear(self) -> None:
        self._kept = []

    def _marks(self, key: Hashable) -> list[tuple[CachedFold, Mark]]:
        return [(each, mark) for each in self._kept if each.key == key for mark in each.marks]

    def _take(self, cached: CachedFold, mark: Mark) -> CachedFold:
        self._kept.remove(cached)
        cached.marks = [m for m in cached.marks if m.cut.offset <= mark.cut.offset]
        cached.fold.rewind(mark.checkpoint)
        return cached
