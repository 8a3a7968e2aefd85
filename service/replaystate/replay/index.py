"""Finds a thread's turns by their digests, in constant time."""

from collections.abc import Callable, Sequence

from replaystate.replay.records import Turn

LINK = b"link"
OPENING = b"opening"
STATEFUL = b"stateful"
COMPACTION = b"compaction"


def keys_of(turn: Turn) -> set[bytes]:
    """Every key under which a turn is found. Matching builds the same keys from a request."""
    keys = {COMPACTION + mark for mark in turn.compactions}
    carrier = turn.carrier
    if not carrier:
        return keys
    call_ids = [mark for mark in turn.call_ids if mark]
    keys.update((carrier,), call_ids, turn.item_ids, turn.opaque, turn.reissued)
    keys.update([OPENING + opening for opening in turn.openings])
    keys.update([piece.id for piece in turn.pieces if piece.id])
    if call_ids:
        keys.add(carrier + b"".join(turn.call_ids))
    if turn.pieces:
        keys.add(carrier + STATEFUL)
    if turn.reasoning:
        keys.update((turn.reasoning, carrier + turn.reasoning))
    if asked := turn.asked:
        keys.update((carrier + asked.chain, carrier + LINK + asked.link))
        keys.update([mark + asked.link for mark in call_ids])
    return keys


class Index:
    def __init__(self) -> None:
        self.turns: dict[bytes, list[Turn]] = {}
        self.damaged: list[Callable[[bytes], bool]] = []

    def add(self, turn: Turn) -> set[bytes]:
        keys = keys_of(turn)
        for key in keys:
            if key in self.turns:
                self.turns[key].append(turn)
            else:
                self.turns[key] = [turn]
        return keys


class Lookup:
    """Reads the index, and notes each key whose answer a new turn could change.

    A prepared prefix stays valid until a turn is captured under a key that it consulted.
    """

    def __init__(self, index: Index) -> None:
        self._turns = index.turns
        self._damaged = index.damaged
        self.consulted: dict[bytes, int] = {}  # In the order of first use.

    def all(self, key: bytes) -> Sequence[Turn]:
        self.consulted.setdefault(key, len(self.consulted))
        return self._turns.get(key, ())

    def only(self, key: bytes) -> Turn | None:
        turns = self._turns.get(key, ())
        if len(turns) > 1:
            return None
        self.consulted.setdefault(key, len(self.consulted))
        return turns[0] if turns else None

    def has(self, key: bytes) -> bool:
        if key in self._turns:
            return True
        self.consulted.setdefault(key, len(self.consulted))
        return False

    @property
    def has_damage(self) -> bool:
        return bool(self._damaged)

    def is_damaged(self, lookup: bytes) -> bool:
        return any(is_for(lookup) for is_for in self._damaged)
