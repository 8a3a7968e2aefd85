"""The decision table: what becomes of a turn's state at one target."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from replaystate.replay.binding import Binding, Setting
from replaystate.replay.cures import Cured
from replaystate.replay.match import Fit, Match
from replaystate.replay.outcomes import Reason
from replaystate.replay.profiles import Profile, ProfileBook, Resolved
from replaystate.replay.records import Turn
from replaystate.wires import digests
from replaystate.wires.base import Wire
from replaystate.wires.message import Kind, Message
from replaystate.wires.state import Holder, Piece


class Options(NamedTuple):
    keep_unknown_state: bool = False
    observe: bool = False
    never_demote: bool = False


@dataclass(frozen=True, slots=True)
class Destination:
    """All that a turn's fate depends on, besides the history before it."""

    wire: Wire
    target: Resolved
    cured: Cured
    options: Options
    setting: Setting
    stateless: bool
    upstreams: tuple[str, ...]
    book: ProfileBook

    @property
    def profile(self) -> Profile:
        return self.cured.profile

    def issued(self, turn: Turn) -> bool:
        if self.book.resolve(turn.origin).issuer != self.target.issuer:
            return False
        if not (self.upstreams and turn.upstream) or turn.upstream in self.upstreams:
            return True
        return turn.asked is not None and turn.asked.upstreams == self.upstreams


@dataclass(slots=True)
class Case:
    turn: Turn
    match: Match
    to: Destination
    binding: Binding | None


def _carrier_changed(case: Case) -> bool:
    return case.match.fit is not Fit.EXACT


def _issuer_mismatch(case: Case) -> bool:
    return not case.to.issued(case.turn)


def _scope_mismatch(case: Case) -> bool:
    return case.to.book.resolve(case.turn.origin).scope != case.to.target.scope


def _unsupported(case: Case) -> bool:
    profile = case.to.profile
    return not profile.replays or all(p.shape in profile.rejects for p in case.turn.pieces)


def _quarantined(case: Case) -> bool:
    return is_quarantined(case.turn, case.to.cured)


def _prefix_changed(case: Case) -> bool:
    if case.binding is None or case.to.profile.binding != "checked":
        return False
    return not case.binding.admits(case.turn, case.match.seen.message.parts)


def _no_blob(case: Case) -> bool:
    if not case.to.profile.needs_blob or not any(map(_is_summary, case.turn.pieces)):
        return False
    message = case.match.seen.message
    return not (case.turn.stored and _can_look_up(case.to, message, case.turn))


GATES: list[tuple[Reason, Callable[[Case], bool]]] = [
    (Reason.CARRIER_CHANGED, _carrier_changed),
    (Reason.ISSUER_MISMATCH, _issuer_mismatch),
    (Reason.SCOPE_MISMATCH, _scope_mismatch),
    (Reason.UNSUPPORTED, _unsupported),
    (Reason.QUARANTINED, _quarantined),
    (Reason.PREFIX_CHANGED, _prefix_changed),
    (Reason.NO_BLOB, _no_blob),
]


def refusal(case: Case) -> Reason | None:
    """Why a captured turn's state may not be sent. The first gate that closes says."""
    for reason, is_closed in GATES:
        if is_closed(case):
            return reason
    return None


def is_quarantined(turn: Turn, cured: Cured) -> bool:
    return (turn.asked.prepared_at if turn.asked else turn.stored_at) < cured.quarantined_before


def has_all_item_ids(message: Message, turn: Turn | None) -> bool:
    """Whether the text and calls still have the ids that tie them to their reasoning."""
    ids = [part.item_id for part in message.parts if part.size or part.kind is Kind.REFERENCE]
    if turn is None:
        return all(ids)
    issued = set(turn.item_ids)
    return not issued or all(digests.of_id(item_id) in issued for item_id in ids)


def is_private(piece: Piece) -> bool:
    """Opaque, or an id under which a provider keeps something opaque."""
    return bool(piece.opaque or (piece.id and piece.shape != "reasoning_text_item"))


def unknown_refusal(message: Message, to: Destination) -> Reason | None:
    """Why the private state of a turn that was never captured may not stay."""
    private = list(filter(is_private, message.pieces))
    if not to.options.keep_unknown_state or not all(reads(to, piece) for piece in private):
        return Reason.UNKNOWN_STATE
    if to.cured.quarantines_unknown:
        return Reason.UNKNOWN_STATE
    if to.profile.needs_blob and any(map(_is_summary, message.pieces)):
        return None if _can_look_up(to, message, None) else Reason.NO_BLOB
    return None


def reads(to: Destination, piece: Piece) -> bool:
    """Whether a piece that was never captured has a shape that this target reads."""
    profile, shape = to.profile, piece.shape
    if not profile.replays or shape not in to.wire.shapes or shape in profile.rejects:
        return False
    if profile.reads is not None and shape not in profile.reads:
        return False
    if shape == "reasoning_details" and piece.opaque and profile.formats:
        entries = piece.value if type(piece.value) is list else []
        formats = [entry.get("format") for entry in entries if type(entry) is dict]
        known = [name for name in formats if type(name) is str and name != "unknown"]
        return all(name.startswith(profile.formats) for name in known)
    return True


def _is_summary(piece: Piece) -> bool:
    is_block = piece.holder is Holder.BLOCK
    return is_block and not piece.opaque and piece.shape != "reasoning_text_item"


def _can_look_up(to: Destination, message: Message, turn: Turn | None) -> bool:
    """Whether the provider would find these summaries' reasoning by their ids."""
    summaries = filter(_is_summary, turn.pieces if turn else message.pieces)
    return (
        not to.stateless
        and to.profile.item_ids != "absent"
        and all(piece.id for piece in summaries)
        and has_all_item_ids(message, turn)
    )
