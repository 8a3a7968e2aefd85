import json

import pytest

from replaystate.wires.errors import MalformedJson, TooDeep
from replaystate.wires.exact_json import MAX_DEPTH, canonical, dump, parse


@pytest.mark.parametrize(
    "text",
    [
        "[1.0,1e400,-0,0.10000000000000000000001,1E+2]",
        f"[{'9' * 5000},-18446744073709551617]",
        '{"\\ud800":["\\udfff","\\u0000",1.50]}',
        '["é😀",null,true,{}]',
        "[" * MAX_DEPTH + '"\\ud800"' + "]" * MAX_DEPTH,
    ],
    ids=["floats", "integers", "surrogates", "plain", "deep"],
)
def test_values_are_written_as_they_were_read(text):
    assert dump(parse(text.encode(), "body")).decode() == text


@pytest.mark.parametrize(
    ("first", "second", "equal"),
    [
        ('{"b":1,"a":[2.50]}', '{ "a": [2.5], "b": 1.0 }', True),
        ("[100,0,1e21]", "[1e2,-0.0,1000000000000000000000]", True),
        ('"\\u00e9"', '"é"', True),
        ("9007199254740993", "9007199254740992", False),
        ("1e400", "1e401", False),
        ("1", '"1"', False),
        ("1", "true", False),
    ],
)
def test_canonical_form_ignores_spelling_and_nothing_else(first, second, equal):
    forms = {canonical(parse(text.encode(), "body")) for text in (first, second)}
    assert (len(forms) == 1) is equal


@pytest.mark.parametrize("data", [b"", b'{"SECRET', b'["SECRET"] x', b"[NaN]", b'"SECRET\xff"'])
def test_bad_json_is_refused_without_being_quoted(data):
    with pytest.raises(MalformedJson, match=r"^body: is not") as refusal:
        parse(data, "body")
    assert "SECRET" not in str(refusal.value)


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 100_000])
def test_depth_has_a_stated_limit(depth):
    with pytest.raises(TooDeep, match=str(MAX_DEPTH)):
        parse(b"[" * depth + b"]" * depth, "body")


def test_a_byte_order_mark_and_line_ends_change_nothing():
    assert parse(b'\xef\xbb\xbf{\r\n"a": 1}\r\n', "body") == json.loads('{"a": 1}')
