"""Prepare's outcomes, in the words of the manual."""

from replaystate.v1 import replaystate_pb2 as pb


def action_and_reason(outcome: pb.TurnOutcome) -> tuple[str, str | None]:
    action = pb.Action.Name(outcome.action).removeprefix("ACTION_").lower()
    reason = pb.Reason.Name(outcome.reason).removeprefix("REASON_").lower()
    return action, reason if outcome.reason else None
