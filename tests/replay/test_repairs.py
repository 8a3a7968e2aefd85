"""Repairs make a history acceptable to its target, and to that target alone."""

import pytest

from tests.replay.support import FIRST, LOOP, bare, cases, either, on
from tests.support.conversations import (
    CEREBRAS,
    DEEPSEEK,
    DEEPSEEK_RESPONSES,
    GEMINI,
    GEMINI_CHAT,
    GPT_CHAT,
    GROQ,
    KIMI,
    LITELLM_CLAUDE,
    LITELLM_GEMINI,
    MISTRAL,
    OPENAI,
    SENTINEL,
    VERTEX,
    answer,
    call,
    result,
)


@on(GROQ, CEREBRAS, MISTRAL)
@pytest.mark.parametrize("thought", [FIRST.thought, "", " ", None])
@either("keep")
def test_a_field_that_the_target_rejects_is_removed(thread, provider, thought, keep):
    message = provider.message(FIRST.bare) | {"reasoning_content": thought}
    prepared = thread.prepare(provider, "Go.", message, result(call(1)), keep_unknown_state=keep)
    assert "reasoning_content" not in prepared
    assert "field_removed" in prepared.repairs


@on(DEEPSEEK, KIMI)
@pytest.mark.parametrize("missing", [{}, {"reasoning_content": None}, {"reasoning_content": ""}])
def test_every_assistant_message_gets_a_placeholder(thread, provider, missing):
    turns = [provider.message(each.bare) for each in (FIRST, answer(2))]

    def history(fields):
        return ("Go.", turns[0] | fields, result(call(1)), turns[1] | fields, "Next.")

    prepared = thread.prepare(provider, *history(missing))
    assert prepared.is_(*history({"reasoning_content": " "}))
    assert prepared.repairs == ["placeholder"] * 2
    assert [repair.item_index for repair in prepared.reply.repairs] == [1, 3]


def test_a_call_turn_in_responses_opens_with_a_placeholder(thread):
    calls = answer(1, call(1), call(2)).plain
    history = (result(call(1)), result(call(2)), answer(2).plain, "Next.")
    prepared = thread.prepare(DEEPSEEK_RESPONSES, "Go.", calls, *history)
    assert prepared.items.pop(1)["content"] == [{"type": "reasoning_text", "text": " "}]
    assert prepared.is_("Go.", calls, *history)
    assert prepared.repairs == ["placeholder"]


def test_empty_reasoning_in_responses_gets_a_placeholder(thread):
    thread.play(DEEPSEEK_RESPONSES, "Go.", answer(1, call(1)).but(thought=""))
    prepared = thread.prepare(DEEPSEEK_RESPONSES, "Go.", answer(1, call(1)).bare, result(call(1)))
    assert prepared.items[1]["content"] == [{"type": "reasoning_text", "text": " "}]
    assert thread.prepare_body(DEEPSEEK_RESPONSES, prepared.body).body == prepared.body


@either("captured")
def test_reasoning_that_follows_its_call_is_moved_before_it(thread, captured):
    reasoning, made = DEEPSEEK_RESPONSES.turn(answer(1, call(1)))
    if captured:
        thread.step(DEEPSEEK_RESPONSES, ["Go."], DEEPSEEK_RESPONSES.envelope([made, reasoning]))
    prepared = thread.prepare(DEEPSEEK_RESPONSES, "Go.", made, reasoning, result(call(1)))
    assert prepared.is_("Go.", reasoning, made, result(call(1)))
    assert prepared.repairs == ["reasoning_moved"]


UNSIGNED = (
    *("Go.", answer(1, "Let me look.", call(1), call(2)).plain, result(call(1)), result(call(2))),
    *(answer(2).plain, "More.", answer(3, call(3)).plain, result(call(3))),
)


@on(GEMINI, VERTEX, GEMINI_CHAT)
def test_gemini_gets_the_sentinel_on_each_unsigned_first_call(thread, provider):
    prepared = thread.prepare(provider, *UNSIGNED)
    assert prepared.is_(*(e.but(blob=SENTINEL) if getattr(e, "calls", ()) else e for e in UNSIGNED))
    assert (prepared.outcomes, prepared.repairs) == ([], ["sentinel"] * 2)


@cases(
    ("source", "provider"),
    {
        "sentinel_at_gemma": (GEMINI, GEMINI.but(model="gemma-4-27b-it")),
        "sentinel_at_claude": (GEMINI, GEMINI.but(model="claude-sonnet-4-5")),
        "sentinel_at_openai": (GEMINI_CHAT, GPT_CHAT),
        "placeholder_at_openai": (DEEPSEEK, GPT_CHAT),
        "placeholder_in_responses": (DEEPSEEK_RESPONSES, OPENAI),
    },
)
def test_one_targets_repairs_do_not_reach_another(thread, source, provider):
    repaired = thread.prepare(source, *UNSIGNED)
    assert repaired.repairs
    assert thread.prepare(provider, *repaired.items, keep_unknown_state=True).is_(*UNSIGNED)


@pytest.mark.parametrize(
    "stamp",
    [
        SENTINEL,
        "context_engineering_is_the_way_to_go",
        "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=",
    ],
)
def test_a_sentinel_gives_way_to_the_real_signature(thread, stamp):
    thread.play(GEMINI, *LOOP)
    stamped = FIRST.bare.but(blob=stamp)
    assert thread.prepare(GEMINI, "Go.", stamped, result(call(1))).is_(*LOOP)


@cases(
    "ids",
    {
        "on_the_call": (True, False),
        "on_the_result": (False, True),
        "on_both": (True, True),
        "on_neither": (False, False),
    },
)
@either("result_first")
def test_a_signature_inside_an_id_changes_on_call_and_result_together(thread, ids, result_first):
    thread.play(LITELLM_GEMINI, *LOOP)
    signed, unsigned = LITELLM_GEMINI.items(*LOOP), LITELLM_GEMINI.items(*bare(*LOOP))
    order = (2, 1) if result_first else (1, 2)
    given = [(signed if ids[place - 1] else unsigned)[place] for place in order]
    assert thread.prepare(LITELLM_GEMINI, "Go.", *given).items[1:] == [signed[p] for p in order]
    assert thread.prepare(LITELLM_CLAUDE, "Go.", *given).items[1:] == [unsigned[p] for p in order]


def test_an_id_with_no_sign_of_a_signature_is_an_ordinary_id(thread):
    odd = call(1).but(id="save__thought__1")
    history = thread.play(DEEPSEEK, "Go.", answer(1, odd), result(odd))
    assert thread.prepare(DEEPSEEK, *bare(*history)).is_(*history)
