"""Makes a turn acceptable to its target, once its state is decided."""

from msgspec import Struct
from msgspec.structs import replace

from replaystate.replay.deciding import ties
from replaystate.replay.deciding.destination import Destination
from replaystate.replay.outcomes import RepairKind
from replaystate.replay.profiles.profile import rejectable_among
from replaystate.replay.records import Sent, Turn
from replaystate.wires.access import without
from replaystate.wires.fields import put_field
from replaystate.wires.gateways import with_sentinel_detail, without_copies
from replaystate.wires.message import Message, Part
from replaystate.wires.piece import Piece
from replaystate.wires.state import SENTINEL

_BARE_TURN = Sent.BARE_TURN.value


class Draft(Struct, gc=False):
    """A message on its way out, with the state that it will carry."""

    message: Message
    pieces: list[Piece]
    turn: Turn | None = None  # Set if the pieces are all this turn's, as it was issued here.
    lost_state: bool = False


class Repairer:
    """Repairs the drafts of one turn, and notes what it did and what a cure could still change."""

    def __init__(self, to: Destination) -> None:
        self._to = to
        self.done: dict[RepairKind, None] = {}
        self.sent = 0

    def repair(self, draft: Draft) -> None:
        to = self._to
        if to.profile.rejects:
            self._remove_fields(draft)
        if to.profile.omit_copies and draft.turn:
            draft.pieces = without_copies(draft.pieces)
        if to.wire.has_item_ids:
            self._pair_item_ids(draft)
        if not to.wire.has_messages:
            self._lead_with_reasoning(draft)
        self._add_placeholder(draft)
        if to.wire.sentinel_path:
            self._add_sentinel(draft)
        if to.wire.has_messages:
            held = {*draft.message.shell, *[piece.shape for piece in draft.pieces]}
            self.sent |= rejectable_among(held)

    def _remove_fields(self, draft: Draft) -> None:
        rejects, message = self._to.profile.rejects, draft.message
        shapes = {piece.shape for piece in (*message.pieces, *message.fillers, *draft.pieces)}
        if not shapes.union(message.shell).isdisjoint(rejects):
            draft.pieces = [piece for piece in draft.pieces if piece.shape not in rejects]
            draft.message = replace(message, shell=without(message.shell, *rejects), edited=True)
            self.done[RepairKind.FIELD_REMOVED] = None

    def _pair_item_ids(self, draft: Draft) -> None:
        """An id ties an item to its reasoning, so a turn has all its ids or none."""
        message, rule = draft.message, self._to.profile.item_ids
        if message.refers:
            return
        if rule == "absent" or draft.lost_state:
            may_stay = False
        elif rule == "free":
            may_stay = True
            if draft.turn is None and any(part.size and part.item_id for part in message.parts):
                self.sent |= Sent.LOOSE_ITEM_IDS.value
        elif draft.turn:
            may_stay = not draft.pieces or ties.are_intact(message, draft.turn)
        else:
            is_tied = bool(draft.pieces) and all(piece.id for piece in draft.pieces)
            may_stay = is_tied and ties.are_intact(message, None)
        if not may_stay and any(
            [*(p.id_digest for p in message.parts), *(p.id for p in draft.pieces)]
        ):
            draft.message, pieces = ties.remove(self._to, message, draft.pieces)
            if (draft.message.parts, pieces) != (message.parts, draft.pieces):
                self.done[RepairKind.ITEM_IDS_REMOVED] = None
            draft.pieces = pieces

    def _lead_with_reasoning(self, draft: Draft) -> None:
        if not (self._to.profile.placeholder and draft.pieces):
            return
        call_end = _first_call_end(draft.message)
        if call_end and all(piece.offset >= call_end for piece in draft.pieces):
            draft.pieces = [replace(piece, offset=0, rank=0) for piece in draft.pieces]
            self.done[RepairKind.REASONING_MOVED] = None

    def _add_placeholder(self, draft: Draft) -> None:
        placeholder = self._to.wire.placeholder(draft.message, draft.pieces)
        if placeholder is None:
            return
        if self._to.profile.placeholder and placeholder.shape not in self._to.profile.rejects:
            draft.pieces = [placeholder, *draft.pieces]
            self.done[RepairKind.PLACEHOLDER] = None
        else:
            self.sent |= _BARE_TURN

    def _add_sentinel(self, draft: Draft) -> None:
        if self._to.profile.signs_every_part and not any(piece.opaque for piece in draft.pieces):
            parts = [p for p in draft.message.parts if p.kind != "call" and not p.is_blank]
            if parts:
                self._sign(draft, parts)
        calls = draft.message.calls
        if not calls:
            return
        call_end = _first_call_end(draft.message)
        for piece in draft.pieces:
            on_call = piece.holder == "carrier" and piece.offset == call_end
            # Older models sign the first part, whatever it is, and gateways sign the message.
            as_issued = piece.holder == "message" or (draft.turn and piece.offset < call_end)
            if piece.opaque and calls[0].essence and (on_call or as_issued):
                return
        if not self._to.profile.sentinel:
            self.sent |= Sent.UNSIGNED_CALL.value
            return
        if not self._to.profile.sentinel_in_details:
            self._sign(draft, calls[:1])
            return
        draft.pieces = with_sentinel_detail(draft.message, draft.pieces)
        self.done[RepairKind.SENTINEL] = None

    def _sign(self, draft: Draft, unsigned: list[Part]) -> None:
        path, parts = self._to.wire.sentinel_path, draft.message.parts
        signed = {id(p): replace(p, block=put_field(p.block, path, SENTINEL)) for p in unsigned}
        draft.message = draft.message.with_parts([signed.get(id(part), part) for part in parts])
        self.done[RepairKind.SENTINEL] = None


def _first_call_end(message: Message) -> int:
    """The offset at which the first call ends, or zero if there is none."""
    offset = 0
    for part in message.parts:
        offset += part.size
        if part.kind == "call":
            return offset if part.size else offset + 1
    return 0
