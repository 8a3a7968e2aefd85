"""Turns the items that Prepare sends into edits of the request's bytes, and applies them."""

from collections.abc import Iterable

from msgspec import Raw, Struct

from replaystate.wires.body import Item
from replaystate.wires.exact_json import Json, dump

Chunk = bytes | memoryview


class Edit(Struct, gc=False):
    start: int
    end: int
    data: bytes

    @property
    def growth(self) -> int:
        return len(self.data) - (self.end - self.start)

    def moved(self, by: int) -> "Edit":
        return Edit(self.start + by, self.end + by, self.data)


class Spliced(Struct, gc=False):
    """How far a `Splicer` had come."""

    edits: int
    growth: int
    weight: int
    has_items: bool


class Splicer:
    def __init__(self) -> None:
        self.edits: list[Edit] = []
        self.growth = 0  # How much longer the edits make the request.
        self.weight = 0  # How many bytes they hold.
        self.has_items = False  # So the next one needs a comma.

    def checkpoint(self) -> Spliced:
        return Spliced(len(self.edits), self.growth, self.weight, self.has_items)

    def rewind(self, to: Spliced) -> None:
        del self.edits[to.edits :]
        self.growth, self.weight, self.has_items = to.growth, to.weight, to.has_items

    def _edit(self, start: int, end: int, data: bytes) -> None:
        edit = Edit(start, end, data)
        self.edits.append(edit)
        self.growth += edit.growth
        self.weight += len(data)

    def replace(self, given: list[Item], sent: list[Json]) -> None:
        """Items that are sent as they were given, and in order, keep their bytes."""
        places = {id(item.value): at for at, item in enumerate(given)}
        done = 0
        for value in sent:
            at = places.get(id(value), -1)
            if at >= done:
                if at > done:
                    self._delete(given[done:at])
                item, done = given[at], at + 1
                if self.has_items != (item.index > 0):
                    self._edit(item.lead, item.start, b"," * self.has_items)
            else:
                place = given[done].lead if done < len(given) else given[-1].end
                data = value if type(value) is Raw else dump(value)
                self._edit(place, place, b"," * self.has_items + data)
            self.has_items = True
        if done < len(given):
            self._delete(given[done:])

    def _delete(self, items: list[Item]) -> None:
        self._edit(items[0].lead, items[-1].end, b"")


def apply(data: bytes, offset: int, edits: Iterable[Edit]) -> list[Chunk]:
    """Edit `data`, which starts at `offset` in the request. Nothing is copied."""
    view = memoryview(data)
    chunks: list[Chunk] = []
    done = 0
    for edit in edits:
        chunks += (view[done : edit.start - offset], edit.data)
        done = edit.end - offset
    chunks.append(view[done:])
    return chunks
