"""What is stored for a thread, and what a receipt holds. Storage seals both.

Records are MessagePack arrays that start with a tag naming their kind and version. They must stay
readable for ever, and so must the digests in them: append fields with defaults, or add a tag.
"""

from enum import IntEnum, IntFlag, auto
from typing import NamedTuple

import msgspec

from replaystate.replay.targets import Origin
from replaystate.wires.piece import Piece


class Asked(msgspec.Struct, array_like=True, gc=False):
    """What Prepare knew of the request that an answer replies to. Digests, and no text."""

    prepared_at: int  # The database's clock, in microseconds.
    setting: bytes  # The system prompt and tools.
    chain: bytes  # The whole conversation so far.
    link: bytes  # The last matched turn, and everything since.
    parent: bytes  # The id of that turn.
    prefix: bytes  # The exact content sent, where state is bound to it.
    followed: bytes  # The last opaque value sent.
    upstreams: tuple[str, ...]
    tally: tuple[tuple[int, int, int], ...]  # Action, reason and count of the outcomes.
    compaction: bytes = b""  # The last summary that the provider wrote, where state is bound.


class Twin(IntEnum):
    """How closely an answer resembles a turn in its own request that was never captured."""

    NONE = 0
    SAME_CARRIER = 1
    SAME_CALL_IDS = 2


class Turn(msgspec.Struct, array_like=True, tag="turn.1", eq=False, gc=False):
    id: bytes
    origin: Origin
    upstream: str
    stored: bool  # The provider can look its items up by id.
    asked: Asked | None
    twin: Twin
    carrier: bytes  # Empty if the answer only compacted the conversation.
    openings: list[bytes]  # The carrier up to each of its parts, for finding split turns.
    layout: list[int]  # How much text precedes each call.
    call_ids: list[bytes]  # Empty where the provider gave a call none.
    tools: bytes  # The digest of the calls' names.
    item_ids: list[bytes]  # Of the public items.
    hosted: list[bytes]  # The id of each hosted item, digested even if it is empty.
    compactions: list[bytes]
    pieces: list[Piece]
    opaque: list[bytes]  # The digests of the opaque values in the pieces,
    reissued: list[bytes]  # and of other ciphertexts of them.
    reasoning: bytes  # The digest of the text that the turn demotes to.
    own_think: list[bytes]  # `<think>` sections that the provider put in the public text.
    lead: bytes  # The turn's own content before its last block of state.
    stored_at: int = 0  # Filled in from the row.


class Sent(IntFlag):
    """What a prepared request held, and so which cures could change it."""

    STATE = auto()
    UNKNOWN_STATE = auto()
    BARE_TURN = auto()  # One that a placeholder would change.
    UNSIGNED_CALL = auto()
    LOOSE_ITEM_IDS = auto()
    REASONING_CONTENT = auto()
    REASONING = auto()
    CIPHERTEXT_REQUEST = auto()


class Cure(msgspec.Struct, array_like=True, tag="cure.1", gc=False):
    origin: Origin
    rejection: str
    rejected_at: int  # When the rejected request was prepared.
    quarantines: bool
    quarantines_unknown: bool
    repairs: tuple[str, ...]  # Keys of `LEARNABLE`.
    stored_at: int = 0  # Filled in from the row.


class Receipt(msgspec.Struct, array_like=True, tag="receipt.1", gc=False):
    model: str
    asked: Asked
    unmatched: bytes  # Short digests of the last turns that matched nothing.
    sent: int  # `Sent` flags. Zero in observe mode, where no cure changes the request.
    learned: tuple[str, ...]


class NewRecord(NamedTuple):
    """The arguments of storage's `append`."""

    payload: bytes
    identity: bytes
    lookup: bytes


CURE_LOOKUP = b"cure"

encode = msgspec.msgpack.Encoder().encode
decode_record = msgspec.msgpack.Decoder(Turn | Cure).decode
decode_receipt = msgspec.msgpack.Decoder(Receipt).decode
