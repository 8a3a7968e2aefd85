"""Prepare: folds the part of a request that is new, and splices the result."""

from dataclasses import dataclass
from hashlib import sha256
from typing import NamedTuple

from replaystate.replay import splice
from replaystate.replay.binding import Setting
from replaystate.replay.cures import cures_for
from replaystate.replay.decide import Destination, Options
from replaystate.replay.errors import CorruptState
from replaystate.replay.fold import MARKS_KEPT, Checkpoint, Fold, Progress
from replaystate.replay.outcomes import Action, Outcome, Reason, Repair, RepairKind
from replaystate.replay.prefixes import Mark, Prefix
from replaystate.replay.profiles import ProfileBook, Resolved
from replaystate.replay.records import CURE_LOOKUP, Asked, Receipt, encode
from replaystate.replay.splice import Edit
from replaystate.replay.targets import Target, with_model
from replaystate.replay.thread import Thread
from replaystate.wires import WIRES
from replaystate.wires.base import Wire
from replaystate.wires.body import Body, Item, read_body
from replaystate.wires.errors import BadInput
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
    prefix, body, start = folded
    fold, progress = prefix.fold, prefix.fold.progress
    outcomes, new_outcomes = progress.tally.with_new_flagged(fold.outcomes)
    asking = _ask_for_ciphertext(fold.to, body)
    repairs = [*fold.repairs, *([Repair(RepairKind.CIPHERTEXT_REQUESTED, 0)] if asking else [])]
    edits = _edits_outside(body, asking)
    head = [edit for edit in edits if prefix.marks and edit.end <= prefix.marks[0].cut.offset]
    if start:
        edits = [*fold.splicer.edits[start.checkpoint.edits :], *edits[len(head) :]]
    else:
        edits = (
            sorted([*fold.splicer.edits, *edits], key=lambda edit: edit.start)
            if edits
            else fold.splicer.edits
        )
    head_growth = sum(len(edit.data) - (edit.end - edit.start) for edit in head)
    points = [
        ResumePoint(
            mark.token,
            mark.cut.offset,
            mark.cut.offset + (0 if options.observe else head_growth + mark.checkpoint.growth),
        )
        for mark in prefix.marks
    ]
    return Prepared(
        request
        if options.observe
        else splice.apply(request, start.cut.offset if start else 0, edits),
        encode(_receipt(fold.to, progress, now)),
        outcomes,
        new_outcomes,
        dict(progress.tally.counts),
        repairs,
        points,
        fold.to.target,
    )


class Folded(NamedTuple):
    prefix: Prefix
    body: Body
    resumed_at: Mark | None  # Set if the caller left out the bytes before it.


def fold_request(
    thread: Thread,
    book: ProfileBook,
    target: Target,
    request: bytes,
    options: Options,
    *,
    wire_name: str = "",
    resume: bytes = b"",
) -> Folded | None:
    wire = WIRES[wire_name or book.locate(target).origin.wire]
    if any(is_for(CURE_LOOKUP) for is_for in thread.index.damaged):
        raise CorruptState
    key = (wire.name, target, options)
    prefixes = thread.prefixes
    prefix = (
        prefixes.take_by_token(key, resume) if resume else prefixes.take_by_content(key, request)
    )
    if prefix:
        mark = prefix.marks[-1]
        rest = memoryview(request)[0 if resume else mark.cut.offset :]
        body = read_body(rest, wire.history_field, mark.cut)
        if _destination(thread, book, wire, target, options, body) == prefix.fold.to:
            _advance(prefix, body, rest)
            if not prefix.fold.far_calls:
                prefixes.keep(prefix)
                return Folded(prefix, body, mark if resume else None)
    if resume:
        return None
    body = read_body(request, wire.history_field)
    to = _destination(thread, book, wire, target, options, body)
    prefix = Prefix(key, Fold(to, thread.index))
    if body.head is None:
        prefix.fold.take_lone(body.fields.get(wire.history_field))
    _advance(prefix, body, memoryview(request))
    if prefix.fold.far_calls:
        prefix = Prefix(key, Fold(to, thread.index, prefix.fold.far_calls))
        prefix.fold.run(body.items, lambda *_: None)
    prefixes.keep(prefix)
    return Folded(prefix, body, None)


def _advance(prefix: Prefix, body: Body, data: memoryview) -> None:
    """Fold the items of `data`, which starts at the prefix's last mark."""
    last = prefix.marks[-1] if prefix.marks else None
    hasher = last.hasher.copy() if last else sha256()
    origin = hashed = last.cut.offset if last else 0

    def mark(item: Item, checkpoint: Checkpoint) -> None:
        nonlocal hashed
        hasher.update(data[hashed - origin : item.end - origin])
        hashed = item.end
        prefix.marks.append(Mark(body.cut_after(item), hasher.copy(), hasher.digest(), checkpoint))

    prefix.fold.run(body.items, mark)
    del prefix.marks[:-MARKS_KEPT]


def _destination(
    thread: Thread, book: ProfileBook, wire: Wire, target: Target, options: Options, body: Body
) -> Destination:
    wire.check_request(body.fields, has_history=body.head is not None)
    try:
        preamble = wire.preamble(body.fields)
    except BadInput as error:
        raise error.within("request") from None
    resolved = book.locate(with_model(target, body.fields.get("model")))
    return Destination(
        wire,
        resolved,
        cures_for(resolved, thread.cures, book),
        options,
        Setting.of(preamble),
        preamble.stateless,
        preamble.upstreams,
        book,
    )


def _ask_for_ciphertext(to: Destination, body: Body) -> Edit | None:
    asked = to.profile.request_ciphertext and to.wire.ask_for_ciphertext(body.fields)
    if not asked:
        return None
    name, value = asked
    if span := body.spans.get(name):
        return Edit(span.start, span.end, dump(value))
    return Edit(body.closing, body.closing, b",%b:%b" % (dump(name), dump(value)))


def _edits_outside(body: Body, asking: Edit | None) -> list[Edit]:
    """The edits outside the history. Providers refuse a byte order mark."""
    return [edit for edit in (Edit(0, body.bom, b"") if body.bom else None, asking) if edit]


def _receipt(to: Destination, progress: Progress, now: int) -> Receipt:
    context, binding = progress.context, progress.really_sent or progress.binding
    asked = Asked(
        prepared_at=now,
        setting=context.setting,
        chain=context.chain,
        link=context.link,
        parent=context.parent.id if context.parent else b"",
        prefix=binding.prefix if binding else b"",
        followed=binding.last_thinking if binding else b"",
        upstreams=to.upstreams,
        tally=progress.tally.recorded(),
    )
    sent = 0 if to.options.observe else progress.sent
    return Receipt(to.target.origin.model, asked, context.unmatched, sent, to.cured.learned)
