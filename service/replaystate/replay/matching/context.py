"""Digests the conversation before a turn, which tells equal turns apart."""

from hashlib import sha256

from msgspec import Struct
from msgspec.structs import replace

from replaystate.replay.records import Turn, Twin
from replaystate.wires import digests
from replaystate.wires.content import essence
from replaystate.wires.exact_json import Json

_UNMATCHED_KEPT = 64
_SHORT = 4


class Context(Struct, gc=False):
    """Blind to ids, cache markers and block shapes, so that it mostly survives a change of wire."""

    _setting: digests.Hasher
    _said: digests.Hasher  # By the client, since the last turn.
    _chain: bytes = b""  # Up to and with that turn.
    _link: bytes = b""
    parent: Turn | None = None
    unmatched: bytes = b""

    @classmethod
    def empty(cls, setting: bytes) -> "Context":
        return cls(sha256(setting), sha256())

    def copy(self) -> "Context":
        return replace(self, _setting=self._setting.copy(), _said=self._said.copy())

    @property
    def setting(self) -> bytes:
        """The system prompt and tools."""
        return self._setting.digest()[: digests.SIZE]

    @property
    def chain(self) -> bytes:
        """The whole conversation."""
        return digests.digest(self._chain, self._said.digest())

    @property
    def link(self) -> bytes:
        """The last matched turn and everything since, which a trimmed head leaves alone."""
        return digests.digest(self._link, self._said.digest())

    def add_instructions(self, content: Json) -> None:
        self._setting.update(essence(content))

    def add_client(self, content: Json) -> None:
        self._said.update(essence(content))

    def add_matched(self, turn: Turn) -> None:
        self._chain, self._link, self._said = self.chain + turn.carrier, turn.id, sha256()
        self.parent = turn

    def add_unmatched(self, carrier: bytes, call_ids: list[bytes]) -> None:
        if carrier:
            self._chain, self._link = self.chain + carrier, self.link + carrier
            self._said = sha256()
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
