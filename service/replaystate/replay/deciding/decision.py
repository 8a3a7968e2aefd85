"""What is to become of one turn's state."""

from msgspec import Struct

from replaystate.replay.outcomes import Action, Reason
from replaystate.wires.piece import Piece


class Decision(Struct, gc=False):
    action: Action | None  # None if the turn has no state.
    reason: Reason = Reason.UNSPECIFIED
    pieces: list[Piece] = []  # The state to send.
    reasoning: str = ""  # To be demoted where the target allows. DROPPED then becomes DEMOTED.
