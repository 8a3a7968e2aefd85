"""Finds a thread's turns by their digests, in constant time."""

from collections.abc import Callable, Sequence

from replaystate.replay.matching.keys import keys_of
from replaystate.replay.records import Turn


class Index:
    def __init__(self) -> None:
        self.turns: dict[bytes, Sequence[Turn]] = {}
        self.damaged: list[Callable[[bytes], bool]] = []

    def add(self, turn: Turn) -> set[bytes]:
        keys = keys_of(turn)
        alone = (turn,)  # Most keys name one turn, and can share this.
        for key in keys:
            holders = self.turns.setdefault(key, alone)
            if type(holders) is list:
                holders.append(turn)
            elif holders is not alone:
                self.turns[key] = [*holders, turn]
        return keys

    def is_damaged(self, lookup: bytes) -> bool:
        """Whether a record that failed to open may have had this lookup."""
        return bool(self.damaged) and any(is_for(lookup) for is_for in self.damaged)


class Lookup:
    """Reads the index, and notes each key whose answer a new turn could change.

    A prepared prefix stays valid until a turn is captured under a key that it consulted.
    """

    def __init__(self, index: Index) -> None:
        self._turns = index.turns
        self._damaged = index.damaged
        self.is_damaged = index.is_damaged
        self.consulted: dict[bytes, int] = {}  # In the order of first use.

    def all(self, key: bytes) -> Sequence[Turn]:
        self.consulted.setdefault(key, len(self.consulted))
        return self._turns.get(key, ())

    def only(self, key: bytes) -> Turn | None:
        turns = self._turns.get(key, ())
        if len(turns) > 1:  # Several stay several.
            return None
        self.consulted.setdefault(key, len(self.consulted))
        return turns[0] if turns else None

    def has(self, key: bytes) -> bool:
        if key in self._turns:  # Turns are only added, so a hit stays a hit.
            return True
        self.consulted.setdefault(key, len(self.consulted))
        return False

    @property
    def has_damage(self) -> bool:
        return bool(self._damaged)
