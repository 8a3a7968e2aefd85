"""Puts pieces of state back among a turn's parts.

A piece remembers its place as an offset in the carrier, not as a block number, since clients
merge text, drop empty blocks and leave out hosted items.
"""

from collections import deque
from collections.abc import Callable, Iterator

from msgspec import Raw

from replaystate.wires import digests
from replaystate.wires.exact_json import Object
from replaystate.wires.message import Kind, Part
from replaystate.wires.state import Holder, Piece, put_field

Placed = Piece | tuple[Part, list[Piece]]
"""A block of state, or a part with the state that sits on it."""


Split = Callable[[Part, int], tuple[Part, Part] | None]


def place(parts: list[Part], pieces: list[Piece], split: Split) -> Iterator[Placed]:
    waiting = deque(piece for piece in pieces if piece.holder is not Holder.MESSAGE)
    remaining = deque(parts)
    offset = rank = 0
    by_id = any(part.kind is Kind.REFERENCE for part in parts)  # A reference hides its size.
    while remaining:
        part = remaining.popleft()
        while waiting and _precedes(waiting[0], part, offset, rank, by_id=by_id):
            piece = waiting.popleft()
            if piece.holder is Holder.BLOCK:  # Any other has lost its part.
                yield piece
        inside = waiting[0].offset - offset if waiting else 0
        if 0 < inside < part.size and not by_id:
            if halves := split(part, inside):
                part = halves[0]
                remaining.appendleft(halves[1])
            elif waiting[0].holder is Holder.BLOCK:  # Better early than with nothing after it.
                yield waiting.popleft()
                remaining.appendleft(part)
                continue
        held = []
        while waiting and _sits_on(waiting[0], part, offset, rank):
            held.append(waiting.popleft())
        yield part, held
        offset, rank = advance(part, offset, rank)
    yield from (piece for piece in waiting if piece.holder is Holder.BLOCK)


def advance(part: Part, offset: int, rank: int) -> tuple[int, int]:
    if part.size:
        return offset + part.size, 0
    return offset, rank + (part.kind is Kind.HOSTED)


def dress(node: Object, pieces: list[Piece]) -> Object:
    """A message or block with these state fields, in the provider's own bytes."""
    for piece in pieces:
        node = put_field(node, piece.path, Raw(piece.json))
    return node


def _precedes(piece: Piece, part: Part, offset: int, rank: int, *, by_id: bool) -> bool:
    if by_id:
        return piece.follower == digests.of_id(part.item_id)
    if piece.holder is Holder.CARRIER:
        return piece.offset <= offset
    if piece.offset != offset:
        return piece.offset < offset
    if piece.holder is Holder.HOSTED:
        return part.size > 0
    is_issued = part.kind is Kind.HOSTED or (part.is_blank and bool(part.item_id))
    return part.size > 0 or (is_issued and piece.rank <= rank)


def _sits_on(piece: Piece, part: Part, offset: int, rank: int) -> bool:
    if piece.holder is Holder.CARRIER:
        return piece.offset <= offset + part.size and part.size > 0
    is_hosted = piece.holder is Holder.HOSTED and part.kind is Kind.HOSTED
    return is_hosted and (piece.offset, piece.rank) == (offset, rank)
