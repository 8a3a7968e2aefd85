"""Valid input to start from: the stories' traffic, and the rarer shapes that they lack."""

from dataclasses import dataclass

from tests.replay.invariants.exact import dump, parse
from tests.replay.invariants.story import Story
from tests.replay.invariants.streams import events_of
from tests.replay.invariants.writing import WRITERS

BLOB = "+/+/" + "Q" * 36
_TEXT = {"type": "text", "text": "Text 0."}

RARE_BLOCKS = {
    "openai_responses": [
        {"type": "compaction", "id": "cmp_1", "encrypted_content": BLOB},
        {"type": "item_reference", "id": "rs_1"},
        {"type": "reasoning", "id": "rs_1", "summary": []},
        {"type": "web_search_call", "id": "ws_1", "action": {"query": "Text 0."}},
        {"type": "custom_tool_call", "call_id": "call_0", "name": "run", "input": "Text 0."},
        {"role": "developer", "content": "Text 0."},
        {"role": "assistant", "content": [{"type": "refusal", "refusal": "Text 0."}]},
    ],
    "openai_chat": [
        {"role": "system", "content": [_TEXT | {"cache_control": {"type": "ephemeral"}}]},
        {"role": "assistant", "function_call": {"name": "run", "arguments": "{}"}},
        {"role": "assistant", "content": "<think>why0.0 so;</think>Text 0.", "refusal": None},
        {"id": "call_0", "type": "custom", "custom": {"name": "run", "input": "Text 0."}},
        {"type": "reasoning.summary", "summary": "why0.0 so;", "index": 0},
        {"type": "reasoning.server_tool_call", "data": BLOB},
    ],
    "anthropic_messages": [
        {"type": "server_tool_use", "id": "srvtoolu_1", "name": "web_search", "input": {}},
        {"type": "web_search_tool_result", "content": [{"encrypted_content": BLOB}]},
        {"type": "compaction", "content": "Text 0.", "encrypted_content": BLOB},
        {"type": "fallback", "to": {"model": "claude-opus-4-8"}},
        {"type": "citations_delta", "citation": {"cited_text": "Text 0."}},
        {"type": "tool_result", "tool_use_id": "call_0", "content": [_TEXT]},
    ],
    "gemini": [
        {"text": "", "thoughtSignature": BLOB},
        {"inlineData": {"mimeType": "image/png", "data": "AAAA"}, "thoughtSignature": BLOB},
        {"executableCode": {"code": "Text 0."}, "thought_signature": BLOB},
        {"functionCall": {"name": "run", "willContinue": True}},
        {"functionCall": {"partialArgs": [{"jsonPath": "$.a[0]['b']", "stringValue": "c"}]}},
        {"functionCall": {"name": "run", "partialArgs": [{"jsonPath": "$.a", "numberValue": 1}]}},
    ],
    "bedrock_converse": [
        {"cachePoint": {"type": "default"}},
        {"citationsContent": {"content": [{"text": "Text 0."}], "citations": [{"title": "a"}]}},
        {"citation": {"title": "Text 0."}},
        {"reasoningContent": {"reasoningText": {"text": "why0.0 so;"}}},
        {"toolResult": [{"text": "Text 0."}]},
        {"image": {"format": "png", "source": {"bytes": "AAAA"}}},
    ],
}
RARE_FIELDS = {
    "system": [_TEXT],
    "instructions": "Text 0.",
    "systemInstruction": {"parts": [{"text": "Text 0."}]},
    "include": ["message.output_text.logprobs"],
    "previous_response_id": "resp_1",
    "provider": {"only": ["anthropic"], "order": ["anthropic"], "allow_fallbacks": False},
    "usage": {"output_tokens": 1},
    "model": "claude-opus-4-8",
    "input_transformations": [{"type": "thinking_dropped", "reason": "prefix_binding_mismatch"}],
}


@dataclass(frozen=True)
class Sample:
    """One exchange of a story."""

    provider: object
    request: dict
    receipt: bytes
    response: dict
    events: list


def samples_of(backend, wire, seed, length=6):
    story = Story(backend, wire, seed)
    for _ in story.play(length):
        pass
    samples = []
    for turn in story.turns:
        if turn.parts:
            step, wire = turn.step, turn.provider.wire
            response = WRITERS[wire].response(turn)
            exchange = parse(step.request), step.reply.receipt, response
            samples.append(Sample(turn.provider, *exchange, parse(dump(events_of(wire, response)))))
    return samples


def replayed(wire, response):
    """A request whose history holds the answer in `response`."""
    match wire:
        case "openai_responses":
            items = response["output"]
        case "openai_chat":
            items = [choice.get("message") for choice in response["choices"][:1]]
        case "anthropic_messages":
            items = [{"role": "assistant", "content": response["content"]}]
        case "gemini":
            items = [{"role": "model"} | c["content"] for c in response["candidates"][:1]]
        case _:
            items = [response["output"]["message"]]
    return WRITERS[wire].request("model", [], items)
