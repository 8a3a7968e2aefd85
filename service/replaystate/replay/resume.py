"""Folds a request, going on from the longest prefix of it that the thread has seen."""

from collections.abc import Callable
from os import urandom

from blake3 import blake3
from msgspec import Struct

from replaystate.replay.deciding.destination import Destination, Options
from replaystate.replay.errors import CorruptState
from replaystate.replay.folding.cache import CachedFold, Mark
from replaystate.replay.folding.fold import MARKS_KEPT, Checkpoint, Fold
from replaystate.replay.folding.frame import Frame, frame_of
from replaystate.replay.profiles.book import ProfileBook
from replaystate.replay.records import CURE_LOOKUP
from replaystate.replay.targets import Target
from replaystate.replay.thread import Thread
from replaystate.wires import WIRES
from replaystate.wires.body import Body, Item, read_body
from replaystate.wires.errors import MalformedJson


class Folded(Struct, gc=False):
    cached: CachedFold
    history_end: int
    resumed_at: Mark | None  # Set if the caller left out the bytes before it.


def fold_request(
    thread: Thread,
    book: ProfileBook,
    target: Target,
    request: bytes,
    options: Options,
    *,
    routed_from: str = "",
    resume: bytes = b"",
) -> Folded | None:
    """Route gives the request's own wire as `routed_from`, since a candidate's may differ."""
    wire = WIRES[routed_from or book.locate(target).origin.wire]
    if thread.index.is_damaged(CURE_LOOKUP):
        raise CorruptState
    key = (wire.name, target, options)
    cache, was_sent = thread.folds, not routed_from

    def read_frame(body: Body) -> tuple[Destination, Frame]:
        return frame_of(body, wire, target, options, book, thread.cures)

    cached = cache.take_by_token(key, resume) if resume else cache.take_by_content(key, request)
    if cached:
        mark = cached.marks[-1]
        rest = memoryview(request)[0 if resume else mark.cut.offset :]
        if body := _go_on(cached, rest, read_frame):
            cached.was_sent |= was_sent
            cache.keep(cached)
            return Folded(cached, body.history_end, mark if resume else None)
    if resume:
        return None
    body = read_body(request, wire.history_field)
    to, frame = read_frame(body)
    cached = CachedFold(key, frame, Fold(to, thread.index), was_sent=was_sent)
    if body.head is None:
        cached.fold.take_lone(body.fields.get(wire.history_field))
    _advance(cached, body, memoryview(request))
    if cached.fold.far_calls:
        cached = CachedFold(key, frame, Fold(to, thread.index, cached.fold.far_calls))
        cached.fold.run(body.items, lambda *_: None)
    cache.keep(cached)
    return Folded(cached, body.history_end, None)


def _go_on(
    cached: CachedFold, rest: memoryview, read_frame: Callable[[Body], tuple[Destination, Frame]]
) -> Body | None:
    """Fold what follows the last mark. None if the whole request must be folded instead."""
    to = cached.fold.to
    try:
        body = read_body(rest, to.wire.history_field, cached.marks[-1].cut, cached.frame.tail)
    except MalformedJson:
        return None  # The error's place is counted from the start of the request.
    if body.tail != cached.frame.tail:
        now_to, cached.frame = read_frame(body)
        if now_to != to:
            return None
    _advance(cached, body, rest)
    return None if cached.fold.far_calls else body


def _advance(cached: CachedFold, body: Body, data: memoryview) -> None:
    """Fold the items of `data`, which starts at the prefix's last mark."""
    last = cached.marks[-1] if cached.marks else None
    hasher = last.hasher.copy() if last else blake3()
    origin = hashed = last.cut.offset if last else 0

    def mark(item: Item, checkpoint: Checkpoint) -> None:
        nonlocal hashed
        hasher.update(data[hashed - origin : item.end - origin])
        hashed = item.end
        cached.marks.append(Mark(body.cut_after(item), hasher.copy(), urandom(16), checkpoint))

    cached.fold.run(body.items, mark)
    del cached.marks[:-MARKS_KEPT]
