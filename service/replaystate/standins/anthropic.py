"""Anthropic Messages."""

import json
from collections.abc import Iterator

from replaystate.standins.claude import Claude
from replaystate.standins.conversation import (
    Block,
    Conversation,
    Json,
    Other,
    ProviderError,
    State,
    Text,
    ToolCall,
    ToolResult,
    canonical,
)
from replaystate.standins.ledger import Answer, Place
from replaystate.standins.provider import INPUT_TOKENS, OUTPUT_TOKENS, Provider, fragments
from replaystate.standins.script import Reply

_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


class Anthropic(Provider):
    wire = "anthropic_messages"
    call_id_prefix = "toolu_"

    def read(self) -> Conversation:
        tools = _blocks(self.body.get("tools"))
        loaded = [tool for tool in tools if not tool.get("defer_loading")]
        model, streamed = self.model_and_streamed()
        conversation = Conversation(
            model=model,
            streamed=streamed,
            preamble=canonical([_blocks(self.body.get("system")), loaded]),
            tools={tool["name"]: tool["input_schema"] for tool in tools if "input_schema" in tool},
            must_call=(self.body.get("tool_choice") or {}).get("type") in ("any", "tool"),
        )
        for at, message in enumerate(self.body["messages"]):
            content = enumerate(_blocks(message["content"]))
            blocks = [_read_block(block, f"messages.{at}.content.{n}") for n, block in content]
            if not blocks:
                raise ProviderError(f"messages.{at}: all messages must have non-empty content")
            conversation.add(message["role"] == "assistant", blocks)
        thinking = self.body.get("thinking") or {}
        self._claude = Claude(conversation, self.request.account, thinking, self.betas())
        return conversation

    def model_and_streamed(self) -> tuple[str, bool]:
        return self.body["model"], bool(self.body.get("stream"))

    def betas(self) -> str:
        return self.request.headers.get("anthropic-beta", "")

    def check(self) -> None:
        super().check()
        self._claude.check()

    def weigh(self, state: State, origin: Answer | None, place: Place) -> str | None:
        return self._claude.weigh(state, origin, place)

    def mint(self, reply: Reply, reasoning: str) -> tuple[str, str | None]:
        return self._claude.mint(reply, reasoning, self.ledger)

    def respond(self, answer: Answer, reply: Reply, ignored: dict[str, str]) -> Json:
        content: list[Json] = []
        if answer.token and reply.redacted:
            content.append({"type": "redacted_thinking", "data": answer.token})
        elif answer.token:
            content.append(
                {"type": "thinking", "thinking": answer.reasoning, "signature": answer.token}
            )
        if answer.text:
            content.append({"type": "text", "text": answer.text})
        content += (
            {"type": "tool_use", "id": c.id, "name": c.name, "input": json.loads(c.arguments)}
            for c in answer.calls
        )
        return {
            "id": f"msg_{answer.id}",
            "type": "message",
            "role": "assistant",
            "model": answer.model,
            "content": content,
            "stop_reason": "tool_use" if answer.calls else "end_turn",
            "stop_sequence": None,
            "usage": {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS},
            **self._claude.report(ignored),
        }

    def stream(self, response: Json) -> tuple[list[Json], list[Json]]:
        start: Json = response | {"content": [], "stop_reason": None}
        events: list[Json] = [{"type": "message_start", "message": start}, {"type": "ping"}]
        for index, block in enumerate(response["content"]):
            empty = {key: _STREAMED_FIELDS.get(key, value) for key, value in block.items()}
            events.append({"type": "content_block_start", "index": index, "content_block": empty})
            events += (
                {"type": "content_block_delta", "index": index, "delta": delta}
                for delta in _deltas(block)
            )
            events.append({"type": "content_block_stop", "index": index})
        stop = {"stop_reason": response["stop_reason"], "stop_sequence": None}
        return events, [
            {"type": "message_delta", "delta": stop, "usage": response["usage"]},
            {"type": "message_stop"},
        ]

    @staticmethod
    def error_body(error: ProviderError) -> Json:
        kind = _ERROR_TYPES.get(error.status, "api_error")
        return {"type": "error", "error": {"type": kind, "message": error.message}}


_STREAMED_FIELDS: Json = {"thinking": "", "signature": "", "text": "", "input": {}}


def _deltas(block: Json) -> Iterator[Json]:
    for key in "thinking", "text":
        yield from ({"type": f"{key}_delta", key: part} for part in fragments(block.get(key, "")))
    if "signature" in block:
        yield {"type": "signature_delta", "signature": block["signature"]}
    if "input" in block:
        for part in fragments(json.dumps(block["input"])):
            yield {"type": "input_json_delta", "partial_json": part}


def _blocks(content: str | list[Json] | None) -> list[Json]:
    """Content as a list, without `cache_control`, which is no part of the prefix."""
    if isinstance(content, str):
        return [{"type": "text", "text": content}] if content else []
    return [{k: v for k, v in block.items() if k != "cache_control"} for block in content or []]


def _read_block(block: Json, path: str) -> Block:
    match block["type"]:
        case "thinking":
            for key in "thinking", "signature":
                if block.get(key) is None:
                    raise ProviderError(f"{path}.thinking.{key}: Field required")
            return State(block["signature"], path, block["thinking"])
        case "redacted_thinking":
            return State(block["data"], path)
        case "text":
            if not block["text"]:
                raise ProviderError(f"{path}: text content blocks must be non-empty")
            return Text(block["text"])
        case "tool_use":
            return ToolCall(block["id"], block["name"], canonical(block["input"]))
        case "tool_result":
            return ToolResult(block["tool_use_id"], canonical(_blocks(block.get("content"))))
    return Other(canonical(block))
