"""The shapes of the Responses wire, and DeepSeek's rules for it."""

from abc import abstractmethod
from collections.abc import Iterator

from replaystate.standins.chat import missing_reasoning, openai_error, read_call, read_content
from replaystate.standins.conversation import (
    Block,
    Conversation,
    Json,
    Other,
    ProviderError,
    State,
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
)
from replaystate.standins.script import Reply

USAGE = {
    "input_tokens": INPUT_TOKENS,
    "input_tokens_details": {"cached_tokens": 0},
    "output_tokens": OUTPUT_TOKENS,
    "output_tokens_details": {"reasoning_tokens": OUTPUT_TOKENS // 2},
    "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
}


def by_model(item: Json) -> bool:
    return item.get("role") == "assistant" or item.get("type") in ("reasoning", "function_call")


class Responses(Provider):
    wire = "openai_responses"
    call_id_prefix = "call_"

    def read(self) -> Conversation:
        tools = self.body.get("tools") or []
        functions = [tool for tool in tools if tool["type"] == "function"]
        conversation = Conversation(
            model=self.body["model"],
            streamed=bool(self.body.get("stream")),
            preamble=canonical([tools, (self.body.get("text") or {}).get("format")]),
            tools={tool["name"]: tool.get("parameters") or {} for tool in functions},
            must_call=self.body.get("tool_choice") == "required",
        )
        given = self.body["input"]
        self.items = self.resolve(
            [{"role": "user", "content": given}] if isinstance(given, str) else given
        )
        for at, item in enumerate(self.items):
            conversation.add(by_model(item), self._read_item(item, f"input[{at}]"))
        return conversation

    def _read_item(self, item: Json, path: str) -> list[Block]:
        match item.get("type", "message"):
            case "message":
                return read_content(item["content"])
            case "function_call":
                return [read_call(item["call_id"], item)]
            case "function_call_output":
                return [ToolResult(item["call_id"], canonical(item["output"]))]
            case "reasoning":
                return self.read_reasoning(item, path)
        return [Other(canonical(item))]

    def resolve(self, items: list[Json]) -> list[Json]:
        """The input, with whatever stands for stored items replaced by them."""
        return items

    @abstractmethod
    def read_reasoning(self, item: Json, path: str) -> list[Block]: ...

    @abstractmethod
    def reasoning_item(self, answer: Answer, reply: Reply) -> Json: ...

    def respond(self, answer: Answer, reply: Reply, ignored: dict[str, str]) -> Json:
        output = [self.reasoning_item(answer, reply)] if answer.token else []
        if answer.text:
            part = {"type": "output_text", "text": answer.text, "annotations": [], "logprobs": []}
            output.append(
                {
                    "id": f"msg_{answer.id}",
                    "type": "message",
                    "status": "completed",
                    "role": "assistant",
                    "content": [part],
                }
            )
        output += (
            {
                "id": f"fc_{answer.id}{index}",
                "type": "function_call",
                "status": "completed",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.arguments,
            }
            for index, call in enumerate(answer.calls)
        )
        return {
            "id": f"resp_{answer.id}",
            "object": "response",
            "created_at": CREATED,
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "model": answer.model,
            "output": output,
            "parallel_tool_calls": True,
            "store": False,
            "tool_choice": self.body.get("tool_choice") or "auto",
            "tools": self.body.get("tools") or [],
            "usage": USAGE,
        }

    def stream(self, response: Json) -> tuple[list[Json], list[Json]]:
        begun: Json = response | {"status": "in_progress", "output": [], "usage": None}
        events: list[Json] = [
            {"type": f"response.{n}", "response": begun} for n in ("created", "in_progress")
        ]
        for index, item in enumerate(response["output"]):
            events += (event | {"output_index": index} for event in _item_events(item))
        events.append({"type": "response.completed", "response": self.snapshot(response)})
        numbered = [event | {"sequence_number": n} for n, event in enumerate(events)]
        return numbered[:-1], numbered[-1:]

    def snapshot(self, response: Json) -> Json:
        """The answer as the last event of its stream repeats it."""
        return response

    @staticmethod
    def error_body(error: ProviderError) -> Json:
        return openai_error(error)

    @classmethod
    def error_event(cls, error: ProviderError) -> Json:
        failed = {
            "id": "resp_failed",
            "object": "response",
            "status": "failed",
            "output": [],
            "error": {"code": error.code or "server_error", "message": error.message},
        }
        return {"type": "response.failed", "sequence_number": 0, "response": failed}


def _item_events(item: Json) -> Iterator[Json]:
    def event(name: str, **fields: object) -> Json:
        return {"type": f"response.{name}", "item_id": item["id"], **fields}

    def text_events(name: str, text: str, **at: object) -> Iterator[Json]:
        yield from (event(f"{name}.delta", delta=part, **at) for part in fragments(text))
        whole = {"arguments" if name == "function_call_arguments" else "text": text}
        yield event(f"{name}.done", **whole, **at)

    begun: Json = {"content": [], "summary": [], "arguments": "", "status": "in_progress"}
    if ciphertext := item.get("encrypted_content"):
        begun["encrypted_content"] = ciphertext[:64]
    added = {key: begun.get(key, value) for key, value in item.items()}
    yield {"type": "response.output_item.added", "item": added}
    for part in item.get("summary", []):
        yield event("reasoning_summary_part.added", summary_index=0, part=part | {"text": ""})
        yield from text_events("reasoning_summary_text", part["text"], summary_index=0)
        yield event("reasoning_summary_part.done", summary_index=0, part=part)
    for part in item.get("content", []):
        yield event("content_part.added", content_index=0, part=part | {"text": ""})
        yield from text_events(part["type"], part["text"], content_index=0, logprobs=[])
        yield event("content_part.done", content_index=0, part=part)
    if "arguments" in item:
        yield from text_events("function_call_arguments", item["arguments"])
    yield {"type": "response.output_item.done", "item": item}


def _plain_reasoning(item: Json) -> str:
    parts = item.get("content") or [] if item.get("type") == "reasoning" else []
    return "".join(part["text"] for part in parts)


class DeepSeekResponses(Responses):
    """Reasoning is plain text, which must stand before every tool call."""

    def read_reasoning(self, item: Json, path: str) -> list[Block]:
        token = _plain_reasoning(item).strip() or item.get("encrypted_content")
        return [State(token, path, _plain_reasoning(item))] if token else []

    def check(self) -> None:
        super().check()
        has_reasoned = False
        for item in self.items:
            has_reasoned = by_model(item) and (has_reasoned or bool(_plain_reasoning(item)))
            if item.get("type") == "function_call" and not has_reasoned:
                raise missing_reasoning("reasoning_text")

    def weigh(self, state: State, origin: Answer | None, place: Place) -> str | None:
        return None if state.text else "unreadable"

    def mint(self, reply: Reply, reasoning: str) -> tuple[str, str | None]:
        return (reasoning, reasoning) if reply.thinks else ("", None)

    def reasoning_item(self, answer: Answer, reply: Reply) -> Json:
        return {
            "id": answer.id,
            "type": "reasoning",
            "status": "completed",
            "summary": [],
            "content": [{"type": "reasoning_text", "text": answer.reasoning}],
        }
