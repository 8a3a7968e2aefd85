"""Builds a `Message`: sorts what a wire hands over into public parts and state."""

from replaystate.wires import digests, state
from replaystate.wires.exact_json import Json, Object
from replaystate.wires.fields import take_fields
from replaystate.wires.message import Message, Part
from replaystate.wires.piece import Holder, Piece
from replaystate.wires.placing import advance


class MessageReader:
    def __init__(self, sources: list[Object]) -> None:
        self.message = Message(sources)
        self._offset = 0
        self._rank = 0
        self._unfollowed: list[Piece] = []

    def add_shell(self, item: Object) -> None:
        shell, fields = take_fields(item)
        for path, value in fields:
            self._add_piece("message", path, value)
        known = self.message.shell
        known |= {key: value for key, value in shell.items() if not known.get(key)}

    def add_state_block(self, shape: str, block: Object) -> None:
        item_id = block.get("id")
        piece = self._add_piece("block", (shape,), block, item_id if type(item_id) is str else "")
        self._unfollowed.append(piece)

    def add_part(self, part: Part, fields: list[tuple[tuple[str, ...], Json]]) -> None:
        if part.item_id:
            part.id_digest = digests.of_id(part.item_id)
        if part.kind == "reference":
            self.message.refers = True
        if self._unfollowed and part.kind != "compaction":
            for piece in self._unfollowed:
                piece.follower = part.id_digest or digests.NO_ID
            self._unfollowed = []
        if part.size:
            self._offset, self._rank = advance(part, self._offset, self._rank)
        for path, value in fields:
            self._add_piece("carrier" if part.size else "hosted", path, value)
        if not part.size:
            self._offset, self._rank = advance(part, self._offset, self._rank)
        self.message.parts.append(part)

    def _add_piece(
        self, holder: Holder, path: tuple[str, ...], value: Json, item_id: str = ""
    ) -> Piece:
        key = "" if holder == "block" else "signature" if path == state.IN_CALL_ID else path[-1]
        opaque = state.opaque_values(value, key)
        piece = Piece.of(holder, path, value)
        piece.offset, piece.rank = self._offset, self._rank
        piece.opaque = sum(map(len, opaque))
        piece.id = digests.of_id(item_id) if item_id else b""
        is_state = opaque or item_id or state.readable_values(value, key)
        message = self.message
        (message.pieces if is_state else message.fillers).append(piece)
        message.opaque += map(digests.of_opaque, opaque)
        message.edited = True
        return piece
