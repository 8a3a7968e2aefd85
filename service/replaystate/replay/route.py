"""Route: which candidate must go on with an open tool loop, and what each would keep."""

from collections.abc import Sequence
from typing import NamedTuple

from replaystate.replay.deciding.destination import Destination, Options
from replaystate.replay.errors import ForeignConversation
from replaystate.replay.folding.fold import Progress
from replaystate.replay.matching.carrier import call_digest
from replaystate.replay.matching.index import Lookup
from replaystate.replay.outcomes import Action, Reason
from replaystate.replay.profiles.book import ProfileBook
from replaystate.replay.records import Turn
from replaystate.replay.resume import fold_request
from replaystate.replay.targets import Target
from replaystate.replay.thread import Thread
from replaystate.wires.errors import BadInput

_NOT_CAPTURED = (Reason.UNKNOWN_STATE, Reason.ORPHANED)


class CandidateFit(NamedTuple):
    kept_turns: int = 0
    lost_turns: int = 0
    kept_bytes: int = 0
    usable: bool = False


class Routing(NamedTuple):
    pinned: int | None
    fits: list[CandidateFit]


def route(
    thread: Thread, book: ProfileBook, wire: str, request: bytes, candidates: Sequence[Target]
) -> Routing:
    """`wire` is that of the request, or empty for that of the first candidate."""
    if not candidates:
        raise BadInput("candidates", "must not be empty")
    fits = []
    pins = []
    for number, candidate in enumerate(candidates):
        try:
            book.locate(candidate)
        except BadInput as error:
            field = error.field.replace("target", f"candidates[{number}]")
            raise BadInput(field, error.problem) from None
        try:
            name = wire or candidates[0].wire
            folded = fold_request(thread, book, candidate, request, Options(), routed_from=name)
        except ForeignConversation:
            fits.append(CandidateFit())
            continue
        assert folded, "only a resumed fold can miss"
        fold = folded.cached.fold
        progress, counts = fold.progress, fold.progress.tally.counts
        kept = counts.get((Action.RESTORED, Reason.UNSPECIFIED), 0)
        captured = sum(n for (_, reason), n in counts.items() if reason not in _NOT_CAPTURED)
        fits.append(CandidateFit(kept, captured - kept, progress.restored_bytes, usable=True))
        caller = _caller(progress, thread)
        if caller and (distance := _distance(caller, fold.to)) is not None:
            pins.append((distance, number))
    return Routing(min(pins)[1] if pins else None, fits)


def _caller(progress: Progress, thread: Thread) -> Turn | None:
    """The turn whose call the last item answers. The provider may hold it, and not the request."""
    if not progress.answered:
        return None
    call_id = progress.answered[-1]
    if not call_id or call_id in progress.call_ids:
        return progress.speaker
    earlier = Lookup(thread.index).only(call_digest(call_id))
    # A client may give a result an id where its call had none.
    return earlier or (None if progress.call_ids else progress.speaker)


def _distance(turn: Turn, to: Destination) -> int | None:
    """0 for the turn's own target, 1 for the same model under an issuer declared to be its own."""
    origin = to.target.origin
    if not to.issued(turn) or (origin.wire, origin.model) != (turn.origin.wire, turn.origin.model):
        return None
    return int(origin != turn.origin)
