"""State that was never captured is stripped, or kept on request."""

import pytest

from tests.replay.support import FIRST, LOOP, bare, cases, either, on, on_each_wire
from tests.support.conversations import (
    BEDROCK_CLAUDE,
    BEDROCK_GPT,
    BEDROCK_MINIMAX,
    CLAUDE,
    DEEPSEEK,
    DEEPSEEK_RESPONSES,
    EVERY_PROVIDER,
    GEMINI_CHAT,
    GLM,
    GPT_CHAT,
    GROQ,
    KIMI,
    LITELLM_CLAUDE,
    LITELLM_GEMINI,
    MISTRAL,
    OPENAI,
    OPENROUTER,
    QWEN,
    QWEN_ENCRYPTED,
    UNKNOWN_CHAT,
    Converse,
    call,
    result,
)

OPAQUE = [provider for provider in EVERY_PROVIDER if provider.has_blob]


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


@on(OPENAI, CLAUDE, BEDROCK_CLAUDE)
def test_a_copy_of_unknown_state_in_its_own_turn_is_not_kept(thread, provider):
    alone = FIRST.but(text="", calls=())
    assert thread.prepare(provider, "Go.", alone, *LOOP[1:], keep_unknown_state=True).is_(*LOOP)


@on_each_wire
@either("on_text")
def test_state_in_a_users_message_goes_and_the_message_stays(thread, provider, on_text):
    def request(*blocks):
        return provider.request() | {provider.history_key: [{"role": "user", key: list(blocks)}]}

    key = "parts" if provider.history_key == "contents" else "content"
    kind = {} if isinstance(provider, Converse) else {"type": "text"}
    one, two = kind | {"text": "One."}, kind | {"text": "Two."}
    thinking = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": FIRST.blob}}}
    given = [one | {"thought_signature": FIRST.blob}, two] if on_text else [one, thinking, two]
    prepared = thread.prepare_body(provider, request(*given))
    assert prepared.body == request(one, two)
    assert prepared.outcomes == ["stripped: unknown_state"]


SIGNED_CONTENT = {"extra_content": {"google": {"thought_signature": FIRST.blob}}}


@cases(
    "provider, own, copied",
    {
        "details": (OPENROUTER, "Go.", {"reasoning_details": [{"data": FIRST.blob}]}),
        "on_a_result": (GEMINI_CHAT, LOOP[2], SIGNED_CONTENT),
        "on_an_output": (OPENAI, LOOP[2], {"provider_specific_fields": {"signature": FIRST.blob}}),
        "rejected_field": (GROQ, "Go.", {"reasoning_content": ""}),
    },
)
def test_state_that_a_client_copied_onto_its_own_item_goes(thread, provider, own, copied):
    [item] = provider.items(own)
    assert thread.prepare(provider, item | copied, keep_unknown_state=True).items == [item]


def test_a_parameter_or_a_result_that_looks_like_state_stays(thread):
    update = {"type": "configuration_update", "reasoning": {"effort": "high"}}
    output = {"type": "function_call_output", "call_id": "a", "output": [SIGNED_CONTENT]}
    assert thread.prepare(OPENAI, update, output).items == [update, output]
