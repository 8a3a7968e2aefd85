"""Digests the conversation before a turn, which tells equal turns apart."""

from hashlib import sha256

from msgspec import Struct

from replaystate.replay.records import Turn, Twin
from replaystate.wires import digests
from replaystate.wires.content import essence
from replaystate.wires.exact_json import Json

_UNMATCHED_KEPT = 64
_SHORT = 4


class Context(Struct, gc=False):
    """Blind to ids, cache markers and block shapes, so that it mostly survives a change of wire."""

    _setting: digests.Hasher
    _chain: digests.Hasher
    _link: digests.Hasher
    parent: Turn | None = None
    unmatched: bytes = b""

    @classmethod
    def empty(cls, setting: bytes) -> "Context":
        return cls(sha256(setting), sha256(), sha256())

    def copy(self) -> "Context":
        hashers = self._setting.copy(), self._chain.copy(), self._link.copy()
        return Context(*hashers, self.parent, self.unmatched)

    @property
    def setting(self) -> bytes:
        return self._setting.digest()[: digests.SIZE]

    @property
    def chain(self) -> bytes:
        return self._chain.digest()[: digests.SIZE]

    @property
    def link(self) -> bytes:
        return self._link.digest()[: digests.SIZE]

    def add_instructions(self, content: Json) -> None:
        self._setting.update(essence(content))

    def add_client(self, content: Json) -> None:
        said = essence(content)
        self._chain.update(said)
        self._link.update(said)

    def add_matched(self, turn: Turn) -> None:
        self._chain.update(b"\0turn" + turn.carrier)
        self._link = sha256(turn.id)
        self.parent = turn

    def add_unmatched(self, carrier: bytes, call_ids: list[bytes]) -> None:
        if carrier:
            self._chain.update(b"\0turn" + carrier)
            self._link.update(b"\0turn" + carrier)
            entry = _entry(carrier, call_ids)
            self.unmatched = (self.unmatched + entry)[-_UNMATCHED_KEPT * len(entry) :]


def twin_of(carrier: bytes, call_ids: list[bytes], unmatched: bytes) -> Twin:
    own = _entry(carrier, call_ids)
    entries = [unmatched[at : at + len(own)] for at in range(0, len(unmatched), len(own))]
    if own in entries:
        return Twin.SAME_CALL_IDS
    return Twin.SAME_CARRIER if any(e[:_SHORT] == own[:_SHORT] for e in entries) else Twin.NONE


def _entry(carrier: bytes, call_ids: list[bytes]) -> bytes:
    return carrier[:_SHORT] + digests.digest(*call_ids)[:_SHORT]
