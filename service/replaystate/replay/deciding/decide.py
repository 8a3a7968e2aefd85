"""The decision table for captured turns. The first row that fits a turn applies."""

from collections.abc import Callable

from msgspec import Struct

from replaystate.replay.deciding import ties
from replaystate.replay.deciding.binding import Binding
from replaystate.replay.deciding.decision import Decision
from replaystate.replay.deciding.destination import Destination
from replaystate.replay.deciding.unknown import decide_unknown
from replaystate.replay.matching.carrier import hosted_ids
from replaystate.replay.matching.index import Lookup
from replaystate.replay.matching.joined import owners_if_joined
from replaystate.replay.matching.sighting import Fit, Match
from replaystate.replay.outcomes import Action, Reason
from replaystate.replay.records import Turn
from replaystate.wires.message import Message
from replaystate.wires.piece import reasoning_of


class Case(Struct, gc=False):
    """A captured turn, as a request shows it."""

    turn: Turn
    fit: Fit
    message: Message
    to: Destination
    binding: Binding | None


def _carrier_changed(case: Case) -> bool:
    return case.fit != "exact"


def _issuer_mismatch(case: Case) -> bool:
    return not case.to.issued(case.turn)


def _scope_mismatch(case: Case) -> bool:
    return not case.to.shares_scope(case.turn)


def _unsupported(case: Case) -> bool:
    profile = case.to.profile
    if profile.rejects and all(piece.shape in profile.rejects for piece in case.turn.pieces):
        return True
    return not profile.replays


def _quarantined(case: Case) -> bool:
    return case.to.cured.quarantines(case.turn)


def _prefix_changed(case: Case) -> bool:
    if case.binding is None or case.to.profile.binding != "checked":
        return False
    return not case.binding.admits(case.to.wire, case.turn, case.message.parts)


def _no_blob(case: Case) -> bool:
    return ties.lacks_blob(case.to, case.message, case.turn)


GATES: list[tuple[Reason, Callable[[Case], bool]]] = [
    (Reason.CARRIER_CHANGED, _carrier_changed),
    (Reason.ISSUER_MISMATCH, _issuer_mismatch),
    (Reason.SCOPE_MISMATCH, _scope_mismatch),
    (Reason.UNSUPPORTED, _unsupported),
    (Reason.QUARANTINED, _quarantined),
    (Reason.PREFIX_CHANGED, _prefix_changed),
    (Reason.NO_BLOB, _no_blob),
]


def decide(
    match: Match, message: Message, to: Destination, lookup: Lookup, binding: Binding | None
) -> Decision:
    if message.pieces and message.is_empty:
        return Decision(Action.DROPPED, Reason.ORPHANED)
    if match.fit == "ambiguous":
        return Decision(Action.DROPPED, Reason.AMBIGUOUS)
    turn = match.stateful_turn
    own = turn.opaque if turn and match.fit == "exact" else ()
    if len(message.opaque) > len(own) and _stays_joined(message, to, lookup, binding):
        return Decision(Action.KEPT, Reason.CARRIER_CHANGED, message.pieces)
    if turn is None:
        return decide_unknown(match, to, lookup)
    case = Case(turn, match.fit, message, to, binding)
    for reason, is_closed in GATES:
        if is_closed(case):
            return _fall_back(case, reason)
    return _restore(case)


def _stays_joined(
    message: Message, to: Destination, lookup: Lookup, binding: Binding | None
) -> bool:
    """Joined answers are sent as they came where each could be, or a hook would do them harm."""
    if not to.options.keep_unknown_state or len(message.sources) > 1:
        return False
    # Each later answer is bound to what the first is, and to the unchanged answers between.
    cases = [
        Case(turn, "exact", message, to, None if number else binding)
        for number, turn in enumerate(owners_if_joined(message, lookup))
    ]
    return bool(cases) and not any(is_closed(case) for case in cases for _, is_closed in GATES)


def _fall_back(case: Case, reason: Reason) -> Decision:
    if case.message.refers:
        # A reference is an id, which is refused without its reasoning item's.
        references = [piece for piece in case.message.pieces if piece.is_reference]
        if references:
            return Decision(Action.KEPT, reason, references)
    reasoning = "" if reason is Reason.UNSUPPORTED else reasoning_of(case.turn.pieces)
    return Decision(Action.DROPPED, reason, reasoning=reasoning)


def _restore(case: Case) -> Decision:
    turn, message = case.turn, case.message
    if turn.hosted and _has_lost_its_places(turn, message):
        return _fall_back(case, Reason.CARRIER_CHANGED)
    pieces = ties.sendable(case.to, message, turn)
    if turn.hosted and len(turn.hosted) != message.hosted_count:
        # With a hosted part gone, its signature could land on another.
        pieces = [piece for piece in pieces if piece.holder != "hosted"]
    if not pieces:
        return Decision(Action.DROPPED, Reason.ORPHANED)
    return Decision(Action.RESTORED, pieces=pieces)


def _has_lost_its_places(turn: Turn, message: Message) -> bool:
    """State is placed by counting hosted parts, so those of another answer must not come first."""
    hosted = hosted_ids(message.parts)
    is_shifted = len(hosted) > len(turn.hosted) and hosted[: len(turn.hosted)] != turn.hosted
    return is_shifted and any(piece.rank for piece in turn.pieces)
