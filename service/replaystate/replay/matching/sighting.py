"""What a request shows of a turn, and which captured turn that proved to be."""

from collections.abc import Iterator
from typing import Literal

from msgspec import Struct

from replaystate.replay.matching import demotion
from replaystate.replay.matching.carrier import call_digest, carrier_of, is_counter, issued_calls
from replaystate.replay.matching.index import Lookup
from replaystate.replay.records import Turn
from replaystate.wires.body import Item
from replaystate.wires.message import Message
from replaystate.wires.state import IN_CALL_ID

Fit = Literal[
    "exact",
    "changed",  # It is that turn, with another carrier.
    "repeated",  # It holds ids or state of a turn that the request has shown already.
    "ambiguous",
    "none",
]


class Sighting:
    """A message, without any demoted reasoning at its head, and what could identify it."""

    __slots__ = ("call_ids", "calls", "carrier", "demoted", "message")

    def __init__(self, message: Message, demoted: bytes = b"") -> None:
        self.message = message
        self.demoted = demoted
        self.carrier = carrier_of(message.parts)
        self.calls = issued_calls(message.parts)
        self.call_ids = [call_digest(call.call_id) for call in self.calls]

    def unique_call_ids(self) -> Iterator[bytes]:
        for call, digest in zip(self.calls, self.call_ids, strict=True):
            if digest and not is_counter(call.call_id):
                yield digest

    def item_ids(self) -> list[bytes]:
        return [p.id_digest for p in self.message.parts if p.id_digest and p.kind != "compaction"]

    def state_digests(self) -> list[bytes]:
        message = self.message
        return message.opaque + [p.id for p in message.pieces if p.id] if message.pieces else []

    def reasoning(self) -> bytes:
        """The digest of the readable reasoning that it holds in any form, if any."""
        return self.demoted or demotion.inline_digest(self.message)

    def has_unknown_state(self, lookup: Lookup) -> bool:
        """A signature in a call id does not count, since clients mangle ids."""
        pieces = self.message.pieces
        is_private = any(piece.is_private and piece.path != IN_CALL_ID for piece in pieces)
        return is_private and not any(map(lookup.has, self.state_digests()))

    def is_uncaptured(self, lookup: Lookup) -> bool:
        """Whether its own state, opaque or plain, shows it to be an answer that Capture missed."""
        if any(piece.is_private for piece in self.message.pieces):
            return self.has_unknown_state(lookup)
        digest = demotion.inline_digest(self.message)
        return bool(digest) and not lookup.has(digest)

    def keeps_ids(self, turn: Turn) -> bool:
        """A client may add or drop a call id, but not replace one."""
        if self.call_ids == turn.call_ids:
            return True
        pairs = zip(self.call_ids, turn.call_ids, strict=False)
        return all(a == b or not (a and b) for a, b in pairs)


class Match(Struct, gc=False):
    fit: Fit
    seen: Sighting
    turn: Turn | None = None

    @property
    def stateful_turn(self) -> Turn | None:
        """The captured turn, if it has state and this is its place in the request."""
        return self.turn if self.turn and self.turn.pieces and self.fit != "repeated" else None


class Found(Struct, gc=False):
    items: list[Item]
    match: Match
    through: int = 0  # The last segment of a turn that spans several.
