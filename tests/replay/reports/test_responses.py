"""Reported failures on the wire of OpenAI Responses."""

import grpc

from replaystate.v1 import replaystate_pb2 as pb
from tests.replay.reports.histories import A1, A2, C1, CALLS, LOOP, T1
from tests.replay.support import either, refused
from tests.support.conversations import OPENAI, answer, blob

BAD_CIPHERTEXT = {
    "error": {
        "code": "invalid_encrypted_content",
        "message": "Encrypted content organization_id did not match the target organization.",
    }
}


@either("declared")
def test_a_thread_reopened_under_another_organisation(thread, declared):
    """https://github.com/openai/codex/issues/13724"""
    history = thread.play(OPENAI, "U1", A1, "U2")
    provider = OPENAI.but(account="Y") if declared else OPENAI
    if not declared:
        assert thread.recover(thread.prepare(OPENAI, *history), BAD_CIPHERTEXT) == "retry"
    prepared = thread.prepare(provider, *history)
    thread.capture(provider, A2, receipt=prepared.receipt)
    later = thread.prepare(provider, *history, A2.bare, "U3")
    for each in (prepared, later):
        assert A1.blob not in each
        assert OPENAI.reasoning(A1)["id"] not in each
    assert later.items == prepared.items + OPENAI.items(A2, "U3")


def test_a_compaction_that_can_no_longer_be_read(thread):
    """https://github.com/openai/codex/issues/36704"""
    compaction = {"type": "compaction", "id": "cmp_68a1f0c2", "encrypted_content": blob(1)}
    thread.step(OPENAI, ["U1"], OPENAI.envelope([compaction]))
    receipt = thread.prepare(OPENAI, compaction, "U5").receipt
    error = {"code": "invalid_encrypted_content", "message": "Item cmp_68a1f0c2 is unreadable."}
    reply = thread.service.recover(thread.id, OPENAI.target, receipt, 400, {"error": error})
    assert reply.verdict == pb.VERDICT_GIVE_UP
    assert "history" in reply.advice
    assert thread.prepare(OPENAI, compaction, "U5").is_(compaction, "U5")
    with refused("FOREIGN_CONVERSATION", grpc.StatusCode.FAILED_PRECONDITION):
        thread.prepare(OPENAI.but(account="rotated"), compaction, "U5")


def test_a_hand_off_filter_leaves_reasoning_alone(thread):
    """https://github.com/openai/openai-agents-python/issues/2503"""
    thread.play(OPENAI, *LOOP)
    for summary in ("So far: ...", {"role": "assistant", "content": "So far: ..."}):
        prepared = thread.prepare(OPENAI, summary, OPENAI.reasoning(CALLS))
        assert prepared.is_(summary)
        assert prepared.outcomes == ["dropped: orphaned"]


@either("keep")
def test_reasoning_trimmed_from_under_its_item_ids(thread, keep):
    """https://github.com/can1357/oh-my-pi/issues/4173"""
    whole = answer(1, "A1", C1)
    assert thread.prepare(OPENAI, "U1", whole.bare, T1, keep_unknown_state=keep).is_(
        "U1", whole.plain, T1
    )
    thread.play(OPENAI, "U1", whole)
    assert thread.prepare(OPENAI, "U1", whole.bare, T1, keep_unknown_state=keep).is_(
        "U1", whole, T1
    )


@either("keep")
def test_a_reasoning_item_with_an_id_and_no_payload(thread, keep):
    """https://github.com/vercel/ai/issues/7543"""
    hollow = OPENAI.reasoning(A1) | {"summary": [], "encrypted_content": None}
    unknown = thread.prepare(OPENAI, "U1", hollow, A1.bare, "U2", keep_unknown_state=keep)
    assert unknown.body == OPENAI.request("U1", A1.plain, "U2")
    assert len(unknown.outcomes) == 1
    thread.play(OPENAI, "U1", A1)
    known = thread.prepare(OPENAI, "U1", hollow, A1.bare, "U2", keep_unknown_state=keep)
    assert known.body == OPENAI.request("U1", A1, "U2")


def test_a_rejection_inside_a_stream(thread):
    """https://github.com/openclaw/openclaw/pull/95587"""
    history = thread.play(OPENAI, "U1", A1, "U2")
    rejected = thread.prepare(OPENAI, *history)
    failed = {"type": "response.failed", "response": {"status": "failed"} | BAD_CIPHERTEXT}
    thread.capture(OPENAI, [OPENAI.events(A2)[0], failed], receipt=rejected.receipt)
    assert len(thread.inspect().turns) == 1
    assert thread.recover(rejected, failed, 200) == "retry"
    assert A1.blob not in thread.prepare(OPENAI, *history)
