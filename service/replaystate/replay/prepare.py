"""Prepare: folds the part of a request that is new, and splices the result."""

from dataclasses import dataclass
from typing import NamedTuple

from replaystate.replay import splice
from replaystate.replay.book import ProfileBook, Resolved
from replaystate.replay.destination import Destination, Options
from replaystate.replay.fold import Progress
from replaystate.replay.outcomes import Action, Outcome, Reason, Repair, RepairKind
from replaystate.replay.prefixes import Mark
from replaystate.replay.records import Asked, Receipt, Sent, encode
from replaystate.replay.resume import Folded, fold_request
from replaystate.replay.splice import Edit
from replaystate.replay.targets import Target
from replaystate.replay.thread import Thread
from replaystate.wires.body import Body
from replaystate.wires.exact_json import dump


class ResumePoint(NamedTuple):
    token: bytes
    request_offset: int
    prepared_offset: int


@dataclass(slots=True)
class Prepared:
    request: bytes
    receipt: bytes  # To be sealed.
    outcomes: list[Outcome]
    new_outcomes: list[Outcome]
    counts: dict[tuple[Action, Reason], int]  # Of all outcomes.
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
    fold, body = folded.prefix.fold, folded.body
    outcomes, new_outcomes = fold.progress.tally.with_new_flagged(fold.outcomes)
    asking = _ask_for_ciphertext(fold.to, target, body)
    # Providers refuse a byte order mark.
    around = [edit for edit in (Edit(0, body.bom, b"") if body.bom else None, asking) if edit]
    before = [edit for edit in around if edit.end <= body.history_start]
    return Prepared(
        request if options.observe else _spliced(request, folded, before, around[len(before) :]),
        encode(_receipt(fold.to, fold.progress, now, asks=asking is not None)),
        outcomes,
        new_outcomes,
        dict(fold.progress.tally.counts),
        [*fold.repairs, *([Repair(RepairKind.CIPHERTEXT_REQUESTED, 0)] if asking else [])],
        [_resume_point(mark, before, observe=options.observe) for mark in folded.prefix.marks],
        fold.to.target,
    )


def _spliced(request: bytes, folded: Folded, before: list[Edit], after: list[Edit]) -> bytes:
    edits = folded.prefix.fold.splicer.edits
    if mark := folded.resumed_at:
        return splice.apply(request, mark.cut.offset, [*edits[mark.checkpoint.edits :], *after])
    return splice.apply(request, 0, [*before, *edits, *after])


def _resume_point(mark: Mark, before: list[Edit], *, observe: bool) -> ResumePoint:
    growth = 0 if observe else mark.checkpoint.growth + sum(edit.growth for edit in before)
    return ResumePoint(mark.token, mark.cut.offset, mark.cut.offset + growth)


def _ask_for_ciphertext(to: Destination, target: Target, body: Body) -> Edit | None:
    when = to.profile.request_ciphertext
    if when == "never" or (when == "when_storing" and not to.wire.relies_on_ids(body.fields)):
        return None
    asked = to.wire.ask_for_ciphertext(target.url, body.fields)
    if not asked:
        return None
    name, value = asked
    if span := body.spans.get(name):
        return Edit(span.start, span.end, dump(value))
    return Edit(body.closing, body.closing, b",%b:%b" % (dump(name), dump(value)))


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
    sent = 0 if to.options.observe else progress.sent | asks * Sent.CIPHERTEXT_REQUEST.value
    return Receipt(to.target.origin.model, asked, context.unmatched, sent, to.cured.learned)
