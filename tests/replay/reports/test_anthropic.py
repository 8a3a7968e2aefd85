"""Reported failures on the wire of Anthropic Messages."""

import pytest

from tests.replay.reports.histories import A1, A2, A3, A4, C1, C2, CALLS, LOOP, T1
from tests.replay.support import bare, either
from tests.support.conversations import (
    BEDROCK_CLAUDE,
    BINDING_CLAUDE,
    CLAUDE,
    DEEPSEEK,
    GEMINI,
    Answer,
    answer,
    result,
)

BAD_SIGNATURE = "messages.1.content.0: Invalid `signature` in `thinking` block"


@either("keep")
def test_geminis_thought_rewritten_as_claudes_thinking(thread, keep):
    """https://github.com/cline/cline/issues/7620"""
    history = thread.play(GEMINI, "U1", A1, "U2")
    prepared = thread.prepare(CLAUDE, *history, keep_unknown_state=keep)
    assert prepared.is_(*bare(*history))
    assert prepared.outcomes == ["dropped: issuer_mismatch"]
    assert thread.prepare(GEMINI, *bare(*history)).is_(*history)


def test_a_switch_between_claude_models(thread, own_thread):
    """https://github.com/vybestack/llxprt-code/issues/2335"""
    other, history = CLAUDE.but(model="claude-opus-4-8"), ("U1", A1, "U2", A2, "U3")
    for each in (thread, own_thread):
        each.step(CLAUDE, history[:1], A1)
        each.step(other, history[:3], A2)
    assert thread.prepare(CLAUDE, *history).is_(*history)
    assert own_thread.prepare(other, *history).is_("U1", A1.bare, "U2", A2, "U3")
    assert own_thread.prepare(CLAUDE, *history).is_("U1", A1, "U2", A2.bare, "U3")


@either("captured")
def test_a_thread_wedged_on_a_refused_signature(thread, captured):
    """https://github.com/openclaw/openclaw/issues/95627"""
    if captured:
        thread.play(CLAUDE, *LOOP)
    rejected = thread.prepare(CLAUDE, *LOOP, keep_unknown_state=True)
    assert thread.recover(rejected, "Rate limit reached.", 429) == "unrelated"
    assert thread.recover(rejected, "max_tokens: Field required") == "unrelated"
    assert thread.prepare(CLAUDE, *LOOP, keep_unknown_state=True).is_(*LOOP)

    assert thread.recover(rejected, BAD_SIGNATURE) == "retry"
    retry = thread.prepare(CLAUDE, *LOOP, keep_unknown_state=True)
    assert retry.is_(*bare(*LOOP))
    assert thread.recover(rejected, BAD_SIGNATURE) == "retry"
    assert thread.recover(retry, BAD_SIGNATURE) == "give_up"


def test_a_summary_replaces_the_prefix_of_bound_thinking(thread):
    """https://github.com/earendil-works/pi/issues/9391"""
    thread.play(BINDING_CLAUDE, "U1", A1, "U2", A2, "U3", A3)
    prepared = thread.prepare(BINDING_CLAUDE, "Summary", A3, "U4")
    assert prepared.is_("Summary", A3.bare, "U4")
    assert prepared.outcomes == ["dropped: prefix_changed"]
    assert prepared.reply.outcomes[0].is_new

    thread.capture(BINDING_CLAUDE, A4, receipt=prepared.receipt)
    prepared = thread.prepare(BINDING_CLAUDE, "Summary", A3, "U4", A4.bare, "U5")
    assert prepared.is_("Summary", A3.bare, "U4", A4, "U5")
    assert not prepared.reply.outcomes[0].is_new


@either("keep")
def test_an_interrupted_reply_and_an_edit(thread, keep):
    """https://github.com/zed-industries/zed/issues/48872"""
    thread.play(CLAUDE, "U1", A1)
    thread.step(CLAUDE, ("U1", A1, "U2"), CLAUDE.events(A2)[:4])
    fragment = A2.but(text="", blob="")
    for tail in (["U2, edited"], ["U2", fragment, "U2, edited"]):
        prepared = thread.prepare(CLAUDE, "U1", A1.bare, *tail, keep_unknown_state=keep)
        assert prepared.is_("U1", A1, *(each for each in tail if each != fragment))


def test_rewind_and_regenerate(thread):
    """https://github.com/lbjlaq/Antigravity-Manager/pull/1094"""
    trunk = thread.play(CLAUDE, "U1", A1, "U2")
    for each in (A2, A3, A4.but(text=A2.text)):
        thread.step(CLAUDE, trunk, each)
    for each in (A3, A2):
        assert thread.prepare(CLAUDE, *bare(*trunk, each), "U3").is_(*trunk, each, "U3")


@pytest.mark.parametrize("calls", [(C1,), (C1, C2)], ids=["one_call", "parallel_calls"])
@either("keep")
def test_thinking_stored_alone_and_copied_to_each_call(thread, calls, keep):
    """https://github.com/aaif-goose/goose/issues/10331"""
    whole = answer(1, *calls)
    thread.play(CLAUDE, "U1", whole)
    copies = [each for c in calls for each in (answer(1, c), result(c))]
    prepared = thread.prepare(CLAUDE, "U1", whole.but(calls=()), *copies, keep_unknown_state=keep)
    assert prepared.is_("U1", whole, *map(result, calls))


@either("captured")
def test_empty_thinking_replayed_without_its_key(thread, captured):
    """https://github.com/langchain-ai/langchain/issues/38638"""
    empty = CALLS.but(thought="")
    if captured:
        thread.play(CLAUDE, "U1", empty, streamed=True)
    message = CLAUDE.message(empty)
    del message["content"][0]["thinking"]
    prepared = thread.prepare(CLAUDE, "U1", message, T1, keep_unknown_state=True)
    assert prepared.is_("U1", empty, T1)


def test_thinking_removed_once_the_loop_is_over(thread):
    """https://github.com/zeroclaw-labs/zeroclaw/issues/10786"""
    history = thread.play(CLAUDE, *LOOP, A2, "U2")
    during = thread.prepare(CLAUDE, *LOOP)
    after, again = (thread.prepare(CLAUDE, *bare(*history)) for _ in range(2))
    assert after.items[:3] == during.items
    assert after.reply.request == again.reply.request


@either("tagged")
def test_foreign_reasoning_never_reaches_claude_as_tagged_text(thread, tagged):
    """https://github.com/pydantic/pydantic-ai/pull/6692"""
    history = thread.play(
        DEEPSEEK, *(each for n in range(6) for each in (f"U{n}", answer(n))), "U6"
    )
    given = [
        each.bare.but(text=f"<think>\n{each.thought}\n</think>\n{each.text}")
        if isinstance(each, Answer)
        else each
        for each in history
    ]
    prepared = thread.prepare(CLAUDE, *(given if tagged else bare(*history)), never_demote=False)
    assert prepared.is_(*bare(*history))
    assert prepared.outcomes == ["dropped: issuer_mismatch"] * 6


def test_a_refusal_to_continue_from_reasoning_is_not_worked_around(thread):
    """https://github.com/can1357/oh-my-pi/issues/7241"""
    history = thread.play(DEEPSEEK, "U1", A1, "U2")
    prepared = thread.prepare(CLAUDE, "U1", A1.but(blob=None), "U2")
    assert prepared.is_(*bare(*history))
    refusal = {"stop_reason": "refusal", "stop_details": {"category": "reasoning_extraction"}}
    assert thread.recover(prepared, refusal, 200) == "give_up"


@either("keep")
def test_a_hand_off_from_bedrock_to_anthropic(thread, keep):
    """https://github.com/LibreChat-AI/agents/pull/243"""
    thread.play(BEDROCK_CLAUDE, *LOOP)
    message = CLAUDE.message(CALLS.bare)
    message["content"].insert(0, BEDROCK_CLAUDE.message(CALLS)["content"][0])
    prepared = thread.prepare(CLAUDE, "U1", message, T1, keep_unknown_state=keep)
    assert prepared.is_(*bare(*LOOP))
    assert prepared.outcomes == ["dropped: issuer_mismatch"]
