"""DeepSeek's Chat Completions."""

import json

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
from replaystate.standins.provider import (
    CREATED,
    INPUT_TOKENS,
    OUTPUT_TOKENS,
    Provider,
    fragments,
    unknown_model,
)
from replaystate.standins.script import Reply


class DeepSeekChat(Provider):
    wire = "openai_chat"
    call_id_prefix = "call_00_"
    end_of_stream = b"data: [DONE]\n\n"

    def read(self) -> Conversation:
        if not self.body["model"].startswith("deepseek-"):
            raise unknown_model(self.body["model"], "deepseek-*")
        self._thinks = (self.body.get("thinking") or {}).get("type") != "disabled"
        functions = [tool["function"] for tool in self.body.get("tools") or []]
        conversation = Conversation(
            model=self.body["model"],
            streamed=bool(self.body.get("stream")),
            preamble="",
            tools={function["name"]: function.get("parameters", {}) for function in functions},
            must_call=self.body.get("tool_choice") == "required",
        )
        for at, message in enumerate(self.body["messages"]):
            conversation.add(message["role"] == "assistant", _read_message(message, at))
        return conversation

    def check(self) -> None:
        super().check()
        if self._thinks and self.conversation.tools:
            for message in self.body["messages"]:
                if message["role"] == "assistant" and not message.get("reasoning_content"):
                    raise missing_reasoning("reasoning_content")

    def weigh(self, state: State, origin: Answer | None, place: Place) -> str | None:
        return None if self.conversation.tools else "no_tools"

    def mint(self, reply: Reply, reasoning: str) -> tuple[str, str | None]:
        return (reasoning, reasoning) if self._thinks and reply.thinks else ("", None)

    def respond(self, answer: Answer, reply: Reply, ignored: dict[str, str]) -> Json:
        message: Json = {"role": "assistant", "content": answer.text}
        if self._thinks:
            message["reasoning_content"] = answer.reasoning
        if answer.calls:
            message["tool_calls"] = [
                {
                    "index": index,
                    "id": call.id,
                    "type": "function",
                    "function": {"name": call.name, "arguments": call.arguments},
                }
                for index, call in enumerate(answer.calls)
            ]
        finish = "tool_calls" if answer.calls else "stop"
        return {
            "id": answer.id,
            "object": "chat.completion",
            "created": CREATED,
            "model": answer.model,
            "choices": [{"index": 0, "message": message, "finish_reason": finish}],
            "usage": {
                "prompt_tokens": INPUT_TOKENS,
                "completion_tokens": OUTPUT_TOKENS,
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }

    def stream(self, response: Json) -> tuple[list[Json], list[Json]]:
        [choice] = response["choices"]
        message = choice["message"]
        deltas: list[Json] = [{"role": "assistant", "content": None}]
        for key in "reasoning_content", "content":
            deltas += ({key: part} for part in fragments(message.get(key, "")))
        for call in message.get("tool_calls", []):
            function = call["function"]
            deltas.append({"tool_calls": [call | {"function": function | {"arguments": ""}}]})
            deltas += (
                {"tool_calls": [{"index": call["index"], "function": {"arguments": part}}]}
                for part in fragments(function["arguments"])
            )

        def chunk(delta: Json, finish: str | None = None) -> Json:
            return response | {
                "object": "chat.completion.chunk",
                "choices": [{"index": 0, "delta": delta, "finish_reason": finish}],
                "usage": response["usage"] if finish else None,
            }

        return [chunk(d) for d in deltas], [chunk({"content": ""}, choice["finish_reason"])]

    @staticmethod
    def error_body(error: ProviderError) -> Json:
        return openai_error(error)


def openai_error(error: ProviderError) -> Json:
    kind = "invalid_request_error" if error.status < 500 else "server_error"
    return {"error": {"message": error.message, "type": kind, "param": None, "code": error.code}}


def missing_reasoning(field: str) -> ProviderError:
    return ProviderError(f"The `{field}` in the thinking mode must be passed back to the API.")


def read_content(content: str | list[Json] | None) -> list[Block]:
    """A message's content on either of OpenAI's wires."""
    parts = [{"text": content}] if isinstance(content, str) else content or []
    return [Text(part["text"]) if "text" in part else Other(canonical(part)) for part in parts]


def read_call(call_id: str, function: Json) -> ToolCall:
    return ToolCall(call_id, function["name"], canonical(json.loads(function["arguments"] or "{}")))


def _read_message(message: Json, at: int) -> list[Block]:
    if message["role"] == "tool":
        return [ToolResult(message["tool_call_id"], canonical(message["content"]))]
    blocks = read_content(message.get("content"))
    blocks += (read_call(call["id"], call["function"]) for call in message.get("tool_calls") or [])
    reasoning = message.get("reasoning_content") or ""
    return [State(reasoning, f"messages[{at}]"), *blocks] if reasoning.strip() else blocks
