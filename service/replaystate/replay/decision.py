"""What is to become of one turn's state."""

from dataclasses import dataclass, field

from replaystate.replay.outcomes import Action, Reason
from replaystate.wires.state import Piece


@dataclass(slots=True)
class Decision:
    action: Action | None  # None if the turn has no state.
    reason: Reason = Reason.UNSPECIFIED
    pieces: list[Piece] = field(default_factory=list)  # The state to send.
    reasoning: str = ""  # To be demoted where the target allows. DROPPED then becomes DEMOTED.
