"""Folds a request, going on from the longest prefix of it that the thread has seen."""

from dataclasses import replace
from hashlib import sha256
from secrets import token_bytes
from typing import NamedTuple

from replaystate.replay.binding import Setting
from replaystate.replay.book import ProfileBook
from replaystate.replay.cures import cures_for
from replaystate.replay.destination import Destination, Options
from replaystate.replay.errors import CorruptState
from replaystate.replay.fold import MARKS_KEPT, Checkpoint, Fold
from replaystate.replay.prefixes import Mark, Prefix
from replaystate.replay.records import CURE_LOOKUP
from replaystate.replay.targets import Target, with_model
from replaystate.replay.thread import Thread
from replaystate.wires import WIRES
from replaystate.wires.base import Wire
from replaystate.wires.body import Body, Item, read_body
from replaystate.wires.errors import BadInput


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
        prefix.marks.append(Mark(body.cut_after(item), hasher.copy(), token_bytes(16), checkpoint))

    prefix.fold.run(body.items, mark)
    del prefix.marks[:-MARKS_KEPT]


def _destination(
    thread: Thread, book: ProfileBook, wire: Wire, target: Target, options: Options, body: Body
) -> Destination:
    wire.check_request(body.fields, has_history=body.head is not None)
    try:
        preamble = wire.preamble(body.fields)
    except BadInput as error:
        raise error.within("request", body.fields) from None
    resolved = book.locate(with_model(target, body.fields.get("model")))
    cured = cures_for(resolved, thread.cures, book)
    return Destination(
        wire,
        resolved,
        cured.profile,
        cured,
        options,
        Setting.of(preamble),
        replace(preamble, system=None, tools=()),
        book,
    )
