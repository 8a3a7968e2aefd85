"""Redact makes provider JSON safe to log."""

import json

import pytest

from tests.replay.support import cases, on, refused
from tests.support.conversations import CLAUDE, EVERY_PROVIDER, GEMINI, answer, blob, call, result
from tests.support.service import encode

FIRST = answer(1, "Let me look.", call(1))


@pytest.fixture
def redact(service):
    return lambda body: service.call("Redact", json=encode(body)).json.decode()


def nested(body):
    return {"error": {"metadata": {"raw": json.dumps({"echo": json.dumps(body)})}}}


@on(*(provider for provider in EVERY_PROVIDER if provider.has_blob))
def test_every_opaque_value_is_replaced_and_nothing_else(redact, provider):
    for body in (provider.request("Go.", FIRST, result(call(1))), provider.response(FIRST)):
        expected = json.loads(json.dumps(body).replace(FIRST.blob, "[redacted]"))
        assert json.loads(redact(body)) == expected
        raw = json.loads(redact(nested(body)))["error"]["metadata"]["raw"]
        assert json.loads(json.loads(raw)["echo"]) == expected
    for event in provider.events(FIRST):
        assert "b3BhcXVl" not in redact(event)


@cases(
    "body",
    {
        "redacted_thinking": CLAUDE.message(FIRST.but(thought=None)),
        "compaction": {"type": "compaction", "encrypted_content": blob(1)},
        "encrypted_detail": {"type": "reasoning.encrypted", "data": blob(1)},
        "snake_case": {"function_call": {"name": "f"}, "thought_signature": blob(1)},
        "id_in_anthropic": {"type": "tool_result", "tool_use_id": f"call_1__thought__{blob(1)}"},
        "id_in_responses": {"type": "function_call", "call_id": f"call_1__thought__{blob(1)}"},
        "id_as_a_key": {f"call_1__thought__{blob(1)}": "Done."},
        "interactions": {"type": "thought", "signature": blob(1)},
        "langchain": {"type": "text", "text": "Hi.", "extras": {"signature": blob(1)}},
        "ai_sdk": {"providerOptions": {"a": {"redactedData": blob(1)}}},
        "ai_sdk_on_openai": {"providerOptions": {"a": {"reasoningEncryptedContent": blob(1)}}},
        "escaped_key": b'{"thought\\u0053ignature": "%s"}' % blob(1).encode(),
        "a_list_of_events": CLAUDE.events(FIRST),
        "json_inside_a_sentence": {
            "message": f"Upstream said: {json.dumps(GEMINI.message(FIRST))}"
        },
        "quoted_in_an_error": {
            "message": f"The content gAAAAAB{blob(1)[4:]} could not be verified."
        },
    },
)
def test_opaque_values_are_found_wherever_they_are(redact, body):
    redacted = redact(body)
    assert "b3BhcXVl" not in redacted
    assert "[redacted]" in json.dumps(json.loads(redacted))


def test_conversation_is_left_as_it_is(redact):
    signed = call(1).but(arguments={"signature": "Yours, Ann", "data": "x", "n": [2**70, 1.0]})
    image = {"type": "image", "source": {"type": "base64", "data": blob(2)}}
    body = CLAUDE.request("{not json \ud83d\0", answer(1, signed).bare, result(signed, [image]))
    assert json.dumps(json.loads(redact(body))) == json.dumps(body)


def test_what_is_not_json_is_refused_rather_than_passed_through(redact):
    with refused("MALFORMED_JSON"):
        redact(encode(GEMINI.message(FIRST))[:-2])
