"""What Prepare does to the client's own items: pair results with their calls, and remove state."""

from collections.abc import Mapping

from msgspec import Struct

from replaystate.replay.matching.context import Context
from replaystate.wires.access import value_at
from replaystate.wires.base import Wire
from replaystate.wires.exact_json import Object
from replaystate.wires.fields import put_field
from replaystate.wires.state import ID_SEPARATOR, base_id, public_id, without_opaque


class ClientItem(Struct, gc=False):
    value: Object | None  # None if it held only state.
    blocks: list[Object]
    answered: list[str]  # The calls whose results it holds, by public id.
    held_state: bool


def rewrite(wire: Wire, item: Object, call_ids: Mapping[str, str], context: Context) -> ClientItem:
    """`call_ids` has the ids of the calls as they are sent, by `base_id`."""
    given = wire.client_blocks(item)
    blocks, answered = [], []
    held_state = False
    for written in given:
        block = without_opaque(written)
        held_state |= block is not written
        if block is None:
            continue
        if path := wire.result_id_path(block):
            call_id = value_at(block, path)
            call_id = call_id if type(call_id) is str else ""
            sent = call_ids.get(base_id(call_id)) or public_id(call_id)
            if sent != call_id and ID_SEPARATOR in sent + call_id:
                block = put_field(block, path, sent)
            answered.append(base_id(call_id))
            context.add_client(wire.result_content(block))
        elif wire.is_instruction(item):
            context.add_instructions(block)
        else:
            context.add_client(block)
        blocks.append(block)
    if blocks == given:
        return ClientItem(item, blocks, answered, held_state)
    value = wire.with_client_blocks(item, blocks) if any(blocks) else None
    return ClientItem(value, blocks, answered, held_state)
