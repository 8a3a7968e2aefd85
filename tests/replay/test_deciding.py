"""The decision table, falling back, and how outcomes are reported."""

import json
from itertools import permutations

import pytest

from tests.replay.support import (
    FIRST,
    LOOP,
    RESTORED,
    bare,
    cases,
    either,
    fallback,
    on,
    on_each_wire,
)
from tests.support.conversations import (
    AZURE,
    BEDROCK_CLAUDE,
    BEDROCK_GPT,
    BEDROCK_MINIMAX,
    BEDROCK_R1,
    CLAUDE,
    DEEPSEEK,
    DEEPSEEK_RESPONSES,
    EACH_WIRE,
    EVERY_PROVIDER,
    GEMINI,
    GLM,
    GPT_CHAT,
    LITELLM_CLAUDE,
    OPENAI,
    OPENROUTER,
    UNKNOWN_CHAT,
    answer,
    call,
    result,
)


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


def test_every_fallback_after_a_switch_back_is_new(thread):
    other, history = OPENAI.but(account="other"), ["Go."]
    for number, provider in enumerate([OPENAI, OPENAI, other, other], 1):
        thread.step(provider, history, answer(number))
        history += [answer(number), f"After {number}."]
    prepared = thread.prepare(OPENAI, *bare(*history))
    assert prepared.outcomes == [RESTORED] * 2 + ["demoted: issuer_mismatch"] * 2
    assert all(each.is_new for each in prepared.reply.outcomes)
