"""Anthropic Messages."""

from collections.abc import Iterator

from replaystate.wires import fragments
from replaystate.wires.access import index_at, object_at, objects_at, text_at, value_at, without
from replaystate.wires.base import Answer, Path, Preamble, Wire
from replaystate.wires.exact_json import Json, Object, dump, parse_nested
from replaystate.wires.message import Part
from replaystate.wires.reading import MessageReader
from replaystate.wires.state import block_shape

_GROWING = frozenset({"text", "thinking", "signature", "partial_json", "content"})


class AnthropicMessages(Wire):
    name = "anthropic_messages"
    roles = frozenset({"user", "assistant", "system"})
    shapes = frozenset({"thinking", "redacted_thinking", "signature", "call_id"})

    def preamble(self, fields: Object) -> Preamble:
        given = fields.get("system")
        system = [self.text_block(given)] if type(given) is str else objects_at(fields, "system")
        return Preamble(
            system,
            tuple(objects_at(fields, "tools")),
            is_fragment=value_at(fields, ("thread", "type")) == "continue",
            resumes=bool(value_at(fields, ("resumption", "token"))),
        )

    def blocks(self, item: Object) -> list[Object]:
        if item.get("tool_calls"):
            raise self.foreign("tool_calls")
        return super().blocks(item)

    def part(self, block: Object) -> Part:
        match text_at(block, "type"):
            case "text":
                return Part.of_text(block, text_at(block, "text"))
            case "tool_use":
                name = text_at(block, "name")
                return Part.of_call(block, text_at(block, "id"), name, block.get("input"))
            case "":
                raise self.foreign("content")
        return Part("hosted", block, item_id=text_at(block, "id"))

    def read_blocks(self, reader: MessageReader, blocks: list[Object]) -> None:
        """Thinking and calls before the last `fallback` block are void: another model took over."""
        last = max((at for at, b in enumerate(blocks) if b.get("type") == "fallback"), default=0)
        for block in blocks[:last]:
            if block_shape(block):
                reader.message.edited = True
            elif block.get("type") == "tool_use":
                reader.add_part(Part("hosted", block), [])
            else:
                self.read_block(reader, block)
        super().read_blocks(reader, blocks[last:])

    def call_id_path(self, block: Object) -> Path:
        return ("id",)

    def tidy(self, block: Object) -> Object:
        if block.get("type") == "thinking" and block.get("thinking") is None:
            return block | {"thinking": ""}
        return block

    def result_id_path(self, block: Object) -> Path | None:
        if "type" not in block:
            raise self.foreign("content")
        return ("tool_use_id",) if block["type"] == "tool_result" else None

    def result_content(self, block: Object) -> Json:
        return block.get("content")

    def answer(self, response: Object) -> Answer | None:
        if response.get("type") == "error":
            return None
        if type(response.get("content")) is not list:
            raise self.foreign("content")

        def rebuild(choices: list[list[Json]]) -> Object:
            public = response | {"content": choices[0][0]["content"]}
            if cut := objects_at(response, "incomplete_content"):
                public["incomplete_content"] = [block for block in cut if "thinking" not in block]
            return public

        message = {"role": "assistant", "content": response["content"]}
        return Answer([[message]], rebuild, text_at(response, "model"))

    def assemble(self, events: list[Object], *, closed: bool) -> Object | None:
        kinds = {text_at(event, "type") for event in events}
        if kinds.isdisjoint({"message_start", "error", "ping"}):
            raise self.foreign("type")
        if "error" in kinds or "message_stop" not in kinds:
            return None
        response: Object = {}
        usage: Object = {}
        blocks: dict[int, Object] = {}
        for event in events:
            match event.get("type"):
                case "message_start":
                    response = dict(object_at(event, "message"))
                    blocks = dict(enumerate(objects_at(response, "content")))
                case "content_block_start":
                    blocks[index_at(event, "index")] = dict(object_at(event, "content_block"))
                case "content_block_delta":
                    if (block := blocks.get(index_at(event, "index"))) is None:
                        return None
                    _continue(block, object_at(event, "delta"))
                case "content_block_stop" if event.get("incomplete"):
                    blocks.pop(index_at(event, "index"), None)
                case "message_delta":
                    response |= object_at(event, "delta") | without(event, "type", "delta", "usage")
                    usage |= {k: v for k, v in object_at(event, "usage").items() if v is not None}
        if usage:
            response["usage"] = object_at(response, "usage") | usage
        content = [fragments.finish(blocks[index]) for index in sorted(blocks)]
        for block in content:
            arguments = text_at(block, "partial_json")
            block.pop("partial_json", None)
            if arguments:
                block["input"] = parse_nested(arguments)
                if type(block["input"]) is str:
                    return None  # The token limit cut the call.
        return response | {"content": content}

    def stream(self, response: Object) -> Iterator[Object]:
        ending = {key: response.get(key) for key in ("stop_reason", "stop_sequence")}
        opening: Object = response | dict.fromkeys(ending) | {"content": []}
        yield {"type": "message_start", "message": opening}
        for index, block in enumerate(response["content"]):
            start, delta = block, None
            if block.get("type") == "text":
                start, delta = (
                    block | {"text": ""},
                    {"type": "text_delta", "text": block.get("text")},
                )
            elif "input" in block:
                arguments = dump(block["input"]).decode()
                start = block | {"input": {}}
                delta = {"type": "input_json_delta", "partial_json": arguments}
            yield {"type": "content_block_start", "index": index, "content_block": start}
            if delta:
                yield {"type": "content_block_delta", "index": index, "delta": delta}
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": ending, "usage": response.get("usage") or {}}
        yield {"type": "message_stop"}

    def call_and_result(
        self, call_id: str, name: str, arguments: Object, result: str
    ) -> list[Object]:
        call = {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        answer = {"type": "tool_result", "tool_use_id": call_id, "content": result}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]


def _continue(block: Object, delta: Object) -> None:
    if delta.get("type") == "citations_delta":
        delta = {"citations": [delta.get("citation")]}
    elif delta.get("type") in ("thinking_delta", "signature_delta"):
        # They also carry figures, which the block must not take back.
        delta = {key: delta[key] for key in ("thinking", "signature") if key in delta}
    fragments.absorb(block, without(delta, "type"), _GROWING)
