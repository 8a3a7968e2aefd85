"""The Responses format, which OpenAI and DeepSeek share."""

from abc import abstractmethod
from collections.abc import Iterator

from replaystate.standins.chat import openai_error, read_call, read_content
from replaystate.standins.conversation import (
    Block,
    Conversation,
    Json,
    Other,
    ProviderError,
    ToolResult,
    canonical,
)
from replaystate.standins.ledger import Answer
from replaystate.standins.provider import CREATED, INPUT_TOKENS, OUTPUT_TOKENS, Provider, fragments
from replaystate.standins.script import Reply


class Responses(Provider):
    wire = "openai_responses"
    call_id_prefix = "call_"

    def read(self) -> Conversation:
        tools = [tool for tool in self.body.get("tools") or [] if tool["type"] == "function"]
        conversation = Conversation(
            model=self.body["model"],
            streamed=bool(self.body.get("stream")),
            preamble=canonical([tools, (self.body.get("text") or {}).get("format")]),
            tools={tool["name"]: tool.get("parameters") or {} for tool in tools},
            must_call=self.body.get("tool_choice") == "required",
        )
        given = self.body["input"]
        given = [{"role": "user", "content": given}] if isinstance(given, str) else given
        self.items = [self.resolve(item) for item in given]
        for at, item in enumerate(self.items):
            is_own = item.get("type") in ("reasoning", "function_call")
            conversation.add(is_own or item.get("role") == "assistant", self._read_item(item, at))
        return conversation

    def resolve(self, item: Json) -> Json:
        """The item itself, or the stored one that it stands for."""
        return item

    def _read_item(self, item: Json, at: int) -> list[Block]:
        match item.get("type", "message"):
            case "message":
                return read_content(item["content"])
            case "reasoning":
                return self.read_reasoning(item, f"input[{at}]")
            case "function_call":
                return [read_call(item["call_id"], item)]
            case "function_call_output":
                return [ToolResult(item["call_id"], canonical(item["output"]))]
        return [Other(canonical(item))]

    @abstractmethod
    def read_reasoning(self, item: Json, path: str) -> list[Block]: ...

    @abstractmethod
    def reasoning_item(self, answer: Answer, reply: Reply) -> Json: ...

    def respond(self, answer: Answer, reply: Reply, ignored: dict[str, str]) -> Json:
        output = [self.reasoning_item(answer, reply)] if answer.token else []
        if answer.text:
            part = {"type": "output_text", "text": answer.text, "annotations": []}
            message = {"type": "message", "role": "assistant", "content": [part]}
            output.append(message | {"id": f"msg_{answer.id}", "status": "completed"})
        output += (
            {
                "type": "function_call",
                "id": f"fc_{answer.id}{number:02x}",
                "call_id": call.id,
                "name": call.name,
                "arguments": call.arguments,
                "status": "completed",
            }
            for number, call in enumerate(answer.calls)
        )
        return self.response(answer.id, output)

    def response(self, response_id: str, output: list[Json]) -> Json:
        return {
            "id": f"resp_{response_id}",
            "object": "response",
            "created_at": CREATED,
            "status": "completed",
            "error": None,
            "incomplete_details": None,
            "model": self.conversation.model,
            "output": output,
            "parallel_tool_calls": True,
            "store": False,
            "tool_choice": "auto",
            "tools": self.body.get("tools") or [],
            "usage": {
                "input_tokens": INPUT_TOKENS,
                "input_tokens_details": {"cached_tokens": 0},
                "output_tokens": OUTPUT_TOKENS,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            },
        }

    def stream(self, response: Json) -> tuple[list[Json], list[Json]]:
        started = response | {"status": "in_progress", "output": [], "usage": None}
        events = [
            {"type": f"response.{n}", "response": started} for n in ("created", "in_progress")
        ]
        for index, item in enumerate(response["output"]):
            events += (event | {"output_index": index} for event in _item_events(item))
        events.append({"type": "response.completed", "response": response})
        numbered = [event | {"sequence_number": number} for number, event in enumerate(events)]
        return numbered[:-1], numbered[-1:]

    @staticmethod
    def error_body(error: ProviderError) -> Json:
        return openai_error(error)

    @classmethod
    def error_event(cls, error: ProviderError) -> Json:
        cause = {"code": error.code or "server_error", "message": error.message}
        failed = {"object": "response", "status": "failed", "error": cause, "output": []}
        return {"type": "response.failed", "sequence_number": 0, "response": failed}


def _item_events(item: Json) -> Iterator[Json]:
    """The added item holds no ciphertext: only the finished one does."""
    unfinished: Json = {"content": [], "summary": [], "arguments": "", "encrypted_content": None}
    added = {key: unfinished.get(key, value) for key, value in item.items()}
    yield {"type": "response.output_item.added", "item": added}
    inside = {"item_id": item["id"]}
    for field, kind in ("summary", "reasoning_summary_part"), ("content", "content_part"):
        for number, part in enumerate(item.get(field, [])):
            at = inside | {f"{field}_index": number}
            text = "reasoning_summary_text" if field == "summary" else part["type"]
            yield at | {"type": f"response.{kind}.added", "part": part | {"text": ""}}
            for delta in fragments(part["text"]):
                yield at | {"type": f"response.{text}.delta", "delta": delta}
            yield at | {"type": f"response.{text}.done", "text": part["text"]}
            yield at | {"type": f"response.{kind}.done", "part": part}
    if arguments := item.get("arguments"):
        kind = "response.function_call_arguments"
        yield from (inside | {"type": f"{kind}.delta", "delta": d} for d in fragments(arguments))
        yield inside | {"type": f"{kind}.done", "arguments": arguments, "name": item["name"]}
    yield {"type": "response.output_item.done", "item": item}
