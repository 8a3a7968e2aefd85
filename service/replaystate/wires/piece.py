"""One value of state, and its place in a turn."""

from typing import Literal

import msgspec

from replaystate.wires import digests
from replaystate.wires.access import value_at, without
from replaystate.wires.exact_json import Json, dump, parse_dumped
from replaystate.wires.state import PART_SIGNATURES, readable_values

_MAX_COPIES = 20  # Each is searched for in all the others. No gateway makes so many.

Holder = Literal[
    "block",  # Nothing: it is a block or an item of its own.
    "message",
    "carrier",  # The text or call that ends at the piece's offset.
    "hosted",  # The part that is neither, at the piece's offset and rank.
]
"""What a piece of state sits on. Records store these names."""


class Piece(msgspec.Struct, array_like=True, gc=False):
    """One value of state and where it sits. Stored records hold these: only append fields."""

    holder: Holder
    path: tuple[str, ...]  # The keys from the holder to the value. For a block, its shape.
    json: bytes
    opaque: int = 0  # The size of the opaque values in it.
    id: bytes = b""  # The digest of a Responses item's id.
    offset: int = 0  # How many calls and visible characters precede it.
    rank: int = 0  # How many hosted parts at that offset precede it.
    follower: bytes = b""  # The digest of the next item's id. Empty if no item follows.

    @property
    def shape(self) -> str:
        return self.path[0 if self.path[0] == "extra_content" else -1]

    def parse(self) -> Json:
        return parse_dumped(self.json)

    @property
    def is_reference(self) -> bool:
        return self.shape == "reference"

    @property
    def is_private(self) -> bool:
        """Opaque, or an id under which a provider keeps something opaque."""
        return bool(self.opaque or (self.id and self.is_summary))

    @property
    def is_summary(self) -> bool:
        """It lacks the ciphertext or signature that state of its shape comes with."""
        if self.holder == "block":
            return not self.opaque and self.shape != "reasoning_text_item"
        return not self.opaque and self.path in (("thinking_blocks",), ("reasoning_details",))

    @property
    def may_trail(self) -> bool:
        """Whether providers put state of its shape after the content that it belongs to."""
        return self.shape == "reasoning_text_item" or self.shape in PART_SIGNATURES

    @property
    def is_thinking_block(self) -> bool:
        return self.shape == "thinking"

    def formats(self) -> list[str]:
        """The upstream dialects that OpenRouter names for the opaque values."""
        entries = self.parse() if self.shape == "reasoning_details" and self.opaque else None
        names = [value_at(entry, ("format",)) for entry in entries] if type(entries) is list else []
        return [name for name in names if type(name) is str and name != "unknown"]

    def without_id(self) -> "Piece":
        if not self.id or self.is_reference:
            return self
        return msgspec.structs.replace(self, json=dump(without(self.parse(), "id")), id=b"")

    @classmethod
    def of(cls, holder: Holder, path: tuple[str, ...], value: Json) -> "Piece":
        return cls(holder, path, dump(value))


def reasoning_of(pieces: list[Piece]) -> str:
    """All readable reasoning, once: gateways repeat it in several fields of one message."""
    blocks: list[str] = []
    copies: list[str] = []
    for piece in pieces:
        texts = readable_values(piece.parse(), piece.path[-1])
        if piece.holder == "block":
            blocks += ["".join(texts)] if texts and piece.shape == "thinking_chunk" else texts
        elif texts:
            copies.append("\n\n".join(texts))
    texts = list(dict.fromkeys(filter(None, ("\n\n".join(blocks), *copies))))
    if 1 < len(texts) <= _MAX_COPIES:
        squeezed = {digests.squeeze(text): text for text in reversed(texts)}
        whole = [t for s, t in squeezed.items() if not any(s in o and s != o for o in squeezed)]
        texts = [text for text in texts if text in whole]
    return "\n\n".join(texts)
