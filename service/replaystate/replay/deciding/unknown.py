"""Decides for a turn that has no stored state, so that what is inline is all there is."""

from replaystate.replay.deciding import ties
from replaystate.replay.deciding.decision import Decision
from replaystate.replay.deciding.destination import Destination
from replaystate.replay.matching.index import Lookup
from replaystate.replay.matching.sighting import Match
from replaystate.replay.outcomes import Action, Reason
from replaystate.wires.message import Message
from replaystate.wires.piece import Piece, reasoning_of


def decide_unknown(match: Match, to: Destination, lookup: Lookup) -> Decision:
    message = match.seen.message
    if not message.pieces:
        return Decision(None, pieces=_needed_fillers(message, to))
    if any(map(lookup.has, match.seen.state_digests())):  # Captured, and on another turn.
        changed = match.turn is not None and match.turn.carrier != match.seen.carrier
        return Decision(Action.DROPPED, Reason.CARRIER_CHANGED if changed else Reason.AMBIGUOUS)
    if any(piece.is_private for piece in message.pieces):
        return _private(message, to)
    return _plain(message, to)


def _needed_fillers(message: Message, to: Destination) -> list[Piece]:
    """A client's placeholders stay where it may know better what the target needs."""
    if not to.options.keep_unknown_state:
        return []
    if not to.profile.family and not to.cured.learned:
        return list(filter(to.reads, message.fillers))
    # The service never writes a thinking block, and some endpoints want an empty one.
    blocks = [piece for piece in message.fillers if piece.is_thinking_block]
    return [] if to.profile.needs_blob else list(filter(to.reads, blocks))


def _private(message: Message, to: Destination) -> Decision:
    if message.refers or _may_stay(message, to):
        if ties.lacks_blob(to, message, None) and not message.refers:
            return Decision(Action.DROPPED, Reason.NO_BLOB, reasoning=_reasoning(message, to))
        if pieces := list(filter(to.reads, ties.sendable(to, message, None))):
            return Decision(Action.KEPT, Reason.UNKNOWN_STATE, pieces)
        return Decision(Action.DROPPED, Reason.ORPHANED)
    # A plain field stands without its signature. The text in a signed block does not.
    fields = [p for p in message.pieces if p.holder == "message" and not p.opaque]
    kept = list(filter(to.reads, fields)) if _takes_plain_text(to) else []
    reasoning = "" if kept else _reasoning(message, to)
    return Decision(Action.STRIPPED, Reason.UNKNOWN_STATE, kept, reasoning)


def _plain(message: Message, to: Destination) -> Decision:
    """Plain reasoning is no secret, and stays wherever the target reads it."""
    read = list(filter(to.reads, message.pieces))
    if read and _takes_plain_text(to):
        return Decision(Action.KEPT, Reason.UNKNOWN_STATE, read)
    if not to.profile.replays:
        return Decision(Action.DROPPED, Reason.UNSUPPORTED)
    reason = Reason.NO_BLOB if read and to.profile.needs_blob else Reason.UNKNOWN_STATE
    return Decision(Action.DROPPED, reason, reasoning=_reasoning(message, to))


def _may_stay(message: Message, to: Destination) -> bool:
    allowed = to.options.keep_unknown_state and not to.cured.quarantines_unknown
    return allowed and any(to.reads(piece) for piece in message.pieces if piece.is_private)


def _takes_plain_text(to: Destination) -> bool:
    return not to.profile.needs_blob and not to.cured.quarantines_unknown


def _reasoning(message: Message, to: Destination) -> str:
    return reasoning_of(message.pieces) if to.profile.replays else ""
