"""What Prepare does to the client's own items: remove state, and pair results with their calls."""

from collections.abc import Mapping

from msgspec import Struct

from replaystate.replay.deciding.destination import Destination
from replaystate.replay.matching.context import Context
from replaystate.replay.matching.segments import located
from replaystate.wires.access import value_at, without
from replaystate.wires.base import Path, Wire
from replaystate.wires.body import Item
from replaystate.wires.errors import BadInput
from replaystate.wires.exact_json import Object
from replaystate.wires.fields import put_field, without_copied_state
from replaystate.wires.state import ID_SEPARATOR, base_id, is_misplaced, public_id


class ClientItem(Struct, gc=False):
    given: Item
    shell: Object
    is_instruction: bool
    held_state: bool
    is_edited: bool = False  # The blocks are no longer those of the shell.
    blocks: list[Object] = []
    results: list[tuple[int, Path]] | None = None  # Which blocks are, and where they name a call.

    def pair_results(self, call_ids: Mapping[str, str]) -> list[str]:
        """Give each result its call's id, which `call_ids` has by `base_id`. Return those bases."""
        answered = []
        for at, path in self.results or ():
            call_id = value_at(self.blocks[at], path)
            call_id = call_id if type(call_id) is str else ""
            base = base_id(call_id)
            sent = call_ids.get(base) or public_id(call_id)
            if sent != call_id and ID_SEPARATOR in sent + call_id:
                self.blocks[at], self.is_edited = put_field(self.blocks[at], path, sent), True
            answered.append(base)
        return answered

    def written(self, wire: Wire) -> Object | None:
        """None if it held only state."""
        if not self.is_edited:
            return self.shell
        return wire.with_client_blocks(self.shell, self.blocks) if any(self.blocks) else None


def read(to: Destination, given: Item, context: Context) -> ClientItem:
    """Take the state out of an item, and add what is left to the context."""
    wire, rejects = to.wire, to.profile.rejects
    try:
        shell = without_copied_state(given.value)
        held_state = shell is not given.value
        if rejects and wire.has_messages and not shell.keys().isdisjoint(rejects):
            shell = without(shell, *rejects)
        item = ClientItem(given, shell, wire.is_instruction(shell), held_state)
        for written in wire.client_blocks(shell):
            if is_misplaced(written):
                item.held_state = item.is_edited = True
                continue
            block = written if written is shell else without_copied_state(written)
            if block is not written:
                item.held_state = item.is_edited = True
            if path := wire.result_id_path(block):
                item.results = item.results or []
                item.results.append((len(item.blocks), path))
                context.add_client(wire.result_content(block))
            elif item.is_instruction:
                context.add_instructions(block)
            else:
                context.add_client(block)
            item.blocks.append(block)
    except BadInput as error:
        raise located(wire, given, error) from None
    return item
