"""OpenAI Chat Completions, in all its dialects."""

from collections.abc import Iterator

from replaystate.wires.access import object_at, objects_at, text_at, without
from replaystate.wires.base import Answer, Block, Path, Preamble, Wire
from replaystate.wires.chat_stream import assemble_chat
from replaystate.wires.exact_json import Json, Object, dump
from replaystate.wires.fields import without_state_in_extras
from replaystate.wires.gateways import pinned_upstreams, upstream_of
from replaystate.wires.message import Kind, Message, Part
from replaystate.wires.piece import Piece

_PLACEHOLDER = Piece.of("message", ("reasoning_content",), " ")
_FOREIGN_BLOCKS = ("", "tool_use", "tool_result")
_OTHER_ANSWERS = ("refusal", "images", "audio")


class _InShell(dict[str, Json]):
    """The block of a part that lives in a field of the message, and so is never written."""


class OpenAIChat(Wire):
    name = "openai_chat"
    roles = frozenset({"system", "developer", "user", "assistant", "tool", "function"})
    shapes = frozenset(
        {
            "reasoning",
            "reasoning_content",
            "reasoning_details",
            "reasoning_item",
            "reasoning_items",
            "reasoning_opaque",
            "reasoning_text",
            "reasoningContent",
            "reasoningContentBlocks",
            "tool_search_items",
            "thinking",
            "redacted_thinking",
            "thinking_blocks",
            "thinking_chunk",
            "encrypted_content",
            "extra_content",
            "thought_signature",
            "thought_signatures",
            "response_thought_signature",
            "call_id",
        }
    )
    sentinel_path = ("extra_content", "google", "thought_signature")

    def preamble(self, fields: Object) -> Preamble:
        return Preamble(
            None, tuple(objects_at(fields, "tools")), upstreams=pinned_upstreams(fields)
        )

    def blocks(self, item: Object) -> list[Object]:
        return [*super().blocks(item), *objects_at(item, "tool_calls")]

    def part(self, block: Object) -> Part:
        if call := object_at(block, "function") or object_at(block, "custom"):
            arguments = call.get("arguments", call.get("input"))
            return Part.of_call(block, text_at(block, "id"), text_at(call, "name"), arguments)
        kind = text_at(block, "type")
        if kind in _FOREIGN_BLOCKS:
            raise self.foreign("content")
        if kind == "text":
            return Part.of_text(block, text_at(block, "text"))
        return Part("hosted", block)

    def read(self, items: list[Object]) -> Message:
        message = super().read(items)
        if call := object_at(message.shell, "function_call"):  # The form before `tool_calls`.
            message.parts.append(
                Part.of_call(_InShell(), "", text_at(call, "name"), call.get("arguments"))
            )
        elif message.is_empty:
            others = {key: message.shell[key] for key in _OTHER_ANSWERS if message.shell.get(key)}
            if others:
                message.parts.append(Part("hosted", _InShell(others)))
        return message

    def call_id_path(self, block: Object) -> Path:
        return ("id",)

    def placeholder(self, message: Message, pieces: list[Piece]) -> Piece | None:
        shapes = {piece.path[0] for piece in pieces}
        return (
            _PLACEHOLDER if shapes.isdisjoint({"reasoning_content", "reasoning_details"}) else None
        )

    def compose(self, shell: Object, blocks: list[tuple[Kind | None, Block]]) -> list[Json]:
        listed = {id(call) for call in shell.get("tool_calls") or ()}
        calls: list[Block] = []
        content: list[tuple[Kind | None, Block]] = []
        for kind, block in blocks:
            if type(block) is _InShell:
                continue
            if kind == "call" or id(block) in listed:
                calls.append(block)
            else:
                content.append((kind, block))
        message = shell | {"tool_calls": calls} if calls else shell
        if content:
            return [message | {"content": self.content(shell, content)}]
        return [message if shell.get("content") is None else message | {"content": None}]

    def client_blocks(self, item: Object) -> list[Object]:
        return [item] if _is_result(item) else super().blocks(item)

    def with_client_blocks(self, item: Object, blocks: list[Object]) -> Object:
        return blocks[0] if _is_result(item) else super().with_client_blocks(item, blocks)

    def merge_results(self, items: list[Object]) -> list[Object]:
        return items

    def result_id_path(self, block: Object) -> Path | None:
        if _is_result(block):
            return ("tool_call_id",)
        if text_at(block, "type") in _FOREIGN_BLOCKS:
            raise self.foreign("content")
        return None

    def result_content(self, block: Object) -> Json:
        return block.get("content")

    def answer(self, response: Object) -> Answer | None:
        if response.get("error"):
            return None
        choices = objects_at(response, "choices")
        if "choices" not in response or not all("message" in choice for choice in choices):
            raise self.foreign("choices")

        def rebuild(messages: list[list[Json]]) -> Object:
            pairs = zip(choices, messages, strict=True)
            rebuilt = [without_state_in_extras(choice) | {"message": m} for choice, [m] in pairs]
            return response | {"choices": rebuilt}

        return Answer(
            [[object_at(choice, "message")] for choice in choices],
            rebuild,
            text_at(response, "model"),
            upstream_of(response),
            replayable=not any(choice.get("finish_reason") == "error" for choice in choices),
        )

    def assemble(self, events: list[Object], *, closed: bool) -> Object | None:
        if not any("choices" in event or "error" in event for event in events):
            raise self.foreign("choices")
        return assemble_chat(events, closed=closed)

    def stream(self, response: Object) -> Iterator[Object]:
        chunk = without(response, "usage") | {"object": "chat.completion.chunk"}
        for choice in response["choices"]:
            delta = choice["message"]
            if calls := delta.get("tool_calls"):
                delta = delta | {"tool_calls": [c | {"index": at} for at, c in enumerate(calls)]}
            rest = without(choice, "message")
            yield chunk | {"choices": [rest | {"delta": delta, "finish_reason": None}]}
            yield chunk | {"choices": [without(rest, "logprobs") | {"delta": {}}]}
        if response.get("usage"):
            yield chunk | {"choices": [], "usage": response["usage"]}

    def call_and_result(
        self, call_id: str, name: str, arguments: Object, result: str
    ) -> list[Object]:
        function = {"name": name, "arguments": dump(arguments).decode()}
        call = {"id": call_id, "type": "function", "function": function}
        return [
            {"role": "assistant", "content": None, "tool_calls": [call]},
            {"role": "tool", "tool_call_id": call_id, "content": result},
        ]


def _is_result(item: Object) -> bool:
    return item.get("role") in ("tool", "function")
