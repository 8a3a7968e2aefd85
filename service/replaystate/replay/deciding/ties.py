"""How state is tied to the item after it and, by item ids, to what the provider has stored."""

from msgspec.structs import replace

from replaystate.replay.deciding.destination import Destination
from replaystate.replay.records import Turn
from replaystate.wires import digests
from replaystate.wires.message import Message, Part
from replaystate.wires.piece import Piece


def are_intact(message: Message, turn: Turn | None) -> bool:
    """Whether the text and calls still have their ids. Without a turn, any id will do."""
    if turn and [part.id_digest for part in message.parts] == turn.item_ids:
        return True
    if any(piece.is_reference for piece in message.pieces):
        return True  # Clients send calls without ids after a reference, and that is accepted.
    ids = [part.id_digest for part in message.parts if part.size or part.kind == "reference"]
    if turn is None:
        return all(ids)
    if not turn.item_ids:
        return True
    if len(ids) <= len(turn.openings) and turn.pieces[-1:] and turn.pieces[-1].offset:
        return False  # Items were merged, and will be cut again around the reasoning.
    issued = set(turn.item_ids)
    followers = {piece.follower for piece in turn.pieces} & issued - _lost_items(message, turn)
    return issued.issuperset(ids) and followers <= _ids(message.parts)


def lacks_blob(to: Destination, message: Message, turn: Turn | None) -> bool:
    """Whether the target needs ciphertext that is missing, and cannot look it up by id."""
    if not to.profile.needs_blob:
        return False
    pieces = (turn or message).pieces
    summaries = [piece for piece in pieces if not piece.opaque and piece.is_summary]
    if summaries and len(summaries) < len(pieces):  # One that was cut short is not sent anyway.
        summaries = [p for p in summaries if p.follower or p.holder != "block"]
    return bool(summaries) and not (
        (turn is None or turn.stored)
        and not to.terms.stateless
        and to.profile.item_ids != "absent"
        and all(piece.id for piece in summaries)
        and are_intact(message, turn)
    )


def sendable(to: Destination, message: Message, turn: Turn | None) -> list[Piece]:
    """The turn's state, or else the message's own, as far as what follows it allows."""
    pieces = (turn or message).pieces
    if not to.wire.has_item_ids:  # A message that ends in signed state is refused.
        is_strict = to.profile.needs_blob
        return [p for p in pieces if p.follower or p.holder != "block" or not is_strict]
    if to.profile.item_ids != "free":  # Reasoning is refused without the item that followed it.
        lost = {b"", *(_lost_items(message, turn) if turn else ())}
        pieces = [piece for piece in pieces if piece.follower not in lost]
    references = {piece.id: piece for piece in message.pieces if piece.is_reference}
    if references and turn and turn.stored and not to.terms.stateless:
        pieces = [_as_reference(piece, references.get(piece.id)) for piece in pieces]
    return pieces


def remove(to: Destination, message: Message, pieces: list[Piece]) -> tuple[Message, list[Piece]]:
    """Take the ids off a turn. Reasoning keeps its own before an item that cannot lose its id."""
    parts = [to.wire.without_item_id(part) for part in message.parts]
    kept = _ids(parts) if to.profile.item_ids == "paired" else set()
    pieces = [piece if piece.follower in kept else piece.without_id() for piece in pieces]
    return message.with_parts(parts), pieces


def _lost_items(message: Message, turn: Turn) -> set[bytes]:
    """The ids of the hosted items that the client left out."""
    if not turn.hosted or message.hosted_count >= len(turn.hosted):
        return set()
    return set(turn.hosted) - _ids(message.parts) - {digests.NO_ID}


def _ids(parts: list[Part]) -> set[bytes]:
    return {part.id_digest for part in parts if part.id_digest}


def _as_reference(piece: Piece, reference: Piece | None) -> Piece:
    return replace(piece, path=reference.path, json=reference.json) if reference else piece
