"""JSON that keeps every value: big integers, `1.0`, `1e400`, NUL and lone surrogates.

The standard library reads, since it alone accepts lone surrogates and tells where a value ends.
msgspec writes, since it is ten times faster and can embed JSON that is already encoded.
"""

import json
from collections.abc import Callable
from decimal import Decimal, InvalidOperation
from typing import Any, NoReturn

import msgspec

from replaystate.wires.errors import MalformedJson, TooDeep, WrongShape

Json = Any
Object = dict[str, Json]

MAX_DEPTH = 200
BOM = "\ufeff"
_MACHINE_DIGITS = 18
_CONTAINERS = frozenset({dict, list})


class Number:
    """A number that Python's own types would not write back as it came."""

    __slots__ = ("literal",)

    def __init__(self, literal: str) -> None:
        self.literal = literal

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Number) and other.literal == self.literal

    def canonical(self) -> str:
        """One spelling for `1`, `1.0` and `1e0`, which clients exchange freely."""
        try:
            exact = Decimal(self.literal)
        except InvalidOperation:  # An exponent beyond any use.
            return self.literal
        if not exact:
            return "0"
        sign, digits, exponent = exact.as_tuple()
        significand = "".join(map(str, digits)).rstrip("0")
        scale = int(exponent) + len(digits) - len(significand)
        small_integer = 0 <= scale <= _MACHINE_DIGITS - len(significand)
        return "-" * sign + significand + ("0" * scale if small_integer else f"e{scale}")


def _integer(literal: str) -> int | Number:
    return int(literal) if len(literal) <= _MACHINE_DIGITS and literal != "-0" else Number(literal)


def _constant(_: str) -> NoReturn:
    raise ValueError


_decode_at = json.JSONDecoder(
    parse_float=Number, parse_int=_integer, parse_constant=_constant
).raw_decode


def decode(data: bytes | memoryview, field: str) -> str:
    try:
        return str(data, "utf-8")
    except UnicodeDecodeError as error:
        raise MalformedJson(field, f"is not UTF-8 at byte {error.start}") from None


def skip_space(text: str, at: int) -> int:
    return json.decoder.WHITESPACE.match(text, at).end()  # type: ignore[attr-defined,no-any-return]


def scan(text: str, start: int, field: str) -> tuple[Json, int]:
    """The value at `start`, and where it ends."""
    try:
        value, end = _decode_at(text, start)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise MalformedJson(
            field, f"is not JSON: {error.msg.removesuffix(' at')} at {place}"
        ) from None
    except ValueError:
        raise MalformedJson(field, "is not JSON: it holds NaN or Infinity") from None
    except RecursionError:
        raise _too_deep(field) from None
    if end - start > 2 * MAX_DEPTH and _nests_too_deep(value):
        raise _too_deep(field)
    return value, end


def parse_text(text: str, field: str) -> Json:
    start = 0 if text[:1] == "{" else skip_space(text, text.startswith(BOM))
    value, end = scan(text, start, field)
    if end != len(text) and skip_space(text, end) != len(text):
        raise MalformedJson(field, f"is not JSON: more follows the value at character {end}")
    return value


def parse(data: bytes, field: str) -> Json:
    return parse_text(decode(data, field), field)


def parse_dumped(data: bytes) -> Json:
    """What `dump` was given. It needs no checks."""
    return _decode_at(data.decode())[0]


def parse_object(data: bytes, field: str) -> Object:
    value = parse(data, field)
    if not isinstance(value, dict):
        raise WrongShape(field, "must be a JSON object")
    return value


def parse_nested(text: str) -> Json:
    """What a string such as a call's arguments encodes, or the string if it is not JSON."""
    try:
        return parse_text(text, "")
    except (MalformedJson, TooDeep):
        return text


def _nests_too_deep(value: Json) -> bool:
    level = [value] if type(value) in _CONTAINERS else []
    for _ in range(MAX_DEPTH):
        if not level:
            return False
        nodes, level = level, []
        for node in nodes:
            for child in node.values() if type(node) is dict else node:
                if type(child) in _CONTAINERS:
                    level.append(child)
    return bool(level)


def _too_deep(field: str) -> TooDeep:
    return TooDeep(field, f"nests deeper than the limit of {MAX_DEPTH} levels")


class _Writer:
    def __init__(self, spell: Callable[[Number], str], *, sort: bool) -> None:
        self._encoder = msgspec.json.Encoder(
            enc_hook=lambda number: msgspec.Raw(spell(number)),
            order="deterministic" if sort else None,
        )

    def write(self, value: Json) -> bytes:
        try:
            return self._encoder.encode(value)
        except UnicodeEncodeError:
            return self._escaped(value)

    def _escaped(self, value: Json) -> bytes:
        """The slow way, for values with a lone surrogate, which only an escape can spell."""
        if isinstance(value, dict):
            keys = sorted(value) if self._encoder.order else value
            members = [self._escaped(key) + b":" + self._escaped(value[key]) for key in keys]
            return b"{%b}" % b",".join(members)
        if isinstance(value, list | tuple):
            return b"[%b]" % b",".join(map(self._escaped, value))
        return json.dumps(value).encode() if isinstance(value, str) else self._encoder.encode(value)


dump = _Writer(lambda number: number.literal, sort=False).write
canonical = _Writer(Number.canonical, sort=True).write
"""Equal for values that differ only in spacing, key order or the spelling of numbers."""
