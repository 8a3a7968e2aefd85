"""What must hold for any bytes in the project's own JSON splitting and stream assembly."""

import json
import random
from contextlib import suppress

from replaystate import replay
from replaystate.wires.body import read_body
from replaystate.wires.errors import BadInput, MalformedJson, TooDeep
from replaystate.wires.exact_json import dump as write
from tests.fuzz.mutations import mutated_value
from tests.fuzz.samples import samples_of
from tests.replay.invariants.backends import Core
from tests.replay.invariants.exact import Literal, dump, parse
from tests.replay.invariants.providers import WIRES, on_wire
from tests.replay.invariants.writing import WRITERS

HISTORY = "messages"


class Members(list):
    """An object's pairs, so that a repeated key shows."""


def _refuse(constant):
    raise ValueError(constant)


def _members(data):
    numbers = {"parse_int": Literal, "parse_float": Literal, "parse_constant": _refuse}
    return json.loads(data.decode("utf-8-sig"), object_pairs_hook=Members, **numbers)


def _is_request(value):
    if type(value) is not Members:
        return False
    histories = [member for key, member in value if key == HISTORY]
    items = [item for history in histories if type(history) is list for item in history]
    return len(histories) < 2 and all(type(item) is Members for item in items)


def split(data):
    """The reader accepts what the json module does, finds the same values, and can resume."""
    try:
        reference, is_json = _members(data), True
    except (ValueError, RecursionError):
        reference, is_json = None, False
    try:
        body = read_body(data, HISTORY)
    except TooDeep:
        assert data.count(b"[") + data.count(b"{") >= 200
        return
    except BadInput as error:
        assert not (is_json and (_is_request(reference) or isinstance(error, MalformedJson)))
        return
    assert is_json and _is_request(reference)
    fields = parse(data.decode("utf-8-sig"))
    items = fields.pop(HISTORY) if body.head is not None else []
    assert parse(write(body.fields)) == fields
    assert {
        name: parse(data[start:end].decode()) for name, (start, end) in body.spans.items()
    } == fields
    assert [parse(data[item.start : item.end].decode()) for item in body.items] == items
    assert [parse(write(item.value)) for item in body.items] == items
    assert data[body.closing :].strip() == b"}"
    for item in body.items:
        assert data[item.lead : item.start].strip() == (b"," if item.index else b"")
        rest = read_body(data[item.end :], HISTORY, body.cut_after(item))
        assert _places(rest.items) == _places(body.items[item.index + 1 :])
        assert (rest.spans, rest.closing) == (body.spans, body.closing)


def _places(items):
    return [(item.index, item.lead, item.start, item.end) for item in items]


def assemble(data):
    """The first byte picks a wire, and each line after it is an event. A stream is refused as bad
    input or gives JSON and records that open, and the stream without state can be read again."""
    if not data:
        return
    provider, core = on_wire(WIRES[data[0] % len(WIRES)])[0], Core()
    asked = core.book, core.target(provider), None, b""
    try:
        captured = replay.capture(*asked, data[1:].split(b"\n"), return_events=True)
    except BadInput:
        return
    assert captured.response or not captured.records
    for record in captured.records:
        core.thread.add(record.payload, 1)
    if captured.response:
        captured.reasoning.encode()
        for reply in (captured.response, *captured.events):
            parse(reply)
        with suppress(BadInput):
            replay.capture(*asked, captured.events)


def _samples():
    return [
        sample
        for wire in WIRES
        for seed in range(6)
        for sample in samples_of(Core(), wire, seed, 3)
    ]


def split_corpus():
    requests = [s.request for s in _samples() if WRITERS[s.provider.wire].history == HISTORY]
    layouts = [
        dump(request, spacing=spacing) for request in requests for spacing in ("tight", "pretty")
    ]
    return [*layouts, b'\xef\xbb\xbf{"messages":[{},{}],"\xc3\xa9":1e400} ', b'{"messages":"a"}']


def _stream(wire_byte, events):
    return wire_byte + b"\n".join(map(dump, events))


def assemble_corpus():
    return [_stream(bytes([WIRES.index(s.provider.wire)]), s.events) for s in _samples()]


def restructured_stream(data, seed):
    """A change that keeps the events JSON, which changes to bytes seldom do."""
    events = [parse(line) for line in data[1:].split(b"\n")]
    wire = WIRES[data[0] % len(WIRES)]
    changed = mutated_value(random.Random(seed), events, wire)
    return _stream(data[:1], changed if isinstance(changed, list) else [changed])
