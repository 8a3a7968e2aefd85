"""Puts pieces of state back among a turn's parts.

A piece remembers its place as an offset in the carrier, not as a block number, since clients
merge text, drop empty blocks and leave out hosted items.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from operator import attrgetter

from msgspec import Raw

from replaystate.wires import digests
from replaystate.wires.exact_json import Object
from replaystate.wires.fields import put_field
from replaystate.wires.message import Part
from replaystate.wires.piece import Piece

Placed = Piece | tuple[Part, list[Piece]]
"""A block of state, or a part with the state that sits on it."""

Split = Callable[[Part, list[int]], list[Part]]

_KIND = attrgetter("kind")


def place(parts: list[Part], pieces: list[Piece], split: Split) -> list[Placed]:
    waiting = [piece for piece in reversed(pieces) if piece.holder != "message"]  # A stack.
    by_id = "reference" in map(_KIND, parts)  # A reference hides its size.
    if waiting and waiting[0].offset and not by_id:
        parts = list(_split_at(parts, sorted({piece.offset for piece in waiting}), split))
    placed: list[Placed] = []
    offset = rank = 0
    for part in parts:
        held = []
        while waiting:
            if _precedes(waiting[-1], part, offset, rank, by_id=by_id):
                piece = waiting.pop()
                if piece.holder == "block":  # Any other has lost its part.
                    placed.append(piece)
            elif _sits_on(waiting[-1], part, offset, rank):
                held.append(waiting.pop())
            else:
                break
        placed.append((part, held))
        if waiting:
            offset, rank = advance(part, offset, rank)
    if waiting:
        placed += [piece for piece in reversed(waiting) if piece.holder == "block"]
    return placed


def _split_at(parts: list[Part], offsets: list[int], split: Split) -> Iterator[Part]:
    start = 0
    for part in parts:
        inside = offsets[bisect_right(offsets, start) : bisect_left(offsets, start + part.size)]
        yield from split(part, [offset - start for offset in inside]) if inside else [part]
        start += part.size


def advance(part: Part, offset: int, rank: int) -> tuple[int, int]:
    if part.size:
        return offset + part.size, 0
    return offset, rank + (part.kind == "hosted")


def dress(node: Object, pieces: list[Piece]) -> Object:
    """A message or block with these state fields, in the provider's own bytes."""
    for piece in pieces:
        node = put_field(node, piece.path, Raw(piece.json))
    return node


def _precedes(piece: Piece, part: Part, offset: int, rank: int, *, by_id: bool) -> bool:
    if by_id:
        return piece.follower == (part.id_digest or digests.NO_ID)
    if piece.holder == "carrier":
        return piece.offset <= offset
    if piece.offset != offset:  # Inside a text that cannot be cut, it goes before that text.
        return piece.offset < offset + part.size
    if piece.holder == "hosted":
        return part.size > 0
    is_issued = part.kind == "hosted" or (part.is_blank and bool(part.item_id))
    return part.size > 0 or part.kind == "call" or (is_issued and piece.rank <= rank)


def _sits_on(piece: Piece, part: Part, offset: int, rank: int) -> bool:
    if piece.holder == "carrier":
        return piece.offset <= offset + part.size and part.size > 0
    is_hosted = piece.holder == "hosted" and part.kind == "hosted"
    return is_hosted and (piece.offset, piece.rank) == (offset, rank)
