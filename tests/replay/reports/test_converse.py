"""Reported failures on the wire of Bedrock Converse."""

import pytest

from tests.replay.reports.histories import A1, A2
from tests.replay.support import bare, either
from tests.support.conversations import BEDROCK_CLAUDE, BEDROCK_MINIMAX, BEDROCK_R1


def test_a_model_that_refuses_its_own_reasoning(thread):
    """https://github.com/strands-agents/harness-sdk/issues/651"""
    history = thread.play(BEDROCK_R1, "U1", A1, "U2")
    prepared = thread.prepare(BEDROCK_R1, *history)
    assert prepared.is_(*bare(*history))
    assert prepared.outcomes == ["dropped: unsupported"]

    unknown = BEDROCK_R1.but(model="acme.thinker-v1:0")
    history = thread.play(unknown, "U1", A2, "U2")
    error = {"message": "User messages cannot contain reasoning content."}
    assert thread.recover(thread.prepare(unknown, *history), error) == "retry"
    assert thread.prepare(unknown, *history).is_(*bare(*history))


@either("captured")
@either("keep")
@pytest.mark.parametrize("signature", [None, ""], ids=["absent", "empty"])
def test_reasoning_without_a_signature(thread, captured, keep, signature):
    """https://github.com/maximhq/bifrost/issues/6624"""
    unsigned = A1.but(blob=signature)
    if captured:
        thread.step(BEDROCK_MINIMAX, ["U1"], BEDROCK_CLAUDE.response(unsigned))
    items = BEDROCK_CLAUDE.items("U1", unsigned, "U2")
    assert thread.prepare(BEDROCK_CLAUDE, *items, keep_unknown_state=keep).is_("U1", A1.bare, "U2")
    assert thread.prepare(BEDROCK_MINIMAX, *items, keep_unknown_state=keep).is_("U1", A1, "U2")
