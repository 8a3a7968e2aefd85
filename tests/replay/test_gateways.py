"""What gateways and clouds add to a provider's format, and how they spell its address."""

import json

from tests.replay.support import FIRST, LOOP, RESTORED, bare, cases, either
from tests.support.conversations import (
    BEDROCK_CLAUDE,
    CLAUDE,
    DEEPSEEK,
    GEMINI,
    LITELLM_CLAUDE,
    OPENAI,
    OPENROUTER,
    UNKNOWN_CHAT,
    answer,
    blob,
    call,
    result,
)

SIGNED = {"text": FIRST.thought, "signature": FIRST.blob}
REASONING = OPENAI.reasoning(FIRST)
SEARCH = {"type": "tool_search_call", "id": "tsc_1"}
EXTRAS = {
    "converse_blocks": ({"reasoningContentBlocks": [{"reasoningText": SIGNED}]}, {}),
    "converse_delta": ({"reasoningContent": SIGNED}, {}),
    "items": ({"tool_search_items": [REASONING, SEARCH]}, {"tool_search_items": [SEARCH]}),
    "a_new_name": ({"last_item": REASONING, "region": "eu"}, {"region": "eu"}),
}


@cases("extras, public", EXTRAS)
def test_a_copy_among_litellms_extras_is_state(thread, extras, public):
    provider, response = LITELLM_CLAUDE, LITELLM_CLAUDE.response(FIRST)
    message = response["choices"][0]["message"]
    for holder in (response, response["choices"][0], message):
        holder["provider_specific_fields"] = extras
    captured = thread.step(provider, ["Go."], response)
    assert FIRST.blob.encode() not in captured.response
    [choice] = json.loads(captured.response)["choices"]
    assert choice["message"].get("provider_specific_fields", {}) == public
    assert thread.prepare(provider, "Go.", choice["message"], LOOP[2]).items[1] == message
    assert FIRST.blob not in thread.prepare(provider.but(account="other"), "Go.", message, LOOP[2])


@either("captured")
def test_geminis_signature_on_a_tool_use_block(thread, captured):
    provider = CLAUDE.but(url=LITELLM_CLAUDE.url, model="gemini-3-pro")
    message = provider.message(answer(1, call(1)).bare)
    message["content"][0]["provider_specific_fields"] = {"signature": FIRST.blob}
    history = ("Go.", message, LOOP[2])
    if captured:
        assert FIRST.blob.encode() not in thread.step(provider, ["Go."], message).response
    assert thread.prepare(provider, *history, keep_unknown_state=True).is_(*history)
    assert FIRST.blob not in thread.prepare(CLAUDE, *history, keep_unknown_state=True)


@either("captured")
def test_a_signature_in_the_ids_of_a_responses_call(thread, captured):
    provider = OPENAI.but(url=LITELLM_CLAUDE.url, model="gemini-3-pro")
    signed = f"call_1a2b3c4d5e__thought__{FIRST.blob}"
    item = {"type": "function_call", "id": f"fc_{signed}", "call_id": signed, "name": "f"}
    history = ("Go.", item, {"type": "function_call_output", "call_id": signed, "output": "Done."})
    if captured:
        reply = thread.step(provider, ["Go."], provider.envelope([item]))
        assert FIRST.blob.encode() not in reply.response
        assert FIRST.blob not in thread.prepare(provider.but(account="other"), *history)
    prepared = thread.prepare(provider, *history, keep_unknown_state=True)
    assert [each["call_id"] for each in prepared.items[1:]] == [signed, signed]


def test_thinking_in_a_chat_messages_content_is_kept_for_claude(thread):
    message = CLAUDE.message(answer(1))
    prepared = thread.prepare(LITELLM_CLAUDE, "Go.", message, "Next.", keep_unknown_state=True)
    assert prepared.items[1] == message


def test_another_familys_details_give_way_to_the_placeholder(thread):
    provider = DEEPSEEK.but(url=OPENROUTER.url, model="deepseek/deepseek-v4-pro")
    detail = {"type": "reasoning.encrypted", "data": FIRST.blob, "format": "google-gemini-v1"}
    message = provider.message(FIRST.bare) | {"reasoning_details": [detail]}
    prepared = thread.prepare(provider, "Go.", message, LOOP[2], keep_unknown_state=True)
    assert FIRST.blob not in prepared
    assert prepared.items[1]["reasoning_content"] == " "


def test_two_streamed_signatures_are_not_joined(thread):
    details = [OPENROUTER.detail(signature=blob(number)) for number in (1, 2)]
    events = [OPENROUTER.chunk({"reasoning_details": [each]}) for each in details]
    thread.capture(OPENROUTER, [*events, OPENROUTER.chunk({"content": "Hi."}, "stop")])
    prepared = thread.prepare(OPENROUTER, "Go.", answer(1, "Hi.").bare, "Next.")
    assert prepared.items[1]["reasoning_details"] == details


def test_streamed_reasoning_chunks_are_joined(thread):
    def reasoning(text, signature):
        entry = {"type": "summary_text", "text": text, "signature": signature}
        return {"type": "reasoning", "summary": [entry]}

    provider = UNKNOWN_CHAT.but(model="databricks-claude-sonnet-4-5")
    chunks = [reasoning("One ", ""), reasoning("two.", ""), reasoning("", blob(1))]
    events = [provider.chunk({"content": [each]}) for each in chunks]
    thread.capture(provider, [*events, provider.chunk({"content": "Hi."}, "stop")])
    prepared = thread.prepare(provider, "Go.", answer(1, "Hi.").bare, "Next.")
    assert prepared.items[1]["content"][0] == reasoning("One two.", blob(1))


def test_a_vendor_that_answers_to_claudes_name_gets_its_own_state_back(thread):
    provider = CLAUDE.but(url="https://api.deepseek.com/anthropic")
    thread.step(provider, ["Go."], provider.response(FIRST) | {"model": "deepseek-v4-pro"})
    assert thread.prepare(provider, *bare(*LOOP)).is_(*LOOP)


@cases(
    "provider",
    {
        "foundry": CLAUDE.but(url="https://a.services.ai.azure.com/anthropic", model="prod"),
        "provisioned": BEDROCK_CLAUDE.but(model="arn:aws:bedrock:us-east-1:1:provisioned-model/a"),
        "router": BEDROCK_CLAUDE.but(model="arn:aws:bedrock:us-east-1:1:prompt-router/a"),
    },
)
def test_a_name_that_may_hide_claude_gets_no_demoted_text(thread, provider):
    thread.play(DEEPSEEK, *LOOP)
    assert thread.prepare(provider, *bare(*LOOP)).outcomes == ["dropped: issuer_mismatch"]


AZURE_GATEWAY = "https://a.azure-api.net/openai"
DATABRICKS = "https://a.cloud.databricks.com/serving-endpoints"


@cases(
    "base, path",
    {
        "azure": (AZURE_GATEWAY, "/deployments/deepseek-v4/chat/completions?api-version=1"),
        "databricks": (DATABRICKS, "/deepseek-v4/invocations"),
    },
)
def test_a_deployment_names_the_model_if_nothing_else_does(thread, base, path):
    unnamed = DEEPSEEK.but(url=base + path, model="")
    thread.capture(unnamed, DEEPSEEK.response(FIRST) | {"model": "house-2026"})
    body = unnamed.request(*bare(*LOOP)) | {"model": None}
    assert thread.prepare_body(unnamed, body).outcomes == [RESTORED]
    assert thread.prepare(DEEPSEEK.but(url=base, model="deepseek-v4"), *bare(*LOOP)).is_(*LOOP)


@cases(
    "provider, path",
    {
        "count_tokens": (CLAUDE, "/v1/messages/count_tokens"),
        "input_tokens": (OPENAI, "/responses/input_tokens"),
        "background": (OPENAI, "/responses/resp_68a1"),
    },
)
def test_a_side_method_has_the_issuer_of_its_api(thread, provider, path):
    thread.play(provider.but(url=provider.url + path), *LOOP)
    assert thread.prepare(provider, *bare(*LOOP)).outcomes == [RESTORED]


def test_vertex_may_write_roles_in_capitals(thread):
    thread.play(GEMINI, *LOOP)
    items = [item | {"role": item["role"].upper()} for item in GEMINI.items(*bare(*LOOP))]
    assert thread.prepare(GEMINI, *items).outcomes == [RESTORED]


def test_a_call_that_is_marked_as_a_thought_stays_a_call(thread):
    made = answer(1, call(1)).but(thought=None)
    response = GEMINI.response(made)
    message = response["candidates"][0]["content"]
    message["parts"][0]["thought"] = True
    thread.step(GEMINI, ["Go."], response)
    assert thread.prepare(GEMINI, "Go.", message, result(call(1))).items[1] == message
