"""Prepare: folds the part of a request that is new, and splices the result."""

from msgspec import Struct

from replaystate.replay.deciding.destination import Destination, Options
from replaystate.replay.folding import splice
from replaystate.replay.folding.cache import CachedFold
from replaystate.replay.folding.fold import Fold, Progress
from replaystate.replay.folding.tally import OutcomeKind, Recorded
from replaystate.replay.outcomes import Outcome, Repair, RepairKind
from replaystate.replay.profiles.book import ProfileBook, Resolved
from replaystate.replay.records import Asked, Receipt, Sent, encode
from replaystate.replay.resume import Folded, fold_request
from replaystate.replay.targets import Target
from replaystate.replay.thread import Thread

_ASKED = Sent.CIPHERTEXT_REQUEST.value


class ResumePoint(Struct, gc=False):
    token: bytes
    request_offset: int
    prepared_offset: int


class Prepared(Struct, gc=False):
    request: list[splice.Chunk]  # To be joined.
    receipt: bytes  # To be sealed.
    outcomes: list[Outcome]
    new_outcomes: list[Outcome]
    counts: dict[OutcomeKind, int]  # Of all outcomes.
    repairs: list[Repair]
    resume_points: list[ResumePoint]
    target: Resolved


def prepare(
    thread: Thread,
    book: ProfileBook,
    target: Target,
    request: bytes,
    options: Options,
    now: int,
    resume: bytes = b"",
) -> Prepared | None:
    """`now` is the database's clock. None if the fold cannot go on from the `resume` token."""
    folded = fold_request(thread, book, target, request, options, resume=resume)
    if folded is None:
        return None
    fold, frame = folded.cached.fold, folded.cached.frame
    outcomes, new_outcomes = fold.progress.tally.with_new_flagged(fold.outcomes, _reported(fold))
    asking = [Repair(RepairKind.CIPHERTEXT_REQUESTED, 0)] if frame.asks_for_ciphertext else []
    return Prepared(
        [request] if options.observe else _spliced(request, folded),
        encode(_receipt(fold.to, fold.progress, now, asks=frame.asks_for_ciphertext)),
        outcomes,
        new_outcomes,
        fold.progress.tally.counts.copy(),
        fold.repairs + asking,
        _resume_points(folded.cached, observe=options.observe),
        fold.to.target,
    )


def _reported(fold: Fold) -> Recorded:
    """The outcomes of the step before. After a change of target, they were those of other turns."""
    last = fold.progress.context.parent
    if last and last.asked and fold.to.issued(last) and fold.to.shares_scope(last):
        return last.asked.tally
    return ()


def _spliced(request: bytes, folded: Folded) -> list[splice.Chunk]:
    edits, frame = folded.cached.fold.splicer.edits, folded.cached.frame
    after = [edit.moved(folded.history_end) for edit in frame.after]
    if mark := folded.resumed_at:
        return splice.apply(
            request, mark.cut.offset, edits[mark.checkpoint.spliced.edits :] + after
        )
    return splice.apply(request, 0, frame.before + edits + after)


def _resume_points(cached: CachedFold, *, observe: bool) -> list[ResumePoint]:
    before = sum(edit.growth for edit in cached.frame.before)
    points = []
    for mark in cached.marks:
        growth = 0 if observe else before + mark.checkpoint.spliced.growth
        points.append(ResumePoint(mark.token, mark.cut.offset, mark.cut.offset + growth))
    return points


def _receipt(to: Destination, progress: Progress, now: int, *, asks: bool) -> Receipt:
    context, binding = progress.context, progress.really_sent or progress.binding
    asked = Asked(
        prepared_at=now,
        setting=context.setting,
        chain=context.chain,
        link=context.link,
        parent=context.parent.id if context.parent else b"",
        prefix=binding.prefix if binding else b"",
        followed=binding.last_thinking if binding else b"",
        compaction=binding.compaction if binding else b"",
        upstreams=to.terms.upstreams,
        tally=progress.tally.recorded(),
    )
    sent = 0 if to.options.observe else progress.sent | asks * _ASKED
    return Receipt(to.target.origin.model, asked, context.unmatched, sent, to.cured.learned)
