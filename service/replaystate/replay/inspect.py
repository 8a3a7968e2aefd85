"""InspectThread: what a thread holds, without any of its state."""

from typing import NamedTuple

from replaystate.replay.deciding.cures import cures_for
from replaystate.replay.profiles.book import ProfileBook
from replaystate.replay.targets import Origin
from replaystate.replay.thread import Thread
from replaystate.wires.piece import reasoning_of

PAGE_SIZE = 1000


class TurnSummary(NamedTuple):
    number: int
    parent: int
    stored_at: int
    origin: Origin
    scope: str
    provider: str
    opaque_bytes: int
    reasoning_length: int
    calls: int
    quarantined: bool


class CureSummary(NamedTuple):
    stored_at: int
    origin: Origin
    rejection: str
    cure: str


class Inspection(NamedTuple):
    turns: list[TurnSummary]
    cures: list[CureSummary]
    has_more: bool
    damaged_records: int


def inspect(thread: Thread, book: ProfileBook, after: int = 0) -> Inspection:
    end = after + PAGE_SIZE
    numbers = {turn.id: number for number, turn in enumerate(thread.turns[:end], 1)}
    page = thread.turns[after:end]
    origins = {turn.origin for turn in page}
    cured = {origin: cures_for(book.resolve(origin), thread.cures, book) for origin in origins}
    turns = [
        TurnSummary(
            number,
            numbers.get(turn.asked.parent, 0) if turn.asked else 0,
            turn.stored_at,
            turn.origin,
            book.resolve(turn.origin).scope,
            book.resolve(turn.origin).profile.provider,
            sum(piece.opaque for piece in turn.pieces),
            len(reasoning_of(turn.pieces)),
            len(turn.call_ids),
            bool(turn.pieces) and cured[turn.origin].quarantines(turn),
        )
        for number, turn in enumerate(page, after + 1)
    ]
    cures = [
        CureSummary(
            cure.stored_at,
            cure.origin,
            cure.rejection,
            ", ".join(["quarantine"] * cure.quarantines + list(cure.repairs)),
        )
        for cure in thread.cures
    ]
    return Inspection(turns, cures, len(thread.turns) > end, len(thread.index.damaged))
