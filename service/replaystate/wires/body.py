"""Finds the history in a request body, and where in the bytes each item lies.

Prepare edits those bytes instead of writing the body again, so what it leaves alone stays exact.
"""

import re
from hashlib import sha256
from typing import NamedTuple

from msgspec import Struct

from replaystate.wires.errors import BadInput, MalformedJson, WrongShape
from replaystate.wires.exact_json import BOM, Json, Object, decode, scan, skip_space

_SPACE = re.compile(r"[ \t\n\r]*(?![ \t\n\r\]])")
_COMMA = re.compile(r"[ \t\n\r]*,[ \t\n\r]*")


class Span(NamedTuple):
    start: int
    end: int


class Item(Struct, eq=False, gc=False):
    """One entry of the history. The bytes from `lead` to `start` hold its comma, if it has one."""

    index: int
    lead: int
    start: int
    end: int
    value: Object


class Cut(Struct, gc=False):
    """A place just after a history item, with what a reader that starts there must know."""

    offset: int
    items: int
    bom: int
    history_start: int
    fields: Object
    spans: dict[str, Span]


class Body(Struct, gc=False):
    """Offsets count bytes from the start of the whole request, also when only its end was read."""

    items: list[Item] = []
    fields: Object = {}  # All but a history that is a list.
    spans: dict[str, Span] = {}  # Of the values in `fields`.
    head: tuple[str, ...] | None = None  # The fields before the history, if there is a history.
    bom: int = 0  # The length of a byte order mark.
    history_start: int = 0
    history_end: int = 0
    tail: bytes = b""  # The digest of what follows the history.
    closing: int = 0  # Where the last brace stands.

    def cut_after(self, item: Item) -> Cut:
        head = self.head or ()
        fields = {name: self.fields[name] for name in head}
        return Cut(
            item.end,
            item.index + 1,
            self.bom,
            self.history_start,
            fields,
            {name: self.spans[name] for name in head},
        )


def read_body(
    data: bytes | memoryview, history_field: str, cut: Cut | None = None, known_tail: bytes = b""
) -> Body:
    """Read a whole request, or with `cut` the bytes that follow it.

    After a cut, reading stops at the end of the history if the rest has the digest `known_tail`.
    """
    return _Reader(data, history_field, cut).read(known_tail)


class _Reader:
    def __init__(self, data: bytes | memoryview, history_field: str, cut: Cut | None) -> None:
        self._data = data
        self._text = decode(data, "request")
        self._is_ascii = self._text.isascii()
        self._history_field = history_field
        self._cut = cut
        self._body = Body()
        self._at = 0
        self._measured = 0
        self._origin = self._offset = cut.offset if cut else 0

    def read(self, known_tail: bytes) -> Body:
        body = self._body
        if self._cut:
            body.fields, body.spans = dict(self._cut.fields), dict(self._cut.spans)
            body.bom, body.history_start = self._cut.bom, self._cut.history_start
            self._read_items(self._cut.items)
            if body.tail == known_tail:
                return body
        else:
            self._at = int(self._text.startswith(BOM))
            body.bom = self._here()
            if not self._take("{"):
                self._scan("request")
                raise WrongShape("request", "must be a JSON object")
            if self._peek() != "}":
                self._read_field()
        while not self._take("}"):
            self._expect(",", "request")
            self._read_field()
        body.closing = self._here() - 1
        if self._peek():
            raise MalformedJson("request", f"is not JSON: more follows at byte {self._here()}")
        return body

    def _read_field(self) -> None:
        body = self._body
        if self._peek() != '"':
            raise MalformedJson("request", f"is not JSON: expected a key at byte {self._here()}")
        name = self._scan("request")
        self._expect(":", "request")
        if name == self._history_field:
            if body.head is not None or name in body.fields:
                raise WrongShape(f"request.{name}", "occurs twice")
            if self._take("["):
                body.history_start = self._here()
                self._read_items(0)
                return
        self._peek()
        start = self._here()
        body.fields[name] = self._scan("request")
        body.spans[name] = Span(start, self._here())

    def _read_items(self, index: int) -> None:
        body, text = self._body, self._text
        body.head = tuple(body.fields)
        history = f"request.{self._history_field}"
        lead = self._here()
        while gap := (_COMMA if index else _SPACE).match(text, self._at):
            self._at = gap.end()
            start = self._here()
            try:
                value, self._at = scan(text, self._at, "")
                if type(value) is not dict:
                    raise WrongShape("", "must be an object")
            except BadInput as error:
                raise error.within(f"{history}[{index}]", None) from None
            end = self._here()
            body.items.append(Item(index, lead, start, end, value))
            index, lead = index + 1, end
        if not self._take("]"):
            self._expect(",", history)
        body.history_end = self._here()
        body.tail = sha256(self._data[body.history_end - self._origin :]).digest()

    def _scan(self, path: str) -> Json:
        value, self._at = scan(self._text, self._at, path)
        return value

    def _peek(self) -> str:
        character = self._text[self._at : self._at + 1]
        if character.isspace():
            self._at = skip_space(self._text, self._at)
            return self._text[self._at : self._at + 1]
        return character

    def _take(self, mark: str) -> bool:
        found = self._peek() == mark
        self._at += found
        return found

    def _expect(self, mark: str, path: str) -> None:
        if not self._take(mark):
            raise MalformedJson(path, f"is not JSON: expected '{mark}' at byte {self._here()}")

    def _here(self) -> int:
        """The position in bytes. Each stretch of text is measured once."""
        if self._is_ascii:
            return self._offset + self._at
        self._offset += len(self._text[self._measured : self._at].encode())
        self._measured = self._at
        return self._offset
