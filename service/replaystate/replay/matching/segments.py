"""Cuts a history into runs of assistant items, each with the client's items after it."""

from msgspec import Struct

from replaystate.wires.base import Wire
from replaystate.wires.body import Item
from replaystate.wires.errors import BadInput


class Segment(Struct, gc=False):
    """Either part may be empty, at the ends of the history."""

    run: list[Item] = []
    clients: list[Item] = []

    @property
    def start(self) -> int:
        return (self.run or self.clients)[0].start


def segments_of(wire: Wire, items: list[Item]) -> list[Segment]:
    segments: list[Segment] = []
    for item in items:
        try:
            is_assistant = wire.is_assistant(item.value)
        except BadInput as error:
            raise located(wire, item, error) from None
        if not segments or (is_assistant and segments[-1].clients):
            segments.append(Segment())
        (segments[-1].run if is_assistant else segments[-1].clients).append(item)
    return segments


def located(wire: Wire, item: Item, error: BadInput) -> BadInput:
    return error.within(f"request.{wire.history_field}[{item.index}]", item.value)
