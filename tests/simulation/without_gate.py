"""`python without_gate.py REASON serve ...` runs the service with one row of its table off."""

import sys

from replaystate.cli.main import main
from replaystate.replay.deciding import decide, render
from replaystate.replay.deciding.decision import Decision
from replaystate.replay.matching.match import Match, Matcher
from replaystate.replay.outcomes import Action, Reason


def keep_inline_state(reason):
    def lenient(match, message, *rest):
        decision = decide.decide(match, message, *rest)
        if decision.reason is reason:
            return Decision(Action.KEPT, reason, message.pieces)
        return decision

    render.decide = lenient


def guess_the_latest_equal_turn():
    refuse = Matcher._refused

    def guess(self, seen):
        match = refuse(self, seen)
        free = filter(self._is_free, reversed(self._lookup.all(seen.carrier)))
        turn = next(free, None) if match else None
        return Match("exact", seen, turn) if turn else match

    Matcher._refused = guess


def turn_off(reason):
    if reason in (Reason.ORPHANED, Reason.UNKNOWN_STATE):
        keep_inline_state(reason)
    elif reason is Reason.AMBIGUOUS:
        guess_the_latest_equal_turn()
    else:
        decide.GATES.remove((reason, dict(decide.GATES)[reason]))


if __name__ == "__main__":
    turn_off(Reason[sys.argv.pop(1).upper()])
    main()
