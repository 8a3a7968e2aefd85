"""Carries out the decision for one turn, and writes the items that are sent for it."""

from msgspec import Struct

from replaystate.replay.deciding.binding import Binding
from replaystate.replay.deciding.decide import decide
from replaystate.replay.deciding.decision import Decision
from replaystate.replay.deciding.destination import Destination
from replaystate.replay.deciding.foreign import check_readable
from replaystate.replay.deciding.repair import Draft, Repairer
from replaystate.replay.matching import demotion
from replaystate.replay.matching.index import Lookup
from replaystate.replay.matching.sighting import Found, Match, Sighting
from replaystate.replay.outcomes import Action, Reason, RepairKind
from replaystate.replay.records import Sent, Turn
from replaystate.wires.base import Wire
from replaystate.wires.exact_json import Json
from replaystate.wires.message import Message, Part
from replaystate.wires.piece import Piece

_OWN_STATE = Sent.STATE.value
_UNKNOWN_STATE = (Sent.STATE | Sent.UNKNOWN_STATE).value


class Rendered(Struct, gc=False):
    items: list[Json] = []
    parts: list[Part] = []
    opaque: list[bytes] = []
    outcomes: list[tuple[Action, Reason]] = []
    repairs: list[RepairKind] = []
    sent: int = 0
    restored_bytes: int = 0


def render(found: Found, to: Destination, lookup: Lookup, binding: Binding | None) -> Rendered:
    if not to.options.observe:
        check_readable(found, to, lookup)
    match, wire, result = found.match, to.wire, Rendered()
    turn = match.stateful_turn
    whole = demotion.without_traces(wire, match.seen.message, turn) if turn else match.seen.message
    decision = decide(match, whole, to, lookup, binding)
    if len(found.items) == 1 or not wire.has_messages:
        messages = [whole]
    elif turn and match.fit == "exact":
        messages = [whole.with_parts([part for part in whole.parts if not part.is_blank])]
    else:
        messages = _apart(found, wire)
    if found.through or (
        wire.has_messages and len(messages) < len(found.items) and match.fit == "exact"
    ):
        result.repairs.append(RepairKind.REGROUPED)
    if decision.reasoning and to.profile.demote and not to.options.never_demote:
        _demote(decision, messages, wire)
    _account(result, match, decision)
    if turn and match.fit == "exact" and _ends_in_orphan(found, wire, turn):
        result.outcomes.append((Action.DROPPED, Reason.ORPHANED))
    repairer = Repairer(to)
    for draft in _drafts(match, decision, messages, to):
        repairer.repair(draft)
        items, parts = wire.write(draft.message, draft.pieces)
        result.items += items
        result.parts += parts
    result.repairs += repairer.done
    result.sent |= repairer.sent
    return result


def _apart(found: Found, wire: Wire) -> list[Message]:
    """The turn's messages as the client has them, since they do not add up to a captured one."""
    match = found.match
    messages = [wire.read([item.value]) for item in found.items]
    if match.seen.demoted:
        at = _first_with_content(messages)
        length = dict(demotion.heads(messages[at]))[match.seen.demoted]
        rest = demotion.without_head(wire, messages[at], length)
        messages[at : at + 1] = [] if rest.is_empty else [rest]
    if turn := match.stateful_turn:
        cleaned = [demotion.without_traces(wire, message, turn) for message in messages]
        pairs = zip(messages, cleaned, strict=True)
        return [after for before, after in pairs if before.is_empty or not after.is_empty]
    return messages


def _demote(decision: Decision, messages: list[Message], wire: Wire) -> None:
    at = _first_with_content(messages)
    if demoted := demotion.demote(wire, messages[at], decision.reasoning):
        messages[at] = demoted
        if decision.action is Action.DROPPED:
            decision.action = Action.DEMOTED


def _account(result: Rendered, match: Match, decision: Decision) -> None:
    if decision.action is None:
        return
    result.outcomes.append((decision.action, decision.reason))
    message, turn = match.seen.message, match.stateful_turn
    if turn and decision.action is Action.RESTORED:
        result.opaque, result.sent = turn.opaque, _OWN_STATE
        for piece in decision.pieces:
            result.restored_bytes += len(piece.json)
    elif decision.pieces and not message.refers:  # No cure takes references away.
        result.sent = _UNKNOWN_STATE
        result.opaque = message.opaque if decision.action is Action.KEPT else []


def _ends_in_orphan(found: Found, wire: Wire, turn: Turn) -> bool:
    """Whether the last item is another answer's state, which goes with the turn's inline state."""
    message, last = found.match.seen.message, found.items[-1].value
    if len(found.items) == 1 or not message.pieces or message.parts[-1].block is last:
        return False
    trailing = Sighting(wire.read([last]))
    if not (trailing.message.is_empty and trailing.message.pieces):
        return False
    own = {*turn.opaque, *turn.reissued, *(piece.id for piece in turn.pieces), turn.reasoning}
    return own.isdisjoint(
        [*trailing.state_digests(), demotion.inline_digest(trailing.message) or None]
    )


def _drafts(
    match: Match, decision: Decision, messages: list[Message], to: Destination
) -> list[Draft]:
    action, pieces, turn = decision.action, decision.pieces, match.turn
    if action is Action.RESTORED:
        return [Draft(messages[0], pieces, turn)]
    is_own = action is None and match.fit == "exact" and turn is not None and to.issued(turn)
    lost_state = action is not None and not pieces
    drafts = []
    for message, own in zip(messages, _share(pieces, messages), strict=True):
        if own or not (message.pieces and message.is_empty):  # Else it held only state.
            # Written anew, so that the result is the same whether or not state was inline.
            message.edited |= lost_state and to.wire.has_messages
            drafts.append(Draft(message, own, turn if is_own else None, lost_state))
    return drafts


def _share(kept: list[Piece], messages: list[Message]) -> list[list[Piece]]:
    """Each message's part of the inline state that stays. A copied block goes out only once."""
    wanted = {(piece.path, piece.json) for piece in kept}
    shares: list[list[Piece]] = [[] for _ in messages]
    for at in sorted(range(len(messages)), key=lambda at: messages[at].is_empty) if kept else ():
        for piece in (*messages[at].fillers, *messages[at].pieces):
            if (piece.path, piece.json) in wanted:
                shares[at].append(piece)
                if piece.holder == "block" and piece.is_private:
                    wanted.remove((piece.path, piece.json))
    return shares


def _first_with_content(messages: list[Message]) -> int:
    return next((at for at, message in enumerate(messages) if not message.is_empty), 0)
