import json

import pytest

from replaystate_client.hooks.sse import JsonArray, ServerSentEvents
from replaystate_client.hooks.wires import Signal, signal_of, target_of
from replaystate_client.v1 import replaystate_pb2 as pb
from tests.support.conversations import EACH_WIRE, answer, call
from tests.support.service import encode

STREAM = ': ping\n\nevent: a\ndata: {"type":"a",\ndata: "text":"ü\u2028"}\n\ndata:\n\ndata:[DONE]'
PAYLOADS = ['{"type":"a",\n"text":"ü\u2028"}'.encode(), b"[DONE]"]


def payloads(framing, *chunks):
    return [payload for chunk in (*chunks, None) for payload in framing.feed(chunk)]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("ending", ["", "\n", "\n\n"])
def test_events_are_the_same_wherever_the_stream_is_split(newline, ending):
    body = (STREAM + ending).replace("\n", newline).encode()
    assert payloads(ServerSentEvents(), *(body[i : i + 1] for i in range(len(body)))) == PAYLOADS
    for cut in range(len(body)):
        assert payloads(ServerSentEvents(), body[:cut], body[cut:]) == PAYLOADS


def test_a_byte_order_mark_and_a_large_event():
    large = b"x" * 3_000_000
    assert ServerSentEvents().feed(b"\xef\xbb\xbfdata: %s\n\n" % large) == [large]


def test_a_stream_is_rebuilt_with_its_names_and_its_end():
    framing = ServerSentEvents()
    rebuilt = framing.encode(payloads(framing, STREAM.encode()))
    assert rebuilt.startswith(b"event: a\n")
    assert payloads(ServerSentEvents(), rebuilt) == PAYLOADS


def test_a_json_array_gives_each_object_as_it_came_wherever_it_is_split():
    objects = [rb'{"a": {"b": "}\"{\\"}}', b'{"c": 1.50}']
    body = b"[%s,\r\n%s]" % tuple(objects)
    for cut in range(len(body)):
        assert payloads(JsonArray(), body[:cut], body[cut:]) == objects
    assert json.loads(JsonArray().encode(objects)) == json.loads(body)


@pytest.mark.parametrize("provider", EACH_WIRE, ids=str)
def test_only_the_last_event_signals_an_end(provider):
    *earlier, last = (signal_of(encode(e)) for e in provider.events(answer(1, "Hm.", call(1))))
    assert set(earlier) == {Signal.NONE}
    assert last is (Signal.FINISHING if provider.wire == pb.WIRE_OPENAI_CHAT else Signal.TERMINAL)


@pytest.mark.parametrize(
    "event", [b"", b"\xff", b"[]", b"{}", b'{"error":null}', b'{"type":[],"choices":[1]}']
)
def test_odd_events_signal_nothing(event):
    assert signal_of(event) is Signal.NONE


@pytest.mark.parametrize(
    ("path", "wire"),
    [
        ("/openai/v1/responses/compact", pb.WIRE_OPENAI_RESPONSES),
        ("/openai/deployments/d/chat/completions", pb.WIRE_OPENAI_CHAT),
        ("/v1/publishers/anthropic/models/c@1:streamRawPredict", pb.WIRE_ANTHROPIC_MESSAGES),
        ("/v1beta/models/g%3AgenerateContent", pb.WIRE_GEMINI),
        ("/model/arn%3Aaws%2Fprofile/converse-stream", pb.WIRE_BEDROCK_CONVERSE),
        ("/v1/responses/input_tokens", None),
        ("/v1/messages/count_tokens", None),
        ("/v1/threads/t/messages", None),
        ("/v1/publishers/anthropic/models/count-tokens:rawPredict", None),
        ("/v1beta/models/g:batchGenerateContent", None),
    ],
)
def test_the_path_gives_the_wire_and_no_secret_is_in_the_target(path, wire):
    target = target_of(f"https://me:secret@provider.test:8{path}?key=secret#secret", "team")
    expected = wire and pb.Target(wire=wire, url=f"https://provider.test:8{path}", account="team")
    assert target == expected
