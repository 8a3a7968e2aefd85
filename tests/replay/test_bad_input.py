"""Bad input is refused with its place and cause, and stores nothing."""

import json
from contextlib import contextmanager
from itertools import permutations

import pytest

from replaystate.v1 import replaystate_pb2 as pb
from replaystate.wires.exact_json import MAX_DEPTH
from tests.replay.support import FIRST, LOOP, Thread, bare, cases, either, on, on_each_wire, refused
from tests.support.conversations import (
    CLAUDE,
    EACH_WIRE,
    GEMINI_CHAT,
    LITELLM_CLAUDE,
    QWEN_ENCRYPTED,
    answer,
)
from tests.support.service import encode, error_info


@pytest.fixture
def refusal(thread):
    @contextmanager
    def expect(reason, field):
        with refused(reason) as caught:
            yield
        assert error_info(caught.value).metadata["field"].startswith(field)
        assert field in caught.value.details()
        assert FIRST.blob not in caught.value.details()
        assert not thread.inspect().turns

    return expect


NOT_JSON = {
    "cut": lambda body: body[:-3],
    "trailing_text": lambda body: body + b" x",
    "two_documents": lambda body: body + body,
    "trailing_comma": lambda body: body[:-1] + b",}",
    "bad_escape": lambda body: body.replace(b"look.", b"\\x"),
    "not_utf8": lambda body: body.replace(b"look.", b"\xff"),
    "bad_number": lambda body: body.replace(b'"Let me look."', b"01"),
    "utf16": lambda body: body.decode().encode("utf-16"),
}


@on_each_wire
@cases("spoil", NOT_JSON)
def test_json_that_does_not_parse(thread, refusal, provider, spoil):
    with refusal("MALFORMED_JSON", "request"):
        thread.prepare_body(provider, spoil(encode(provider.request(*LOOP))))
    with refusal("MALFORMED_JSON", "response"):
        thread.capture(provider, spoil(encode(provider.response(FIRST))))


@on_each_wire
def test_an_event_that_does_not_parse_is_named(thread, refusal, provider):
    head, *rest = provider.events(FIRST)
    with refusal("MALFORMED_JSON", "events[1]"):
        thread.capture(provider, [head, b'{"type":', *rest])


@on_each_wire
def test_a_bom_and_stray_white_space_change_nothing(thread, provider):
    def saved(body):
        return f"\ufeff {json.dumps(body, indent=1)}\n".replace("\n", "\r\n").encode()

    thread.capture(provider, saved(provider.response(FIRST)))
    thread.capture(provider, [*map(saved, provider.events(answer(2)))])
    history = (*LOOP, answer(2), "Next.")
    assert thread.prepare_body(provider, saved(provider.request(*bare(*history)))).is_(*history)


@pytest.mark.parametrize(("source", "provider"), list(permutations(EACH_WIRE, 2)), ids=str)
def test_a_body_of_another_wire(thread, refusal, source, provider):
    with refusal("WRONG_SHAPE", "request"):
        thread.prepare_body(provider, source.request(*LOOP))
    with refusal("WRONG_SHAPE", "response"):
        thread.capture(provider, source.response(FIRST))
    with refusal("WRONG_SHAPE", "events"):
        thread.capture(provider, source.events(FIRST))


@on_each_wire
@pytest.mark.parametrize("history", [7, True, [7], [None], [[]]], ids=str)
def test_a_history_that_is_not_a_list_of_items(thread, refusal, provider, history):
    with refusal("WRONG_SHAPE", "request"):
        thread.prepare_body(provider, provider.request(**{provider.history_key: history}))


@on_each_wire
@pytest.mark.parametrize("body", [b"[]", b"null", b'"text"'])
def test_a_body_that_is_not_an_object(thread, refusal, provider, body):
    with refusal("WRONG_SHAPE", "request"):
        thread.prepare_body(provider, body)
    with refusal("WRONG_SHAPE", "response"):
        thread.capture(provider, body)


@on(*EACH_WIRE, GEMINI_CHAT, LITELLM_CLAUDE, QWEN_ENCRYPTED)
@pytest.mark.parametrize("value", [7, ["x"], {"x": 1}], ids=str)
@either("streamed")
def test_malformed_state_in_an_answer(thread, refusal, provider, value, streamed):
    whole = json.dumps(provider.events(FIRST) if streamed else provider.response(FIRST))
    spoilt = json.loads(whole.replace(json.dumps(FIRST.blob), json.dumps(value)))
    with refusal("MALFORMED_STATE", "events" if streamed else "response"):
        thread.capture(provider, spoilt)


def test_state_that_a_stream_nests_too_deep(thread, refusal):
    events = CLAUDE.events(FIRST)
    delta = {"type": "input_json_delta", "partial_json": "[" * MAX_DEPTH + "]" * MAX_DEPTH}
    events.insert(2, {"type": "content_block_delta", "index": 0, "delta": delta})
    with refusal("LIMIT_EXCEEDED", "events"):
        thread.capture(CLAUDE, events)


def test_an_answer_is_a_response_or_events(thread, refusal):
    for given in ({}, {"response": CLAUDE.response(FIRST), "events": CLAUDE.events(FIRST)}):
        with refusal("INVALID_FIELD", "response"):
            thread.service.capture(thread.id, CLAUDE.target, **given)


@cases(
    ("target", "field"),
    {
        "none": (None, "target"),
        "no_wire": (pb.Target(url=CLAUDE.url, model=CLAUDE.model), "target.wire"),
        "future_wire": (pb.Target(wire=99, url=CLAUDE.url, model=CLAUDE.model), "target.wire"),
        "no_url": (CLAUDE.but(url="").target, "target.url"),
        "bad_port": (CLAUDE.but(url="https://example.com:port").target, "target.url"),
    },
)
def test_a_bad_target(thread, refusal, target, field):
    with refusal("INVALID_FIELD", field):
        thread.service.prepare(thread.id, target, CLAUDE.request("Go."))
    with refusal("INVALID_FIELD", field):
        thread.service.capture(thread.id, target, CLAUDE.response(FIRST))


@pytest.mark.parametrize(
    "method", ["Prepare", "Capture", "Recover", "Route", "InspectThread", "DeleteThread"]
)
def test_no_thread_id(service, refusal, method):
    with refusal("INVALID_FIELD", "thread_id"):
        service.call(method)


@cases(
    "forge",
    {
        "altered": lambda own, _: own[:-1] + bytes([own[-1] ^ 1]),
        "cut": lambda own, _: own[:5],
        "extended": lambda own, _: own + b"\0",
        "of_another_thread": lambda _, other: other,
    },
)
def test_a_forged_receipt(thread, refusal, forge):
    other = Thread(thread.service, f"{thread.id}/other").prepare(CLAUDE, "Go.").receipt
    receipt = forge(thread.prepare(CLAUDE, "Go.").receipt, other)
    with refusal("INVALID_RECEIPT", "receipt"):
        thread.capture(CLAUDE, FIRST, receipt=receipt)
    with refusal("INVALID_RECEIPT", "receipt"):
        thread.service.recover(thread.id, CLAUDE.target, receipt, 400, {})


def test_a_fault_has_the_same_place_whether_or_not_the_request_was_seen(thread):
    def message():
        with refused("MALFORMED_JSON") as caught:
            thread.prepare_body(CLAUDE, body + b" x")
        return caught.value.details()

    body = encode(CLAUDE.request(*LOOP))
    unseen = message()
    thread.prepare_body(CLAUDE, body)
    assert message() == unseen


def test_a_system_prompt_of_the_wrong_type_is_named(thread, refusal):
    with refusal("WRONG_SHAPE", "request.system"):
        thread.prepare_body(CLAUDE, CLAUDE.request("Hi.") | {"system": 5})
