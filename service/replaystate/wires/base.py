"""What a wire must provide, and the reading and writing that all wires share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from typing import ClassVar

from msgspec import Raw, Struct
from msgspec.structs import replace

from replaystate.wires import state
from replaystate.wires.access import objects_at, text_at
from replaystate.wires.errors import WrongShape
from replaystate.wires.exact_json import Json, Object
from replaystate.wires.fields import EXTRAS, put_field, take_fields
from replaystate.wires.message import Kind, Message, Part
from replaystate.wires.piece import Piece
from replaystate.wires.placing import dress, place
from replaystate.wires.reading import MessageReader

Block = Object | Raw
Path = tuple[str, ...]


class Answer(Struct, gc=False):
    """A whole response."""

    choices: list[list[Object]]  # For each alternative, what a client appends to its history.
    rebuild: Callable[[list[list[Json]]], Object]  # The response, with other choices.
    model: str = ""
    upstream: str = ""  # The provider behind a gateway.
    stored: bool = False  # The provider can look its items up by id.
    replayable: bool = True


class Preamble(Struct, frozen=True, gc=False):
    """What a request says outside its history."""

    system: Json = None
    tools: tuple[Object, ...] = ()
    stateless: bool = False  # The provider will not look items up by id.
    upstreams: tuple[str, ...] = ()  # The only providers that a gateway may use.
    is_fragment: bool = False  # The provider holds the history before this one.
    resumes: bool = False  # The history ends in a paused answer, which must return as it is.


class Wire(ABC):
    name: ClassVar[str]
    history_field: ClassVar[str] = "messages"
    content_field: ClassVar[str] = "content"
    assistant_role: ClassVar[str] = "assistant"
    roles: ClassVar[frozenset[str]]
    shapes: ClassVar[frozenset[str]]  # The state that this wire's providers read.
    has_messages: ClassVar[bool] = True  # False where each block is a history item.
    has_item_ids: ClassVar[bool] = False  # They tie each item to its reasoning.
    takes_strings: ClassVar[bool] = True  # Content may be a string instead of blocks.
    sentinel_path: ClassVar[Path] = ()

    def check_request(self, fields: Object, *, has_history: bool) -> None:
        if not has_history:
            problem = f"must be a list in a request on the wire {self.name}"
            raise WrongShape(f"request.{self.history_field}", problem)

    @abstractmethod
    def preamble(self, fields: Object) -> Preamble: ...

    def relies_on_ids(self, fields: Object) -> bool:
        """Whether the provider will store the state, and the client must bring back its ids."""
        return False

    def ask_for_ciphertext(self, url: str, fields: Object) -> tuple[str, Json] | None:
        """The request field that asks for opaque state, and its value, unless it is set."""
        return None

    def is_assistant(self, item: Object) -> bool:
        role = text_at(item, "role")
        if role not in self.roles:
            raise self.foreign("role")
        return role == self.assistant_role

    def role(self, item: Object) -> Json:
        return item.get("role")

    def item_id(self, item: Object) -> str:
        return text_at(item, "id")

    def is_instruction(self, item: Object) -> bool:
        return item.get("role") in ("system", "developer")

    def foreign(self, path: str) -> WrongShape:
        return WrongShape(path, f"does not have the shape of the wire {self.name}")

    def blocks(self, item: Object) -> list[Object]:
        content = item.get(self.content_field)
        if type(content) is str and self.takes_strings:
            return [self.text_block(content)]
        return objects_at(item, self.content_field)

    @abstractmethod
    def part(self, block: Object) -> Part:
        """Classify a block that holds no state."""

    def text_block(self, text: str) -> Object:
        return {"type": "text", "text": text} if self.takes_strings else {"text": text}

    def text_part(self, text: str) -> Part:
        return Part.of_text(self.text_block(text), text)

    def with_text(self, part: Part, text: str) -> Part:
        has_text_field = "text" in part.block
        return Part.of_text(part.block | {"text": text}, text) if has_text_field else part

    def split(self, part: Part, sizes: list[int]) -> list[Part]:
        """Undo a merge of texts, unless something belongs to the whole, as citations do."""
        is_bare = part.block.keys() - {"type"} == {"text"}
        return [self.with_text(part, text) for text in part.cut(sizes)] if is_bare else [part]

    def without_item_id(self, part: Part) -> Part:
        """The same part if it has no id, or is refused without it."""
        return part

    @abstractmethod
    def call_id_path(self, block: Object) -> Path: ...

    def with_call_id(self, part: Part, call_id: str) -> Part:
        block = put_field(part.block, self.call_id_path(part.block), call_id)
        return replace(part, block=block, call_id=call_id)

    def placeholder(self, message: Message, pieces: list[Piece]) -> Piece | None:
        """What stands for reasoning in this message, if it needs some and `pieces` has none."""
        return None

    def read(self, items: list[Object]) -> Message:
        """Read assistant items as one message."""
        reader = MessageReader(items)
        for item in items:
            if self.has_messages:
                reader.add_shell(item)
            self.read_blocks(reader, self.blocks(item))
        return reader.message

    def read_blocks(self, reader: MessageReader, blocks: list[Object]) -> None:
        for block in blocks:
            self.read_block(reader, block)

    def read_block(self, reader: MessageReader, block: Object) -> None:
        if shape := state.block_shape(block):
            reader.add_state_block(shape, self.tidy(block))
            return
        public, fields = take_fields(block)
        if fields and public.keys() <= {"text"} and not text_at(public, "text").strip():
            # A signature with no text to sit on is a block of its own.
            if public.get("text"):
                reader.add_part(self.part(public), [])
                block = block | {"text": ""}
            reader.add_state_block(fields[0][0][0], block)
            return
        part = self.part(public)
        if part.kind != "call":
            if fields and part.kind != "text" and not self.signs_hosted_parts(fields):
                part, fields = replace(part, block=block), []
        elif state.ID_SEPARATOR in part.call_id:
            base = state.public_id(part.call_id, signed=bool(fields))
            if base != part.call_id:
                signature = part.call_id.partition(state.ID_SEPARATOR)[2]
                part, fields = (
                    self.with_call_id(part, base),
                    [*fields, (state.IN_CALL_ID, signature)],
                )
        reader.add_part(part, fields)

    @staticmethod
    def signs_hosted_parts(fields: list[tuple[Path, Json]]) -> bool:
        """On a hosted item only a signature is state. Its encrypted fields are conversation."""
        return all(path[0] in (*state.PART_SIGNATURES, EXTRAS) for path, _ in fields)

    def tidy(self, block: Object) -> Object:
        """A block of state as the provider takes it back."""
        return block

    def write(self, message: Message, pieces: list[Piece]) -> tuple[list[Json], list[Part]]:
        """The history items for a message with this state, and its parts as they were written."""
        if not pieces and not message.edited:
            return list(message.sources), message.parts
        blocks: list[tuple[Kind | None, Block]] = []
        parts = []
        for placed in place(message.parts, pieces, self.split):
            if isinstance(placed, Piece):
                blocks.append((None, Raw(placed.json)))
                continue
            part, held = placed
            if held and held[-1].path == state.IN_CALL_ID:
                part = self.with_call_id(
                    part, part.call_id + state.ID_SEPARATOR + held.pop().parse()
                )
            parts.append(part)
            blocks.append((part.kind, dress(part.block, held) if held else part.block))
        on_message = [piece for piece in pieces if piece.holder == "message"]
        return self.compose(dress(message.shell, on_message), blocks), parts

    def compose(self, shell: Object, blocks: list[tuple[Kind | None, Block]]) -> list[Json]:
        return [shell | {self.content_field: self.content(shell, blocks)}]

    def content(self, shell: Object, blocks: list[tuple[Kind | None, Block]]) -> Json:
        """The blocks, as a string if the client used one and nothing would be lost."""
        content = [block for _, block in blocks]
        if type(shell.get(self.content_field)) is list or not self.takes_strings:
            return content
        bare = [b["text"] for b in content if type(b) is dict and b.keys() == {"type", "text"}]
        if len(bare) == len(content):
            return "".join(bare)
        return [block for block in content if block != self.text_block("")]

    @abstractmethod
    def result_id_path(self, block: Object) -> Path | None:
        """Where a tool result names its call. None if the block is no result."""

    def client_blocks(self, item: Object) -> list[Object]:
        return self.blocks(item)

    def with_client_blocks(self, item: Object, blocks: list[Object]) -> Object:
        return item | {self.content_field: blocks}

    def merge_results(self, items: list[Object]) -> list[Object]:
        """The results of parallel calls, as the wire wants them after one message."""
        blocks = [block for item in items for block in self.client_blocks(item)]
        return [self.with_client_blocks(items[0], blocks)]

    @abstractmethod
    def result_content(self, block: Object) -> Json: ...

    @abstractmethod
    def answer(self, response: Object) -> Answer | None:
        """Read a whole response. None if it reports a failure."""

    @abstractmethod
    def assemble(self, events: list[Object], *, closed: bool) -> Object | None:
        """The whole response of a stream, or None if it failed or was cut.

        `closed` says that the stream ended with `[DONE]`.
        """

    def reissued(self, events: list[Object]) -> list[str]:
        """Other ciphertexts that a whole stream gave for the same state. Clients may keep these."""
        return []

    @abstractmethod
    def stream(self, response: Object) -> Iterable[Object]:
        """A stream that assembles to this response."""

    def user_message(self, text: str) -> Object:
        content = text if self.takes_strings else [self.text_block(text)]
        return {"role": "user", self.content_field: content}

    @abstractmethod
    def call_and_result(
        self, call_id: str, name: str, arguments: Object, result: str
    ) -> list[Object]: ...
