"""However a stream's text is cut into fragments, it assembles to the same answer."""

import pytest

from replaystate.wires import WIRES

REASONING = "Is 2 > 1? \ud83d\ude00 Yes."  # As UTF-16 code units, so that a cut can part the pair.
JOINED = "Is 2 > 1? 😀 Yes."
ARGUMENTS = '{"city": "Oslo"}'


def anthropic(reasoning, arguments):
    def delta(index, **fields):
        return {"type": "content_block_delta", "index": index, "delta": fields}

    def start(index, **block):
        return {"type": "content_block_start", "index": index, "content_block": block}

    events = [
        {"type": "message_start", "message": {"role": "assistant", "content": []}},
        start(0, type="thinking", thinking=""),
        *(delta(0, type="thinking_delta", thinking=part) for part in reasoning),
        delta(0, type="signature_delta", signature="c2ln"),
        start(1, type="tool_use", id="c", name="f", input={}),
        *(delta(1, type="input_json_delta", partial_json=part) for part in arguments),
        {"type": "message_stop"},
    ]
    content = [
        {"type": "thinking", "thinking": JOINED, "signature": "c2ln"},
        {"type": "tool_use", "id": "c", "name": "f", "input": {"city": "Oslo"}},
    ]
    return events, {"role": "assistant", "content": content}


def bedrock(reasoning, arguments):
    def delta(index, **fields):
        return {"contentBlockDelta": {"contentBlockIndex": index, "delta": fields}}

    call = {"toolUseId": "c", "name": "f"}
    events = [
        {"messageStart": {"role": "assistant"}},
        *(delta(0, reasoningContent={"text": part}) for part in reasoning),
        delta(0, reasoningContent={"signature": "c2ln"}),
        *(delta(1, reasoningContent={"redactedContent": part}) for part in ("YQ==", "YmM=")),
        {"contentBlockStart": {"contentBlockIndex": 2, "start": {"toolUse": call}}},
        *(delta(2, toolUse={"input": part}) for part in arguments),
        {"messageStop": {"stopReason": "tool_use"}},
    ]
    content = [
        {"reasoningContent": {"reasoningText": {"text": JOINED, "signature": "c2ln"}}},
        {"reasoningContent": {"redactedContent": "YWJj"}},
        {"toolUse": call | {"input": {"city": "Oslo"}}},
    ]
    return events, {"role": "assistant", "content": content}


def chat(reasoning, arguments):
    def chunk(finish_reason=None, **delta):
        return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish_reason}]}

    detail = {"type": "reasoning.text", "index": 0}
    events = [
        *(chunk(reasoning_details=[detail | {"text": part}]) for part in reasoning),
        chunk(reasoning_details=[detail | {"signature": "c2ln"}]),
        chunk(tool_calls=[{"index": 0, "id": "c", "function": {"name": "f"}}]),
        *(chunk(tool_calls=[{"index": 0, "function": {"arguments": part}}]) for part in arguments),
        chunk("tool_calls"),
    ]
    return events, {
        "role": "assistant",
        "content": None,
        "reasoning_details": [detail | {"text": JOINED, "signature": "c2ln"}],
        "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": ARGUMENTS}}],
    }


def gemini(reasoning, arguments):
    def chunk(part, **rest):
        return {"candidates": [{"content": {"role": "model", "parts": [part]}, **rest}]}

    def argument(part):
        partial = {"jsonPath": "$.rows[0].json", "stringValue": part}
        return {"functionCall": {"partialArgs": [partial], "willContinue": True}}

    events = [
        *(chunk({"text": part, "thought": True}) for part in reasoning),
        chunk({"functionCall": {"name": "f", "willContinue": True}, "thoughtSignature": "c2ln"}),
        *(chunk(argument(part)) for part in arguments),
        chunk({"functionCall": {}}, finishReason="STOP"),
    ]
    call = {"name": "f", "args": {"rows": [{"json": ARGUMENTS}]}}
    parts = [{"text": JOINED, "thought": True}, {"functionCall": call, "thoughtSignature": "c2ln"}]
    return events, {"role": "model", "parts": parts}


STREAMS = {
    "anthropic_messages": anthropic,
    "bedrock_converse": bedrock,
    "openai_chat": chat,
    "gemini": gemini,
}


@pytest.mark.parametrize("name", STREAMS)
def test_every_split_point_gives_the_same_answer(name):
    wire = WIRES[name]
    halves = [
        ([REASONING[:at], REASONING[at:]], [ARGUMENTS[:at], ARGUMENTS[at:]])
        for at in range(len(REASONING) + 1)
    ]
    for reasoning, arguments in [*halves, (list(REASONING), list(ARGUMENTS))]:
        events, message = STREAMS[name](reasoning, arguments)
        assert wire.answer(wire.assemble(events, closed=False)).choices == [[message]]


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_that_is_cut_anywhere_gives_no_answer(name):
    events, _ = STREAMS[name](list(REASONING), list(ARGUMENTS))
    for length in range(1, len(events)):
        assert WIRES[name].assemble(events[:length], closed=False) is None
