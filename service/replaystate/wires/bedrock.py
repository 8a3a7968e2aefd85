"""Bedrock Converse."""

import base64
from collections.abc import Iterator

from replaystate.wires import fragments
from replaystate.wires.access import index_at, object_at, objects_at, text_at, value_at, without
from replaystate.wires.base import Answer, Path, Preamble, Wire
from replaystate.wires.errors import MalformedState
from replaystate.wires.exact_json import Json, Object, dump, parse_nested
from replaystate.wires.fields import put_field
from replaystate.wires.message import Part

_GROWING = frozenset({"text", "signature", "input"})
_IMAGE_BYTES = ("image", "source", "bytes")


class BedrockConverse(Wire):
    name = "bedrock_converse"
    roles = frozenset({"user", "assistant", "system"})
    shapes = frozenset({"reasoningText", "signedReasoningText", "redactedContent"})
    takes_strings = False

    def check_request(self, fields: Object, *, has_history: bool) -> None:
        is_managed_prompt = "promptVariables" in fields and fields.get("messages") is None
        super().check_request(fields, has_history=has_history or is_managed_prompt)

    def preamble(self, fields: Object) -> Preamble:
        tools = objects_at(object_at(fields, "toolConfig"), "tools")
        return Preamble(objects_at(fields, "system"), tuple(tools))

    def part(self, block: Object) -> Part:
        if "type" in block:
            raise self.foreign("content")
        if "text" in block:
            return Part.of_text(block, text_at(block, "text"))
        if "citationsContent" in block:
            cited = objects_at(object_at(block, "citationsContent"), "content")
            return Part.of_text(block, "".join(text_at(entry, "text") for entry in cited))
        call = object_at(block, "toolUse")
        if call:
            call_id, name = text_at(call, "toolUseId"), text_at(call, "name")
            return Part.of_call(block, call_id, name, call.get("input"))
        return Part("hosted", block)

    def call_id_path(self, block: Object) -> Path:
        return ("toolUse", "toolUseId")

    def tidy(self, block: Object) -> Object:
        content = block.get("reasoningContent")
        reasoning = content.get("reasoningText") if type(content) is dict else None
        if type(reasoning) is not dict:
            return block
        if reasoning.get("signature") in (None, ""):
            reasoning = without(reasoning, "signature")
        if reasoning.get("text") is None:
            reasoning = reasoning | {"text": ""}
        return block | {
            "reasoningContent": block["reasoningContent"] | {"reasoningText": reasoning}
        }

    def result_id_path(self, block: Object) -> Path | None:
        if "type" in block:
            raise self.foreign("content")
        return ("toolResult", "toolUseId") if object_at(block, "toolResult") else None

    def result_content(self, block: Object) -> Json:
        return block["toolResult"].get("content")

    def answer(self, response: Object) -> Answer | None:
        output = response.get("output")
        if type(output) is not dict or type(output.get("message")) is not dict:
            raise self.foreign("output.message")

        def rebuild(choices: list[list[Json]]) -> Object:
            return response | {"output": output | {"message": choices[0][0]}}

        return Answer([[output["message"]]], rebuild)

    def assemble(self, events: list[Object], *, closed: bool) -> Object | None:
        kinds = {kind for event in events for kind in event}
        if any(kind.endswith("Exception") for kind in kinds):
            return None
        if kinds.isdisjoint({"messageStart", "contentBlockStart", "contentBlockDelta"}):
            raise self.foreign("")
        if "messageStop" not in kinds:
            return None
        response: Object = {}
        blocks: dict[int, Object] = {}
        for event in events:
            for kind in ("messageStop", "metadata"):
                response |= without(object_at(event, kind), "p")  # `p` is padding.
            for kind, field in (("contentBlockStart", "start"), ("contentBlockDelta", "delta")):
                if payload := object_at(event, kind):
                    block = blocks.setdefault(index_at(payload, "contentBlockIndex"), {})
                    fragments.absorb(block, _as_block(object_at(payload, field)), _GROWING)
        content = [_whole(fragments.finish(blocks[index])) for index in sorted(blocks)]
        if any(type(object_at(block, "toolUse").get("input")) is str for block in content):
            return None  # The token limit cut the call.
        message = {"role": "assistant", "content": [block for block in content if block]}
        return {"output": {"message": message}} | without(response, "output")

    def stream(self, response: Object) -> Iterator[Object]:
        yield {"messageStart": {"role": "assistant"}}
        for index, block in enumerate(objects_at(response["output"]["message"], "content")):
            place = {"contentBlockIndex": index}
            deltas = [block]
            if call := object_at(block, "toolUse"):
                yield {"contentBlockStart": place | {"start": {"toolUse": without(call, "input")}}}
                deltas = [{"toolUse": {"input": dump(call.get("input")).decode()}}]
            elif cited := object_at(block, "citationsContent"):
                citations = objects_at(cited, "citations")
                deltas = [*objects_at(cited, "content"), *({"citation": c} for c in citations)]
            yield from ({"contentBlockDelta": place | {"delta": delta}} for delta in deltas)
            yield {"contentBlockStop": place}
        ending = ("stopReason", "additionalModelResponseFields")
        yield {"messageStop": {key: response[key] for key in ending if key in response}}
        yield {"metadata": without(response, "output", *ending)}

    def call_and_result(
        self, call_id: str, name: str, arguments: Object, result: str
    ) -> list[Object]:
        call = {"toolUse": {"toolUseId": call_id, "name": name, "input": arguments}}
        answer = {"toolResult": {"toolUseId": call_id, "content": [{"text": result}]}}
        return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]


def _as_block(delta: Object) -> Object:
    """A delta in the shape of the block that it continues."""
    if "citation" in delta:
        return {"citations": [delta["citation"]]}
    if type(delta.get("toolResult")) is list:
        return {"toolResult": {"content": delta["toolResult"]}}
    if "bytes" in (source := object_at(object_at(delta, "image"), "source")):
        return {"image": {"source": {"bytes": [text_at(source, "bytes")]}}}
    reasoning = object_at(delta, "reasoningContent")
    if "redactedContent" in reasoning:
        return {"reasoningContent": {"redactedContent": [text_at(reasoning, "redactedContent")]}}
    return {"reasoningContent": {"reasoningText": reasoning}} if reasoning else delta


def _whole(block: Object) -> Object:
    if call := object_at(block, "toolUse"):
        return {"toolUse": call | {"input": parse_nested(text_at(call, "input") or "{}")}}
    if "citations" in block:
        cited = {"content": [{"text": text_at(block, "text")}], "citations": block["citations"]}
        return {"citationsContent": cited}
    if chunks := object_at(block, "reasoningContent").get("redactedContent"):
        return {"reasoningContent": {"redactedContent": _join_base64("redactedContent", chunks)}}
    if type(chunks := value_at(block, _IMAGE_BYTES)) is list:
        return put_field(block, _IMAGE_BYTES, _join_base64("bytes", chunks))
    return block


def _join_base64(key: str, chunks: list[Json]) -> Json:
    """Each fragment is encoded on its own, so they join as bytes and not as text."""
    if len(chunks) == 1:
        return chunks[0]
    try:
        data = b"".join(base64.b64decode(chunk, validate=True) for chunk in chunks)
    except (TypeError, ValueError):
        raise MalformedState(key, "must be base64") from None
    return base64.b64encode(data).decode()
