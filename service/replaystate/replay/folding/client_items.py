"""What Prepare does to the client's own items: pair results with their calls, and remove state."""

from collections.abc import Mapping

from msgspec import Struct

from replaystate.replay.deciding.destination import Destination
from replaystate.replay.matching.context import Context
from replaystate.wires.access import value_at, without
from replaystate.wires.exact_json import Object
from replaystate.wires.fields import put_field, without_copied_state
from replaystate.wires.state import ID_SEPARATOR, base_id, is_misplaced, public_id


class ClientItem(Struct, gc=False):
    value: Object | None  # None if it held only state.
    blocks: list[Object]
    answered: list[str]  # The calls whose results it holds, by public id.
    held_state: bool


def rewrite(
    to: Destination, original: Object, call_ids: Mapping[str, str], context: Context
) -> ClientItem:
    """`call_ids` has the ids of the calls as they are sent, by `base_id`."""
    wire, item = to.wire, without_copied_state(original)
    held_state = item is not original
    if to.profile.rejects and wire.has_messages and not item.keys().isdisjoint(to.profile.rejects):
        item = without(item, *to.profile.rejects)
    given = wire.client_blocks(item)
    blocks, answered = [], []
    for written in given:
        if is_misplaced(written):
            held_state = True
            continue
        block = written if written is item else without_copied_state(written)
        held_state |= block is not written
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
