"""The decision table, falling back, unknown state and the repairs."""

import json
from itertools import permutations

import pytest

from tests.replay.support import RESTORED, bare, cases, either, fallback, on, on_each_wire
from tests.support.conversations import (
    AZURE,
    BEDROCK_CLAUDE,
    BEDROCK_GPT,
    BEDROCK_MINIMAX,
    BEDROCK_R1,
    CEREBRAS,
    CLAUDE,
    DEEPSEEK,
    DEEPSEEK_RESPONSES,
    EACH_WIRE,
    EVERY_PROVIDER,
    GEMINI,
    GEMINI_CHAT,
    GLM,
    GROQ,
    KIMI,
    LITELLM_CLAUDE,
    LITELLM_GEMINI,
    MISTRAL,
    OPENAI,
    OPENROUTER,
    QWEN,
    QWEN_ENCRYPTED,
    SENTINEL,
    UNKNOWN_CHAT,
    VERTEX,
    Chat,
    answer,
    call,
    result,
)

FIRST = answer(1, "Let me look.", call(1))
LOOP = ("Go.", FIRST, result(call(1)))
OPAQUE = [provider for provider in EVERY_PROVIDER if provider.has_blob]
GPT_CHAT = Chat(OPENAI.url, "gpt-5.2")


@on(*EACH_WIRE, GLM)
def test_a_history_without_state_is_left_alone(thread, provider):
    history = thread.play(provider, "Go.", answer(1).bare, "More.", answer(2).plain, "Next.")
    body = json.dumps(provider.request(*history), indent=1).encode()
    prepared = thread.prepare_body(provider, body)
    assert (prepared.reply.request, prepared.outcomes, prepared.repairs) == (body, [], [])


@on(*EACH_WIRE, DEEPSEEK_RESPONSES)
@either("captured")
@either("keep")
def test_reasoning_with_nothing_after_it_is_dropped(thread, provider, captured, keep):
    if captured:
        thread.play(provider, *LOOP)
    orphan = FIRST.but(text="", calls=())
    prepared = thread.prepare(provider, "Go.", orphan, "Next.", keep_unknown_state=keep)
    assert prepared.outcomes == ["dropped: orphaned"]
    assert prepared.is_("Go.", "Next.")


@on(*EVERY_PROVIDER)
def test_state_stays_with_its_issuer(thread, provider):
    thread.play(provider, *LOOP)
    other = provider.but(account="other")
    outcome = (
        fallback(other, "issuer_mismatch") if other.has_thought else "dropped: issuer_mismatch"
    )
    without, inline = (
        thread.prepare(other, *history, keep_unknown_state=True) for history in (bare(*LOOP), LOOP)
    )
    assert without.outcomes == inline.outcomes == [outcome]
    assert without.spoken == inline.spoken
    assert FIRST.blob not in inline
    demoted = outcome.startswith("demoted")
    assert inline.count(FIRST.thought) == inline.spoken.count(FIRST.thought) == demoted
    assert thread.prepare_body(other, inline.body).body == inline.body


@pytest.mark.parametrize(("source", "provider"), list(permutations(EACH_WIRE, 2)), ids=str)
@either("translated")
def test_a_switch_of_provider_and_back(thread, source, provider, translated):
    """Some clients rewrite the old provider's state into the new provider's shape."""
    thread.play(source, *LOOP)
    history = ("Go.", FIRST.but(number=None) if translated else FIRST.plain, result(call(1)))
    away = thread.prepare(provider, *history, keep_unknown_state=True)
    assert away.outcomes == [fallback(provider, "issuer_mismatch")]
    assert FIRST.blob not in away
    assert away.count(FIRST.thought) == ("claude" not in provider.model)
    assert thread.prepare(source, *bare(*LOOP)).is_(*LOOP)


@on(OPENAI, DEEPSEEK, GEMINI, BEDROCK_MINIMAX)
def test_demoted_text_leads_the_turn_and_is_undone_on_return(thread, provider):
    thread.play(provider, *LOOP)
    away = thread.prepare(provider.but(account="other"), *bare(*LOOP))
    assert away.spoken.split() == f"{FIRST.thought} {FIRST.text}".split()
    back = thread.prepare_body(provider, away.body)
    assert (back.outcomes, back.spoken) == ([RESTORED], FIRST.text)
    assert back.count(FIRST.thought) == 1


def test_demoted_text_does_not_travel_on_to_claude(thread):
    thread.play(DEEPSEEK, *LOOP)
    demoted = thread.prepare(GLM, *bare(*LOOP))
    assert FIRST.thought in demoted.spoken
    assert thread.prepare(OPENROUTER, *demoted.items).lacks(FIRST)


@on(OPENAI, GLM, GEMINI)
def test_a_caller_can_forbid_demotion(thread, provider):
    thread.play(CLAUDE, *LOOP)
    prepared = thread.prepare(provider, "Go.", FIRST.plain, result(call(1)), never_demote=True)
    assert prepared.outcomes == ["dropped: issuer_mismatch"]
    assert prepared.lacks(FIRST)


def test_demoted_text_is_capped(thread):
    long = FIRST.but(thought="A long thought. " * 60_000)
    thread.play(DEEPSEEK, "Go.", long)
    prepared = thread.prepare(GLM, "Go.", long.bare, result(call(1)))
    assert "A long thought." in prepared.spoken
    assert len(prepared.spoken) < len(long.thought) / 2
    assert thread.prepare_body(DEEPSEEK, prepared.body).is_("Go.", long, result(call(1)))


def test_a_turn_with_summaries_and_ciphertext_demotes_as_a_whole(thread):
    output = [OPENAI.reasoning(answer(2).but(blob=None)), *OPENAI.turn(FIRST)]
    thread.step(OPENAI, ["Go."], OPENAI.envelope(output))
    prepared = thread.prepare(AZURE, "Go.", *output, result(call(1)))
    assert prepared.outcomes == ["demoted: issuer_mismatch"]
    assert 0 <= prepared.spoken.find(answer(2).thought) < prepared.spoken.find(FIRST.thought)
    assert all(item.get("type") != "reasoning" for item in prepared.items)


SCOPES = {
    "gpt_generations": (OPENAI.but(model="gpt-5.5"), "gpt-5.6-sol", "demoted: scope_mismatch"),
    "gpt_5_6_family": (OPENAI.but(model="gpt-5.6-sol"), "gpt-5.6-terra", RESTORED),
    "gemini_models": (GEMINI, "gemini-3-flash-preview", "demoted: scope_mismatch"),
    "claude_models": (CLAUDE, "claude-opus-4-8", RESTORED),
    "claude_on_bedrock": (BEDROCK_CLAUDE, "anthropic.claude-opus-4-8", RESTORED),
    "claude_to_gpt_on_bedrock": (BEDROCK_CLAUDE, BEDROCK_GPT.model, "demoted: scope_mismatch"),
    "claude_to_gemini_on_a_gateway": (OPENROUTER, "google/gemini-3-pro", "demoted: scope_mismatch"),
    "deepseek_models": (DEEPSEEK, "deepseek-v4-pro", RESTORED),
    "unknown_models": (UNKNOWN_CHAT, "house-model-2", "demoted: scope_mismatch"),
}


@cases(("provider", "model", "outcome"), SCOPES)
def test_state_stays_in_its_scope(thread, provider, model, outcome):
    thread.play(provider, *LOOP)
    prepared = thread.prepare(provider.but(model=model), *LOOP)
    assert prepared.outcomes == [outcome]
    assert (FIRST.blob in prepared) == (outcome == RESTORED and provider.has_blob)


def test_another_wire_is_another_scope(thread):
    thread.play(OPENAI, *LOOP)
    assert thread.prepare(GPT_CHAT, *bare(*LOOP)).outcomes == ["demoted: scope_mismatch"]


@cases(
    ("answered_by", "outcome"),
    {
        "dated_name": ("anthropic/claude-4.5-sonnet-20250929", RESTORED),
        "unknown_name": ("internal-7", RESTORED),
        "another_family": ("google/gemini-3-pro-preview", "dropped: scope_mismatch"),
    },
)
def test_the_answers_model_counts_only_if_it_is_of_another_family(thread, answered_by, outcome):
    thread.step(OPENROUTER, ["Go."], OPENROUTER.but(model=answered_by).response(FIRST))
    assert thread.prepare(OPENROUTER, *bare(*LOOP)).outcomes == [outcome]


@cases(
    ("routing", "outcome"),
    {
        "free": ({}, RESTORED),
        "preferred": ({"order": ["amazon-bedrock"]}, RESTORED),
        "pinned_to_it": ({"only": ["anthropic"]}, RESTORED),
        "pinned_elsewhere": ({"only": ["amazon-bedrock"]}, "dropped: issuer_mismatch"),
        "no_fallbacks": (
            {"order": ["amazon-bedrock"], "allow_fallbacks": False},
            "dropped: issuer_mismatch",
        ),
    },
)
def test_a_gateways_upstream_counts_only_when_pinned(thread, routing, outcome):
    thread.step(OPENROUTER, ["Go."], OPENROUTER.response(FIRST) | {"provider": "Anthropic"})
    body = OPENROUTER.request(*bare(*LOOP), provider=routing)
    assert thread.prepare_body(OPENROUTER, body).outcomes == [outcome]


@on(BEDROCK_R1, BEDROCK_R1.but(model="us.amazon.nova-2-lite-v1:0"))
@either("captured")
def test_a_model_that_rejects_replayed_reasoning_gets_none(thread, provider, captured):
    if captured:
        thread.play(provider, *LOOP)
    prepared = thread.prepare(provider, *LOOP, keep_unknown_state=True)
    assert prepared.is_(*bare(*LOOP))
    assert prepared.outcomes == ["dropped: unsupported"]


@on(OPENAI, CLAUDE, BEDROCK_CLAUDE, OPENROUTER, LITELLM_CLAUDE)
def test_a_summary_is_not_sent_where_a_blob_is_needed(thread, provider):
    history = thread.play(provider, "Go.", FIRST.but(blob=None), result(call(1)))
    prepared = thread.prepare(provider, *history)
    assert prepared.outcomes == [fallback(provider, "no_blob")]
    assert prepared.count(FIRST.thought) == prepared.spoken.count(FIRST.thought)


def test_the_first_reason_that_fits_is_given(thread):
    thread.play(OPENAI, "Go.", FIRST.but(blob=None))
    elsewhere = AZURE.but(model="gpt-5.5")
    for provider, first, reason in [
        (elsewhere, FIRST.but(text="Edited."), "carrier_changed"),
        (elsewhere, FIRST, "issuer_mismatch"),
        (OPENAI.but(model="gpt-5.5"), FIRST, "scope_mismatch"),
        (OPENAI, FIRST, "no_blob"),
    ]:
        prepared = thread.prepare(provider, "Go.", first.bare, result(call(1)))
        assert prepared.outcomes == [f"demoted: {reason}"]


@on(*OPAQUE)
def test_unknown_state_is_stripped_and_its_readable_part_falls_back(thread, provider):
    prepared = thread.prepare(provider, *LOOP)
    assert prepared.outcomes == ["stripped: unknown_state"]
    assert FIRST.blob not in prepared
    demoted = provider.has_thought and "claude" not in provider.model
    assert prepared.count(FIRST.thought) == demoted
    assert thread.prepare_body(provider, prepared.body).body == prepared.body


@on(*OPAQUE)
def test_unknown_state_is_kept_on_request(thread, provider):
    prepared = thread.prepare(provider, *LOOP, keep_unknown_state=True)
    assert prepared.outcomes == ["kept: unknown_state"]
    assert prepared.is_(*LOOP)


FOREIGN_SHAPES = {
    "converse_block_at_anthropic": (BEDROCK_CLAUDE, CLAUDE),
    "anthropic_block_on_converse": (CLAUDE, BEDROCK_CLAUDE),
    "signature_at_minimax": (BEDROCK_CLAUDE, BEDROCK_MINIMAX),
    "signature_at_gpt": (BEDROCK_CLAUDE, BEDROCK_GPT),
    "openrouter_details_at_deepseek": (OPENROUTER, DEEPSEEK),
    "claude_details_at_gemini": (OPENROUTER, OPENROUTER.but(model="google/gemini-3-pro")),
    "thinking_blocks_at_openai": (LITELLM_CLAUDE, GPT_CHAT),
    "thinking_blocks_at_gemini": (LITELLM_CLAUDE, LITELLM_GEMINI),
    "gemini_signature_at_groq": (GEMINI_CHAT, GROQ),
    "gemini_signature_at_claude": (LITELLM_GEMINI, LITELLM_CLAUDE),
    "qwen_ciphertext_at_mistral": (QWEN_ENCRYPTED, MISTRAL),
    "ciphertext_at_deepseek": (OPENAI, DEEPSEEK_RESPONSES),
}


@cases(("source", "provider"), FOREIGN_SHAPES)
def test_unknown_state_is_not_kept_in_a_shape_that_the_target_cannot_read(thread, source, provider):
    items = source.items(*LOOP)
    if source.wire != provider.wire:
        items = provider.items(*bare(*LOOP))
        items[1]["content"].insert(0, source.message(FIRST)["content"][0])
    prepared = thread.prepare(provider, *items, keep_unknown_state=True)
    assert prepared.outcomes == ["stripped: unknown_state"]
    assert FIRST.blob not in prepared


@on(CLAUDE, BEDROCK_CLAUDE, LITELLM_CLAUDE)
@pytest.mark.parametrize("signature", [None, ""])
@either("keep")
def test_claude_never_gets_unsigned_thinking(thread, provider, signature, keep):
    unsigned = FIRST.but(blob=signature)
    prepared = thread.prepare(provider, "Go.", unsigned, result(call(1)), keep_unknown_state=keep)
    assert prepared.is_(*bare(*LOOP))
    assert len(prepared.outcomes) == 1


@on(DEEPSEEK, KIMI, GLM, QWEN, UNKNOWN_CHAT, DEEPSEEK_RESPONSES)
def test_plain_reasoning_stays_where_the_target_reads_it(thread, provider):
    assert thread.prepare(provider, *LOOP).is_(*LOOP)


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


@on_each_wire
def test_observing_changes_nothing_and_reports_the_same(thread, provider):
    thread.play(provider, *LOOP)
    body = json.dumps(provider.request(*bare(*LOOP), answer(2), "Next."), indent=1).encode()
    observed = thread.prepare_body(provider, body, observe=True)
    assert (observed.reply.request, observed.reply.observed) == (body, True)
    assert observed.outcomes == [RESTORED, "stripped: unknown_state"]
    assert observed.outcomes == thread.prepare_body(provider, body).outcomes


@on_each_wire
def test_an_outcome_is_new_only_once(thread, provider):
    def news(*history):
        return [each.is_new for each in thread.prepare(other, *history).reply.outcomes]

    other = provider.but(account="other")
    thread.play(provider, *LOOP)
    assert news(*bare(*LOOP)) == [True]
    thread.step(other, LOOP, answer(2))
    assert news(*bare(*LOOP, answer(2), "Next.")) == [False, True]
