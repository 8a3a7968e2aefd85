"""All that a turn's fate depends on, besides the history before it."""

from typing import NamedTuple

from msgspec import Struct

from replaystate.replay.deciding.binding import Setting
from replaystate.replay.deciding.cures import Cured
from replaystate.replay.profiles.book import ProfileBook, Resolved
from replaystate.replay.profiles.profile import Profile
from replaystate.replay.records import Turn
from replaystate.wires.base import Preamble, Wire
from replaystate.wires.piece import Piece


class Options(NamedTuple):
    keep_unknown_state: bool = False
    observe: bool = False
    never_demote: bool = False


class Destination(Struct, frozen=True):
    wire: Wire
    target: Resolved
    profile: Profile  # With the repairs that the thread has learned.
    cured: Cured
    options: Options
    setting: Setting
    terms: Preamble  # Without the system prompt and tools, which `setting` digests.
    book: ProfileBook

    def issued(self, turn: Turn) -> bool:
        if self.book.resolve(turn.origin).issuer != self.target.issuer:
            return False
        if not (self.terms.upstreams and turn.upstream) or turn.upstream in self.terms.upstreams:
            return True
        return turn.asked is not None and turn.asked.upstreams == self.terms.upstreams

    def shares_scope(self, turn: Turn) -> bool:
        return self.book.resolve(turn.origin).scope == self.target.scope

    def reads(self, piece: Piece) -> bool:
        """Whether a piece that was never captured has a shape that this target reads."""
        profile, shape = self.profile, piece.shape
        if not profile.replays or shape not in self.wire.shapes or shape in profile.rejects:
            return False
        if profile.reads is not None and shape not in profile.reads:
            return False
        return not profile.formats or all(
            name.startswith(profile.formats) for name in piece.formats()
        )
