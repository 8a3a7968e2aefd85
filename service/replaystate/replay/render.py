"""Carries out the decision for one turn, and writes the items that are sent for it."""

from dataclasses import dataclass, field

from msgspec import structs

from replaystate.replay import derived
from replaystate.replay.binding import Binding
from replaystate.replay.decide import (
    Case,
    Destination,
    is_private,
    reads,
    refusal,
    unknown_refusal,
)
from replaystate.replay.errors import ForeignConversation
from replaystate.replay.index import COMPACTION, Lookup
from replaystate.replay.match import Fit
from replaystate.replay.outcomes import Action, Reason, RepairKind
from replaystate.replay.records import Sent, Turn
from replaystate.replay.repair import Draft, Repairer
from replaystate.replay.segments import Found
from replaystate.wires import digests
from replaystate.wires.exact_json import Json
from replaystate.wires.message import Kind, Message, Part
from replaystate.wires.state import ID_SEPARATOR, Holder, Piece, reasoning_of


@dataclass(slots=True)
class Rendered:
    items: list[Json] = field(default_factory=list)
    parts: list[Part] = field(default_factory=list)
    opaque: list[bytes] = field(default_factory=list)
    outcomes: list[tuple[Action, Reason]] = field(default_factory=list)
    repairs: list[RepairKind] = field(default_factory=list)
    sent: int = 0
    restored_bytes: int = 0


def compaction_marks(part: Part) -> list[bytes]:
    blob = part.block.get("encrypted_content")
    marks = [digests.of_opaque(blob)] if type(blob) is str and blob else []
    return [*marks, digests.of_id(part.item_id)] if part.item_id else marks


class TurnRenderer:
    def __init__(self, found: Found, to: Destination, lookup: Lookup) -> None:
        self._items = found.items
        self._match = found.match
        self._message = found.match.seen.message
        self._to = to
        self._lookup = lookup
        self._result = Rendered()
        self._refers = False  # Some public item is only a reference to a stored one.

    def render(self, binding: Binding | None) -> Rendered:
        self._check_conversation()
        result, wire = self._result, self._to.wire
        repairer = Repairer(self._to)
        for draft in self._drafts(binding):
            if draft.message.is_empty and draft.message.pieces and not draft.pieces:
                continue  # It held only state.
            repairer.repair(draft)
            items, parts = wire.write(draft.message, draft.pieces)
            result.items += items
            result.parts += parts
        result.repairs += repairer.done
        result.sent |= repairer.sent
        return result

    def _check_conversation(self) -> None:
        for part in self._message.parts:
            if part.kind is Kind.COMPACTION:
                what, marks = "a compaction item", compaction_marks(part)
            elif part.kind is Kind.REFERENCE:
                what, marks = "a referenced item", [digests.of_id(part.item_id)]
                self._refers = True
            else:
                continue
            for mark in marks:
                issuers = [*self._lookup.all(COMPACTION + mark), *self._lookup.all(mark)]
                if issuers and not any(map(self._to.issued, issuers)):
                    index = next(
                        i.index for i in self._items if i.value.get("id") == part.block.get("id")
                    )
                    raise ForeignConversation(
                        f"request.{self._to.wire.history_field}[{index}]", what
                    )

    def _drafts(self, binding: Binding | None) -> list[Draft]:
        match, message = self._match, self._message
        turn = match.turn
        if message.is_empty and message.pieces:
            return self._fall_back(Action.DROPPED, Reason.ORPHANED)
        if match.fit is Fit.AMBIGUOUS:
            return self._fall_back(Action.DROPPED, Reason.AMBIGUOUS)
        if turn is None or not turn.pieces or match.fit is Fit.REPEATED:
            return self._uncaptured()
        self._message = derived.without_folded(self._to.wire, self._without_id_suffixes(turn), turn)
        reason = refusal(Case(turn, match, self._to, binding))
        if reason is None:
            return self._restore(turn)
        if self._refers:
            return self._keep(reason, [p for p in message.pieces if p.shape == "reference"])
        reasoning = "" if reason is Reason.UNSUPPORTED else reasoning_of(turn.pieces)
        return self._fall_back(None, reason, reasoning)

    def _restore(self, turn: Turn) -> list[Draft]:
        inline, result = self._message.pieces, self._result
        pieces = self._followed(turn.pieces)
        if len(turn.hosted) != sum(part.kind is Kind.HOSTED for part in self._message.parts):
            pieces = [piece for piece in pieces if piece.holder is not Holder.HOSTED]
        if not pieces:
            return self._fall_back(Action.DROPPED, Reason.ORPHANED)
        result.outcomes.append((Action.RESTORED, Reason.UNSPECIFIED))
        trailing = {piece.id for piece in inline if piece.id and not piece.follower}
        if trailing and not trailing <= {piece.id for piece in turn.pieces}:
            result.outcomes.append((Action.DROPPED, Reason.ORPHANED))
        references = {piece.id: piece for piece in inline if piece.shape == "reference"}
        if references and turn.stored and not self._to.stateless:
            pieces = [_as_reference(piece, references.get(piece.id)) for piece in pieces]
        result.opaque = turn.opaque
        result.sent |= Sent.STATE.value
        result.restored_bytes = sum(len(piece.json) for piece in pieces)
        return [Draft(self._regrouped(), pieces, turn)]

    def _uncaptured(self) -> list[Draft]:
        """No stored state applies, so what is inline is all there is."""
        message, to, match = self._message, self._to, self._match
        if not message.pieces:
            own = match.turn if match.turn and not match.turn.pieces else None
            own = own if own and match.fit is Fit.EXACT and to.issued(own) else None
            return [Draft(part, self._fillers(part), own) for part in self._messages()]
        marks = (*message.opaque, *(piece.id for piece in message.pieces if piece.id))
        if any(map(self._lookup.has, marks)):  # Captured state, on a turn that is not its own.
            changed = match.turn and match.turn.carrier != match.seen.carrier
            return self._fall_back(
                Action.DROPPED, Reason.CARRIER_CHANGED if changed else Reason.AMBIGUOUS
            )
        read = [piece for piece in message.pieces if reads(to, piece)]
        private = any(map(is_private, message.pieces))
        reason = unknown_refusal(message, to) if private and not self._refers else None
        if private and reason is None:
            kept = self._followed(read)
            return (
                self._keep(Reason.UNKNOWN_STATE, kept)
                if kept
                else self._fall_back(Action.DROPPED, Reason.ORPHANED)
            )
        if to.profile.needs_blob or to.cured.quarantines_unknown:
            plain = []
        else:
            # Text that came with a signature is not valid without it.
            plain = [
                p for p in read if not private or (p.holder is Holder.MESSAGE and not p.opaque)
            ]
        if plain:
            return self._keep(
                Reason.UNKNOWN_STATE, plain, Action.STRIPPED if private else Action.KEPT
            )
        if reason is None:
            reason = Reason.NO_BLOB if read and to.profile.needs_blob else Reason.UNKNOWN_STATE
        reasoning = reasoning_of(message.pieces) if to.profile.replays else ""
        action = Action.STRIPPED if private and reason is Reason.UNKNOWN_STATE else None
        return self._fall_back(action, reason, reasoning)

    def _keep(
        self, reason: Reason, pieces: list[Piece], action: Action = Action.KEPT
    ) -> list[Draft]:
        result = self._result
        result.outcomes.append((action, reason))
        if pieces and not self._refers:
            result.sent |= (Sent.STATE | Sent.UNKNOWN_STATE).value
        if any(piece.opaque for piece in pieces):
            result.opaque = self._message.opaque
        messages = self._messages()
        if len(messages) == 1:
            return [Draft(messages[0], pieces)]
        wanted = {(piece.path, piece.json) for piece in pieces}
        return [Draft(m, [p for p in m.pieces if (p.path, p.json) in wanted]) for m in messages]

    def _fall_back(self, action: Action | None, reason: Reason, reasoning: str = "") -> list[Draft]:
        """Remove all state. Without an `action`, it is named for what became of the reasoning."""
        to = self._to
        messages = self._messages()
        demoted = None
        if reasoning and to.profile.demote and not to.options.never_demote:
            first = next((at for at, m in enumerate(messages) if not m.is_empty), 0)
            if demoted := derived.demote(to.wire, messages[first], reasoning):
                messages[first] = demoted
        self._result.outcomes.append(
            (action or (Action.DEMOTED if demoted else Action.DROPPED), reason)
        )
        return [Draft(message, [], lost_state=True) for message in messages]

    def _messages(self) -> list[Message]:
        """Regrouped if they are a captured turn's, and otherwise as the client has them."""
        match, wire = self._match, self._to.wire
        has_state = match.turn is not None and bool(match.turn.pieces)
        if len(self._items) == 1 or not wire.has_messages:
            return [self._message]
        if has_state and match.fit is Fit.EXACT:
            return [self._regrouped()]
        messages = [wire.read([item.value]) for item in self._items]
        if match.seen.demoted:
            at = next(at for at, message in enumerate(messages) if not message.is_empty)
            length = dict(derived.heads(messages[at]))[match.seen.demoted]
            rest = derived.without_head(wire, messages[at], length)
            messages[at : at + 1] = [] if rest.is_empty else [rest]
        if match.turn and has_state:
            messages = [derived.without_folded(wire, m, match.turn) for m in messages]
        return messages

    def _regrouped(self) -> Message:
        message = self._message
        if len(self._items) == 1 or not self._to.wire.has_messages:
            return message
        self._result.repairs.append(RepairKind.REGROUPED)
        return message.with_parts([part for part in message.parts if not part.is_blank])

    def _followed(self, pieces: list[Piece]) -> list[Piece]:
        """Where ids are paired, reasoning is refused without the item that followed it."""
        if self._to.profile.item_ids == "free" or self._to.wire.has_messages:
            return pieces
        turn = self._match.turn
        present = {digests.of_id(part.item_id) for part in self._message.parts}
        lost = set(turn.hosted) - present - {digests.of_id("")} if turn else set()
        return [piece for piece in pieces if piece.follower and piece.follower not in lost]

    def _fillers(self, message: Message) -> list[Piece]:
        """A client may know what an unknown target needs, so its placeholders stay."""
        to = self._to
        is_unknown = (
            to.options.keep_unknown_state and not to.profile.family and not to.cured.learned
        )
        return [piece for piece in message.fillers if reads(to, piece)] if is_unknown else []

    def _without_id_suffixes(self, turn: Turn) -> Message:
        """What a client left of a signature in a call id may be too short to look like one."""
        message = self._message
        if not any(ID_SEPARATOR in part.call_id for part in message.parts):
            return message
        if not any(piece.shape == "call_id" for piece in turn.pieces):
            return message
        wire = self._to.wire
        return message.with_parts(
            [
                wire.with_call_id(part, part.call_id.partition(ID_SEPARATOR)[0])
                if part.call_id
                else part
                for part in message.parts
            ]
        )


def _as_reference(piece: Piece, reference: Piece | None) -> Piece:
    return structs.replace(piece, path=reference.path, json=reference.json) if reference else piece
