"""Turns a whole answer into the events that its provider would have streamed."""

from tests.replay.invariants.exact import spell


def _halves(text):
    return [text[: len(text) // 2], text[len(text) // 2 :]]


def _responses(response):
    yield {
        "type": "response.created",
        "response": response | {"status": "in_progress", "output": []},
    }
    for index, item in enumerate(response["output"]):
        early = item | ({"encrypted_content": "early"} if "encrypted_content" in item else {})
        yield {"type": "response.output_item.added", "output_index": index, "item": early}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": "response.completed", "response": response}


def _chat(response):
    def chunk(delta, finish=None):
        choice = {"index": 0, "delta": delta, "finish_reason": finish}
        return {"object": "chat.completion.chunk", "choices": [choice]}

    message = dict(response["choices"][0]["message"])
    calls = message.pop("tool_calls", [])
    for name, value in message.items():
        is_text = isinstance(value, str) and name not in ("role", "encrypted_content")
        yield from (chunk({name: piece}) for piece in (_halves(value) if is_text else [value]))
    for index, call in enumerate(calls):
        first, second = _halves(call["function"]["arguments"])
        opening = call | {"index": index, "function": call["function"] | {"arguments": first}}
        yield chunk({"tool_calls": [opening]})
        yield chunk({"tool_calls": [{"index": index, "function": {"arguments": second}}]})
    yield chunk({}, "stop")


def _anthropic(response):
    yield {"type": "message_start", "message": response | {"content": [], "stop_reason": None}}
    for index, block in enumerate(response["content"]):
        start, deltas = dict(block), []
        for name in ("text", "thinking", "signature"):
            if name in block:
                start[name] = ""
                pieces = [block[name]] if name == "signature" else _halves(block[name])
                deltas += [{"type": f"{name}_delta", name: piece} for piece in pieces]
        if "input" in block:
            start["input"] = {}
            pieces = _halves(spell(block["input"]))
            deltas += [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        yield {"type": "content_block_start", "index": index, "content_block": start}
        yield from ({"type": "content_block_delta", "index": index, "delta": d} for d in deltas)
        yield {"type": "content_block_stop", "index": index}
    yield {"type": "message_delta", "delta": {"stop_reason": response["stop_reason"]}}
    yield {"type": "message_stop"}


def _gemini(response):
    parts = response["candidates"][0]["content"]["parts"]
    for count, part in enumerate(parts, 1):
        finish = {"finishReason": "STOP"} if count == len(parts) else {}
        yield {"candidates": [{"content": {"role": "model", "parts": [part]}} | finish]}


def _bedrock(response):
    yield {"messageStart": {"role": "assistant"}}
    for index, block in enumerate(response["output"]["message"]["content"]):
        place, deltas = {"contentBlockIndex": index}, [block]
        if call := block.get("toolUse"):
            named = {"toolUseId": call["toolUseId"], "name": call["name"]}
            yield {"contentBlockStart": place | {"start": {"toolUse": named}}}
            deltas = [{"toolUse": {"input": piece}} for piece in _halves(spell(call["input"]))]
        elif reasoning := block.get("reasoningContent", {}).get("reasoningText"):
            fragments = [{"text": piece} for piece in _halves(reasoning["text"])]
            if "signature" in reasoning:
                fragments.append({"signature": reasoning["signature"]})
            deltas = [{"reasoningContent": fragment} for fragment in fragments]
        yield from ({"contentBlockDelta": place | {"delta": delta}} for delta in deltas)
        yield {"contentBlockStop": place}
    yield {"messageStop": {"stopReason": response["stopReason"]}}


_STREAMS = {
    "openai_responses": _responses,
    "openai_chat": _chat,
    "anthropic_messages": _anthropic,
    "gemini": _gemini,
    "bedrock_converse": _bedrock,
}


def events_of(wire, response):
    return list(_STREAMS[wire](response))
