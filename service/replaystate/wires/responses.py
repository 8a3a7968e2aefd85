"""OpenAI Responses. A turn is a run of items, and each item is one block."""

from collections.abc import Iterator

from msgspec.structs import replace

from replaystate.wires import responses_stream
from replaystate.wires.access import object_at, objects_at, text_at, without
from replaystate.wires.base import Answer, Block, Path, Preamble, Wire
from replaystate.wires.errors import WrongShape
from replaystate.wires.exact_json import Json, Object, dump
from replaystate.wires.fields import without_signed_id
from replaystate.wires.gateways import pinned_upstreams, upstream_of
from replaystate.wires.message import Kind, Message, Part
from replaystate.wires.piece import Piece
from replaystate.wires.reading import MessageReader
from replaystate.wires.state import (
    block_shape,
    opaque_values,
    readable_values,
)

_PLACEHOLDER = Piece.of(
    "block",
    ("reasoning_text_item",),
    {"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": " "}]},
)
_CIPHERTEXT = "reasoning.encrypted_content"
_CALLS = frozenset({"function_call", "custom_tool_call"})
# The client runs these. A `shell_call` may run on either side, and counts as hosted.
_BUILT_IN_CALLS = frozenset({"computer_call", "local_shell_call", "apply_patch_call"})
_ID_OPTIONAL = _CALLS | {
    "",
    "message",
    "web_search_call",
    "local_shell_call",
    "shell_call",
    "apply_patch_call",
    "tool_search_call",
}
_CLIENT_ENDINGS = (
    "configuration_update",
    "_call_output",
    "_approval_response",
    "additional_tools",
    "compaction_trigger",
)


class OpenAIResponses(Wire):
    name = "openai_responses"
    history_field = "input"
    roles = frozenset({"system", "developer", "user", "assistant"})
    shapes = frozenset(
        {"reasoning_item", "reasoning_text_item", "reference", "thought_signature", "call_id"}
    )
    has_messages = False
    has_item_ids = True

    def check_request(self, fields: Object, *, has_history: bool) -> None:
        if has_history or type(fields.get("input")) is str:
            return
        held_by_provider = fields.keys() & {"prompt", "previous_response_id", "conversation"}
        if fields.get("input") is not None or not held_by_provider:
            problem = f"must be a list or a string in a request on the wire {self.name}"
            raise WrongShape("request.input", problem)

    def preamble(self, fields: Object) -> Preamble:
        system = [
            fields.get(key) for key in ("instructions", "previous_response_id", "conversation")
        ]
        tools = tuple(objects_at(fields, "tools"))
        return Preamble(system, tools, fields.get("store") is False, pinned_upstreams(fields))

    def relies_on_ids(self, fields: Object) -> bool:
        keeps_history = fields.get("previous_response_id") or fields.get("conversation")
        return fields.get("store") is not False and not keeps_history

    def ask_for_ciphertext(self, url: str, fields: Object) -> tuple[str, Json] | None:
        include = fields.get("include") or []
        compacts = "/responses/compact" in url  # That endpoint has no such parameter.
        if compacts or type(include) is not list or _CIPHERTEXT in include:
            return None
        return "include", [*include, _CIPHERTEXT]

    def is_assistant(self, item: Object) -> bool:
        if item.get("role") is not None:
            return super().is_assistant(item)
        kind = text_at(item, "type")
        if not kind and not item.get("id"):
            raise self.foreign("type")
        is_hosted_shell = kind == "shell_call_output" and text_at(item, "id").startswith("sho_")
        if is_hosted_shell or kind == "clock_call_output" or item.get("execution") == "server":
            return True  # The provider ran the tool, so its output is part of the answer.
        client_search = kind == "tool_search_output" and item.get("execution") == "client"
        return not kind.endswith(_CLIENT_ENDINGS) and not client_search

    def blocks(self, item: Object) -> list[Object]:
        return [item]

    def read_block(self, reader: MessageReader, block: Object) -> None:
        if _is_reference(block) and text_at(block, "id").startswith("rs_"):
            reader.add_state_block("reference", block)
            return
        if "role" in block and type(block.get("content")) is list:
            content = objects_at(block, "content")
            public = [entry for entry in content if not block_shape(entry)]
            if len(public) < len(content):  # Another wire's state, carried over by the client.
                for entry in content:
                    if block_shape(entry):
                        reader.add_state_block("misplaced", entry)
                if not public:
                    return
                block = block | {"content": public}
        elif (unsigned := without_signed_id(block)) is not block:
            block, reader.message.edited = unsigned, True
        super().read_block(reader, block)

    def part(self, block: Object) -> Part:
        kind, item_id = text_at(block, "type"), text_at(block, "id")
        if "role" in block:
            if block.get("tool_calls"):
                raise self.foreign("tool_calls")
            text = "".join(text_at(entry, "text") for entry in super().blocks(block))
            refused = not text and type(block.get("content")) is list and _refuses(block)
            return (
                Part("hosted", block, item_id=item_id)
                if refused
                else Part.of_text(block, text, item_id)
            )
        if kind in _CALLS:
            arguments = block.get("arguments", block.get("input"))
            call_id, name = text_at(block, "call_id"), text_at(block, "name")
            return Part.of_call(block, call_id, name, arguments, item_id)
        if kind in _BUILT_IN_CALLS:
            return Part.of_call(block, text_at(block, "call_id"), kind, _action(block), item_id)
        if _is_reference(block):
            return Part("reference", block, item_id=item_id)
        if kind in ("compaction", "compaction_summary"):
            return Part("compaction", block, item_id=item_id)
        return Part("hosted", block, call_id=text_at(block, "call_id"), item_id=item_id)

    def text_part(self, text: str) -> Part:
        return Part.of_text({"type": "message", "role": "assistant", "content": text}, text)

    def with_text(self, part: Part, text: str) -> Part:
        content: Json = text
        if type(entries := part.block.get("content")) is list:
            last = next(entry for entry in reversed(entries) if entry.get("text"))
            content = [last | {"text": text}, *(entry for entry in entries if "text" not in entry)]
        return replace(self.part(part.block | {"content": content}), id_digest=part.id_digest)

    def split(self, part: Part, sizes: list[int]) -> list[Part]:
        if any(entry.get("annotations") for entry in super().blocks(part.block)):
            return [part]
        first, *rest = part.cut(sizes)
        unnamed = self.without_item_id(part)
        return [self.with_text(part, first), *(self.with_text(unnamed, text) for text in rest)]

    def tidy(self, block: Object) -> Object:
        """An SDK's dump of an answer has these as null, which OpenAI refuses."""
        unset = [key for key in ("status", "content") if block.get(key, "") is None]
        return without(block, *unset) if unset else block

    def without_item_id(self, part: Part) -> Part:
        is_optional = part.kind != "reference" and text_at(part.block, "type") in _ID_OPTIONAL
        if not (part.item_id and is_optional):
            return part
        return replace(part, block=without(part.block, "id"), item_id="", id_digest=b"")

    def call_id_path(self, block: Object) -> Path:
        return ("call_id",)

    def placeholder(self, message: Message, pieces: list[Piece]) -> Piece | None:
        for piece in pieces:
            if piece.path == _PLACEHOLDER.path and readable_values(piece.parse()):
                return None
        return _PLACEHOLDER if message.calls else None

    def compose(self, shell: Object, blocks: list[tuple[Kind | None, Block]]) -> list[Json]:
        return [block for _, block in blocks]

    def client_blocks(self, item: Object) -> list[Object]:
        return super().blocks(item) if "role" in item else [item]

    def with_client_blocks(self, item: Object, blocks: list[Object]) -> Object:
        return item | {"content": blocks} if "role" in item else blocks[0]

    def merge_results(self, items: list[Object]) -> list[Object]:
        return items

    def result_id_path(self, block: Object) -> Path | None:
        return ("call_id",) if text_at(block, "type").endswith("_output") else None

    def result_content(self, block: Object) -> Json:
        return block.get("output")

    def answer(self, response: Object) -> Answer | None:
        if response.get("error") or response.get("status") in ("failed", "cancelled"):
            return None
        if type(response.get("output")) is not list:
            raise self.foreign("output")
        output = objects_at(response, "output")
        # The compaction endpoint returns the client's own items too.
        is_history = response.get("object") == "response.compaction"
        choices = [[item] for item in output if self.is_assistant(item)] if is_history else [output]

        def rebuild(public: list[list[Json]]) -> Object:
            if is_history:
                return response | {"output": [item for item in output if not block_shape(item)]}
            return response | {"output": public[0]}

        return Answer(
            choices,
            rebuild,
            text_at(response, "model"),
            upstream_of(response),
            stored=response.get("store") is True,
            replayable=not is_history and response.get("status") not in ("queued", "in_progress"),
        )

    def assemble(self, events: list[Object], *, closed: bool) -> Object | None:
        kinds = [text_at(event, "type") for event in events]
        if "error" in kinds or "response.failed" in kinds or any(e.get("error") for e in events):
            return None
        if not any(kind.startswith("response.") for kind in kinds):
            raise self.foreign("type")
        return responses_stream.assemble(events)

    def reissued(self, events: list[Object]) -> list[str]:
        output = objects_at(object_at(events[-1], "response"), "output")
        return opaque_values([item for item in output if block_shape(item)])

    def stream(self, response: Object) -> Iterator[Object]:
        for number, event in enumerate(responses_stream.events_of(response)):
            yield event | {"sequence_number": number}

    def call_and_result(
        self, call_id: str, name: str, arguments: Object, result: str
    ) -> list[Object]:
        call = {"call_id": call_id, "name": name, "arguments": dump(arguments).decode()}
        return [
            {"type": "function_call"} | call,
            {"type": "function_call_output", "call_id": call_id, "output": result},
        ]


def _action(call: Object) -> list[Json]:
    """What a built-in call asks for, without the empty fields that SDKs add and drop."""
    one = object_at(call, "action") or object_at(call, "operation")
    steps = objects_at(call, "actions") or [one]
    return [{key: v for key, v in step.items() if v not in (None, [], {})} for step in steps]


def _is_reference(item: Object) -> bool:
    return item.get("type") == "item_reference" or (not item.get("type") and "role" not in item)


def _refuses(message: Object) -> bool:
    return any(entry.get("refusal") for entry in message["content"])
