"""Shapes that SDKs, frameworks and gateways really produce, beyond the providers' own guides."""

import pytest

from tests.replay.support import LOOP, RESTORED, bare, cases, items_of
from tests.support.conversations import (
    AZURE,
    CLAUDE,
    GEMINI,
    LITELLM_GEMINI,
    OPENAI,
    OPENROUTER,
    SENTINEL,
    blob,
)

USER = {"role": "user", "content": "Go."}
TEXT = {"type": "message", "id": "msg_1", "role": "assistant", "content": "Found it."}
CALL = {"type": "function_call", "call_id": "call_abcdefgh", "name": "f", "arguments": "{}"}
RESULT = {"type": "function_call_output", "call_id": "call_abcdefgh", "output": "1"}


def reasoning(number):
    return {
        "type": "reasoning",
        "id": f"rs_{number}",
        "summary": [],
        "encrypted_content": blob(number),
    }


def prepare(thread, provider, *items, **options):
    return thread.prepare_body(provider, {provider.history_key: list(items)}, **options)


@cases(
    "run",
    {
        "clock": [
            {"type": "clock_call", "id": "clk_1"},
            {"type": "clock_call_output", "id": "o_1"},
        ],
        "shell": [
            {"type": "shell_call", "id": "sh_1"},
            {"type": "shell_call_output", "id": "sho_1"},
        ],
    },
)
def test_a_hosted_tools_output_does_not_split_its_turn(thread, run):
    output = [reasoning(1), *run, reasoning(2), TEXT]
    public = items_of(thread.capture(OPENAI, {"output": output}).response)
    assert prepare(thread, OPENAI, USER, *public, USER).items == [USER, *output, USER]


def test_a_search_loses_its_id_with_its_reasoning(thread):
    output = [reasoning(1), {"type": "web_search_call", "id": "ws_1"}, TEXT]
    thread.capture(OPENAI, {"output": output})
    prepared = prepare(thread, OPENAI.but(model="gpt-5-mini"), USER, *output, USER)
    assert [item.get("id") for item in prepared.items] == [None] * 4


def test_the_nulls_of_a_dumped_answer_are_not_sent_back(thread):
    thread.capture(OPENAI, {"output": [reasoning(1) | {"status": None, "content": None}, TEXT]})
    assert prepare(thread, OPENAI, USER, TEXT, USER).items[1] == reasoning(1)


def test_a_reference_stays_beside_a_call_without_an_id(thread):
    stored = {"type": "reasoning", "id": "rs_1", "summary": []}
    thread.capture(OPENAI, {"output": [stored, CALL | {"id": "fc_1"}], "store": True})
    history = [USER, {"type": "item_reference", "id": "rs_1"}, CALL, RESULT]
    prepared = prepare(thread, OPENAI, *history)
    assert (prepared.items, prepared.outcomes) == (history, [RESTORED])


def test_ciphertext_is_asked_for_until_the_target_refuses(thread):
    asked = prepare(thread, AZURE, USER)
    assert asked.body["include"] == ["reasoning.encrypted_content"]
    assert thread.recover(asked, "Encrypted content is not supported with this model.") == "retry"
    assert "include" not in prepare(thread, AZURE, USER).body


def test_the_compaction_endpoint_is_not_asked_for_ciphertext(thread):
    assert "include" in prepare(thread, OPENAI, USER).body
    assert (
        "include"
        not in prepare(thread, OPENAI.but(url=f"{OPENAI.url}/responses/compact"), USER).body
    )


def test_litellms_signatures_on_images_and_hosted_tools_are_state(thread):
    hosted = {"id": "a", "thought_signature": blob(2), "response_thought_signature": blob(3)}
    message = {
        "role": "assistant",
        "content": "Here.",
        "images": [{"index": 0, "provider_specific_fields": {"thought_signature": blob(1)}}],
        "provider_specific_fields": {"server_side_tool_invocations": [hosted]},
    }
    [public] = items_of(
        thread.capture(LITELLM_GEMINI, {"choices": [{"message": message}]}).response
    )
    assert "signature" not in str(public)
    assert prepare(thread, LITELLM_GEMINI, USER, public, USER).items[1] == message
    elsewhere = LITELLM_GEMINI.but(account="other")
    assert prepare(thread, elsewhere, USER, message, USER).items[1] == public


def test_openrouter_gets_the_sentinel_as_a_detail(thread):
    gemini = OPENROUTER.but(model="google/gemini-3-pro-preview")
    prepared = thread.prepare(gemini, *bare(*LOOP))
    [detail], [call] = prepared.items[1]["reasoning_details"], prepared.items[1]["tool_calls"]
    assert (detail["data"], detail["id"], prepared.count(SENTINEL)) == (SENTINEL, call["id"], 1)
    assert thread.prepare_body(gemini, prepared.body).body == prepared.body


def test_an_image_model_gets_the_sentinel_on_every_part(thread):
    parts = [{"text": "Here."}, {"inlineData": {"mimeType": "image/png", "data": "AAAA"}}]
    model = GEMINI.but(model="gemini-3-pro-image-preview")
    [sent] = prepare(thread, model, {"role": "model", "parts": parts}).items
    assert sent["parts"] == [part | {"thoughtSignature": SENTINEL} for part in parts]


@pytest.mark.parametrize("stays", [True, False])
def test_a_clients_empty_thinking_stays_where_claude_is_imitated(thread, stays):
    empty = {"type": "thinking", "thinking": "", "signature": ""}
    message = {"role": "assistant", "content": [empty, {"type": "text", "text": "Hi."}]}
    provider = CLAUDE.but(url="https://api.deepseek.com/anthropic") if stays else CLAUDE
    [sent] = prepare(thread, provider, message, keep_unknown_state=True).items
    assert (empty in sent["content"]) is stays
