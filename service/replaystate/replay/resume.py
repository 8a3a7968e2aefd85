"""Folds a request, going on from the longest prefix of it that the thread has seen."""

from os import urandom

from blake3 import blake3
from msgspec import Struct

from replaystate.replay.book import ProfileBook
from replaystate.replay.destination import Options
from replaystate.replay.errors import CorruptState
from replaystate.replay.fold import MARKS_KEPT, Checkpoint, Fold
from replaystate.replay.frame import frame_of
from replaystate.replay.prefixes import Mark, Prefix
from replaystate.replay.records import CURE_LOOKUP
from replaystate.replay.targets import Target
from replaystate.replay.thread import Thread
from replaystate.wires import WIRES
from replaystate.wires.body import Body, Item, read_body


class Folded(Struct, gc=False):
    prefix: Prefix
    history_end: int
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
    if thread.index.is_damaged(CURE_LOOKUP):
        raise CorruptState
    key = (wire.name, target, options)
    prefixes = thread.prefixes
    prefix = (
        prefixes.take_by_token(key, resume) if resume else prefixes.take_by_content(key, request)
    )
    if prefix:
        mark = prefix.marks[-1]
        rest = memoryview(request)[0 if resume else mark.cut.offset :]
        body = read_body(rest, wire.history_field, mark.cut, prefix.frame.tail)
        if body.tail != prefix.frame.tail:
            prefix.frame = frame_of(body, wire, target, options, book, thread.cures)
        if prefix.frame.to == prefix.fold.to:
            _advance(prefix, body, rest)
            if not prefix.fold.far_calls:
                prefixes.keep(prefix)
                return Folded(prefix, body.history_end, mark if resume else None)
    if resume:
        return None
    body = read_body(request, wire.history_field)
    frame = frame_of(body, wire, target, options, book, thread.cures)
    prefix = Prefix(key, frame, Fold(frame.to, thread.index))
    if body.head is None:
        prefix.fold.take_lone(body.fields.get(wire.history_field))
    _advance(prefix, body, memoryview(request))
    if prefix.fold.far_calls:
        prefix = Prefix(key, frame, Fold(frame.to, thread.index, prefix.fold.far_calls))
        prefix.fold.run(body.items, lambda *_: None)
    prefixes.keep(prefix)
    return Folded(prefix, body.history_end, None)


def _advance(prefix: Prefix, body: Body, data: memoryview) -> None:
    """Fold the items of `data`, which starts at the prefix's last mark."""
    last = prefix.marks[-1] if prefix.marks else None
    hasher = last.hasher.copy() if last else blake3()
    origin = hashed = last.cut.offset if last else 0

    def mark(item: Item, checkpoint: Checkpoint) -> None:
        nonlocal hashed
        hasher.update(data[hashed - origin : item.end - origin])
        hashed = item.end
        prefix.marks.append(Mark(body.cut_after(item), hasher.copy(), urandom(16), checkpoint))

    prefix.fold.run(body.items, mark)
    del prefix.marks[:-MARKS_KEPT]
