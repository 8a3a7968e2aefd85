"""Writes a history as a request. State goes along only on the wire that it came from."""

import json
from urllib.parse import quote

from tests.simulation.history import Results, Turn, User, Verbatim

TOOLS = ("search", "read", "poll")
_SCHEMA = {"type": "object"}
_THINKING = {"type": "adaptive", "display": "summarized"}


def write(model, system, history, streamed=False):
    """Return the path and the body."""
    wire = _WIRES[model.wire]
    items = []
    for entry in history:
        match entry:
            case User(text):
                items.append(wire.user(text))
            case Results(calls, text):
                items += wire.results(calls, text)
            case Verbatim(given):
                items += given
            case Turn():
                native = entry.model.wire == model.wire
                with_state = bool(native and entry.keeps_state and entry.answer.token)
                if with_state or not entry.is_orphan:
                    items += wire.turn(entry, with_state)
    return wire.request(model.name, system, items, streamed)


class Responses:
    def request(self, model, system, items, streamed):
        return "/v1/responses", {
            "model": model,
            "instructions": system,
            "tools": [{"type": "function", "name": name, "parameters": _SCHEMA} for name in TOOLS],
            "reasoning": {"summary": "auto"},
            "store": False,
            "input": items,
            "stream": streamed,
        }

    def user(self, text):
        return {"role": "user", "content": text}

    def results(self, calls, text):
        return [{"type": "function_call_output", "call_id": c.id, "output": text} for c in calls]

    def turn(self, turn, with_state):
        def own_id(prefix, suffix=""):
            return {"id": f"{prefix}_{turn.answer.id}{suffix}"} if with_state else {}

        items = [self._reasoning(turn)] if with_state else []
        if turn.text:
            content = [{"type": "output_text", "text": turn.text}]
            items.append({"type": "message", "role": "assistant", "content": content})
            items[-1] |= own_id("msg")
        for index, call in enumerate(turn.calls):
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            items.append({"type": "function_call", "call_id": call.id, **function})
            items[-1] |= own_id("fc", index)
        return items

    def _reasoning(self, turn):
        answer = turn.answer
        if turn.model.site == "deepseek":
            content = [{"type": "reasoning_text", "text": answer.reasoning}]
            return {"id": answer.id, "type": "reasoning", "summary": [], "content": content}
        summary = [{"type": "summary_text", "text": answer.reasoning}]
        item = {"id": f"rs_{answer.id}", "type": "reasoning", "summary": summary}
        return item | ({"encrypted_content": answer.token} if turn.ciphertext else {})


class Chat:
    def request(self, model, system, items, streamed):
        functions = [{"name": name, "parameters": _SCHEMA} for name in TOOLS]
        return "/v1/chat/completions", {
            "model": model,
            "tools": [{"type": "function", "function": function} for function in functions],
            "messages": [{"role": "system", "content": system}, *items],
            "stream": streamed,
        }

    user = Responses.user

    def results(self, calls, text):
        return [{"role": "tool", "tool_call_id": call.id, "content": text} for call in calls]

    def turn(self, turn, with_state):
        message = {"role": "assistant", "content": turn.text}
        if with_state:
            message["reasoning_content"] = turn.answer.reasoning
        for call in turn.calls:
            function = {"name": call.name, "arguments": json.dumps(call.arguments)}
            written = {"id": call.id, "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(written)
        return [message]


class Anthropic:
    def request(self, model, system, items, streamed):
        return "/v1/messages", {
            "model": model,
            "max_tokens": 4096,
            "system": system,
            "thinking": _THINKING,
            "tools": [{"name": name, "input_schema": _SCHEMA} for name in TOOLS],
            "messages": items,
            "stream": streamed,
        }

    user = Responses.user

    def results(self, calls, text):
        blocks = [{"type": "tool_result", "tool_use_id": c.id, "content": text} for c in calls]
        return [{"role": "user", "content": blocks}]

    def turn(self, turn, with_state):
        answer, blocks = turn.answer, []
        if with_state and turn.redacted:
            blocks.append({"type": "redacted_thinking", "data": answer.token})
        elif with_state:
            signed = {"thinking": answer.reasoning, "signature": answer.token}
            blocks.append({"type": "thinking", **signed})
        if turn.text:
            blocks.append({"type": "text", "text": turn.text})
        for call in turn.calls:
            use = {"id": call.id, "name": call.name, "input": call.arguments}
            blocks.append({"type": "tool_use", **use})
        return [{"role": "assistant", "content": blocks}]


class Gemini:
    def request(self, model, system, items, streamed):
        method = "streamGenerateContent?alt=sse" if streamed else "generateContent"
        return f"/v1beta/models/{model}:{method}", {
            "systemInstruction": {"parts": [{"text": system}]},
            "generationConfig": {"thinkingConfig": {"includeThoughts": True}},
            "tools": [{"functionDeclarations": [{"name": name} for name in TOOLS]}],
            "contents": items,
        }

    def user(self, text):
        return {"role": "user", "parts": [{"text": text}]}

    def results(self, calls, text):
        responses = [{"name": call.name, "response": {"output": text}} for call in calls]
        return [{"role": "user", "parts": [{"functionResponse": each} for each in responses]}]

    def turn(self, turn, with_state):
        texts = [{"text": turn.text}] if turn.text or not turn.calls else []
        calls = [{"functionCall": {"name": c.name, "args": c.arguments}} for c in turn.calls]
        thoughts = []
        if with_state:
            (calls or texts)[0]["thoughtSignature"] = turn.answer.token
            if turn.answer.reasoning:
                thoughts.append({"text": turn.answer.reasoning, "thought": True})
        return [{"role": "model", "parts": thoughts + texts + calls}]


class Converse:
    def request(self, model, system, items, streamed):
        tools = [{"toolSpec": {"name": name, "inputSchema": {"json": _SCHEMA}}} for name in TOOLS]
        return f"/model/{quote(model)}/converse{'-stream' * streamed}", {
            "system": [{"text": system}],
            "additionalModelRequestFields": {"thinking": _THINKING} if "claude" in model else {},
            "toolConfig": {"tools": tools},
            "messages": items,
        }

    def user(self, text):
        return {"role": "user", "content": [{"text": text}]}

    def results(self, calls, text):
        results = [{"toolUseId": call.id, "content": [{"text": text}]} for call in calls]
        return [{"role": "user", "content": [{"toolResult": result} for result in results]}]

    def turn(self, turn, with_state):
        blocks = [{"reasoningContent": self._reasoning(turn.answer)}] if with_state else []
        if turn.text:
            blocks.append({"text": turn.text})
        for call in turn.calls:
            use = {"toolUseId": call.id, "name": call.name, "input": call.arguments}
            blocks.append({"toolUse": use})
        return [{"role": "assistant", "content": blocks}]

    def _reasoning(self, answer):
        if not answer.reasoning:
            return {"redactedContent": answer.token}
        signature = {"signature": answer.token} if "claude" in answer.model else {}
        return {"reasoningText": {"text": answer.reasoning, **signature}}


_WIRES = {
    "openai_responses": Responses(),
    "openai_chat": Chat(),
    "anthropic_messages": Anthropic(),
    "gemini": Gemini(),
    "bedrock_converse": Converse(),
}
