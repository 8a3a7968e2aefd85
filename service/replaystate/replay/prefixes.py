"""The folds that a thread keeps, and how a new request finds the one that it continues."""

from collections.abc import Hashable

from blake3 import blake3
from msgspec import Struct

from replaystate.replay.fold import Checkpoint, Fold
from replaystate.replay.frame import Frame
from replaystate.wires.body import Cut

_FOLDS_KEPT = 8  # Sub-agents and Route's candidates each continue a prefix of their own.
_BYTES_PER_ENTRY = 200
_PARSED_GROWTH = 8


class Mark(Struct, gc=False):
    """A place in a request from which a later one with the same bytes up to there can go on."""

    cut: Cut
    hasher: blake3  # Has read those bytes, which are not kept. It is the fastest on long input.
    token: bytes  # Random: a Capture or a cure may change how the same bytes are prepared.
    checkpoint: Checkpoint


class Prefix(Struct, eq=False):
    key: Hashable
    frame: Frame
    fold: Fold
    marks: list[Mark] = []

    @property
    def size(self) -> int:
        fold = self.fold
        entries = len(fold.splicer.edits) + 2 * len(fold.outcomes) + len(fold.repairs)
        entries += len(fold.lookup.consulted)
        head = sum(end - start for start, end in self.marks[-1].cut.spans.values())
        fixed = 4000 * len(self.marks)
        return fixed + fold.splicer.weight + entries * _BYTES_PER_ENTRY + head * _PARSED_GROWTH


class Prefixes:
    """A prefix is taken out while it is in use, so that a failed call leaves none half changed."""

    def __init__(self) -> None:
        self._kept: list[Prefix] = []

    @property
    def size(self) -> int:
        return sum(prefix.size for prefix in self._kept)

    def keep(self, prefix: Prefix) -> None:
        if prefix.marks:
            self._kept = [*self._kept[1 - _FOLDS_KEPT :], prefix]

    def take_by_token(self, key: Hashable, token: bytes) -> Prefix | None:
        for prefix, mark in self._marks(key):
            if mark.token == token:
                return self._take(prefix, mark)
        return None

    def take_by_content(self, key: Hashable, request: bytes) -> Prefix | None:
        """The prefix that `request` shares the most bytes with. They are hashed only once."""
        view, hasher, hashed = memoryview(request), blake3(), 0
        best = None
        for prefix, mark in sorted(self._marks(key), key=lambda pair: pair[1].cut.offset):
            if mark.cut.offset > len(request):
                break
            hasher.update(view[hashed : mark.cut.offset])
            hashed = mark.cut.offset
            if hasher.digest() == mark.hasher.digest():
                best = prefix, mark
        return best and self._take(*best)

    def forget_after(self, keys: set[bytes]) -> None:
        """A new turn has these keys, so what was decided by looking one of them up may change."""
        for prefix in self._kept:
            consulted = prefix.fold.lookup.consulted
            if hits := [consulted[key] for key in keys if key in consulted]:
                prefix.marks = [m for m in prefix.marks if m.checkpoint.consulted <= min(hits)]
        self._kept = [prefix for prefix in self._kept if prefix.marks]

    def clear(self) -> None:
        self._kept = []

    def _marks(self, key: Hashable) -> list[tuple[Prefix, Mark]]:
        return [(p, mark) for p in self._kept if p.key == key for mark in p.marks]

    def _take(self, prefix: Prefix, mark: Mark) -> Prefix:
        self._kept.remove(prefix)
        prefix.marks = [m for m in prefix.marks if m.cut.offset <= mark.cut.offset]
        prefix.fold.rewind(mark.checkpoint)
        return prefix
