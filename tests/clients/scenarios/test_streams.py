"""A stream reaches the application as it arrives, and the service before it ends."""

import gzip
import json

import pytest

from tests.clients.driver import DriverError
from tests.clients.scripted import Script, path_of, script_for, stream
from tests.support.conversations import CLAUDE, EACH_WIRE, GEMINI, OPENROUTER
from tests.support.service import encode, wait_until

pytestmark = pytest.mark.toolchain

each_wire = pytest.mark.parametrize("provider", EACH_WIRE, ids=str)


def bytewise(body):
    return [body[at : at + 1] for at in range(len(body))]


def spread_over_lines(script):
    return [chunk.replace(b', "', b',\ndata: "') for chunk in script.chunks]


SPELLINGS = {
    "crlf": lambda s: Script(bytewise(s.body.replace(b"\n", b"\r\n")), s.content_type),
    "cr": lambda s: Script([s.body.replace(b"\n", b"\r")], s.content_type),
    "bom": lambda s: Script([b"\xef\xbb\xbf" + s.body.partition(b"\n")[2]], s.content_type),
    "comments": lambda s: Script([b": busy\n\nid: 1\n" + c for c in s.chunks], s.content_type),
    "no space": lambda s: Script([s.body.replace(b"data: ", b"data:")], s.content_type),
    "several lines": lambda s: Script(spread_over_lines(s), s.content_type),
    "no last blank line": lambda s: Script([s.body.rstrip()], s.content_type),
    "no content type": lambda s: Script(s.chunks, None),
    "raw utf-8": lambda s: Script(
        bytewise(s.body.replace(rb"\u2713", "✓".encode())), s.content_type
    ),
}


@each_wire
def test_each_chunk_arrives_before_the_next_is_sent(chat, service, provider):
    chat.provider, given = provider, chat.next_answer()
    script = script_for(provider, given, streamed=True).gated()
    response = chat.open(script, streamed=True)
    for index, chunk in enumerate(script.chunks):
        assert not service.inspect(chat.thread_id).turns
        if index:
            script.gate.release()
        assert response.take(len(chunk)) == chunk
    # SDKs stop at the terminal event, and the provider has not even ended its response.
    assert len(service.inspect(chat.thread_id).turns) == 1
    response.close()
    chat.keep(given)
    assert chat.step() == [1]
    assert chat.driver.kinds() == ["prepared", "captured"] * 2
    assert chat.driver.events[1]["reasoning"] == given.thought


@each_wire
def test_a_stream_may_be_split_anywhere(chat, provider):
    chat.provider, given = provider, chat.next_answer()
    script = script_for(provider, given, streamed=True)
    script.chunks = bytewise(script.body)
    assert chat.open(script, streamed=True).read() == script.body
    chat.keep(given)
    assert chat.step() == [1]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_of_server_sent_events_is_read(chat, spelling):
    given = chat.next_answer()
    script = SPELLINGS[spelling](script_for(CLAUDE, given, streamed=True))
    assert chat.open(script).read() == script.body
    chat.keep(given)
    assert chat.step() == [1]


def test_gemini_may_stream_a_json_array(chat, scripted, service):
    chat.provider, given = GEMINI, chat.next_answer()
    script = Script(bytewise(json.dumps(GEMINI.events(given), indent=1).encode())).gated()
    url = scripted.url + path_of(GEMINI, streamed=True).removesuffix("?alt=sse")
    script.gate.release(len(script.chunks) - 1)
    response = chat.open(script, url=url)
    assert response.take(len(script.body)) == script.body
    assert len(service.inspect(chat.thread_id).turns) == 1
    response.close()
    chat.keep(given)
    assert chat.step() == [1]


@pytest.mark.parametrize("content_type", ["text/plain", None])
@pytest.mark.parametrize("fixture", ["chat", "strict_chat"])
def test_a_whole_answer_need_not_say_that_it_is_json(request, language, fixture, content_type):
    chat = request.getfixturevalue(fixture)
    given = chat.next_answer()
    script = Script(bytewise(b"\r\n " + encode(CLAUDE.response(given))), content_type)
    body = chat.open(script).read()
    assert json.loads(body)["content"][-1]["text"] == given.text
    assert body == script.body if fixture == "chat" else given.blob.encode() not in body
    assert chat.driver.events[-1]["reasoning"] == given.thought


@pytest.mark.parametrize("empty", [None, {}, [], "", False], ids=repr)
def test_an_empty_error_in_a_chunk_is_no_error(chat, empty):
    chat.provider, given = OPENROUTER, chat.next_answer()
    script = stream(OPENROUTER, [event | {"error": empty} for event in OPENROUTER.events(given)])
    assert chat.open(script).read() == script.body
    chat.keep(given)
    assert chat.step() == [1]


def test_a_stream_over_64_mib_is_passed_on_and_not_kept(chat):
    script = script_for(CLAUDE, chat.next_answer(), streamed=True)
    script.chunks[1:1] = [b": %s\n\n" % (b"x" * 2**20)] * 64
    assert chat.open(script).read() == script.body
    assert chat.driver.causes("capture_lost") == ["unreadable"]
    chat.step()  # Reports the loss, which another test would count.


@pytest.mark.parametrize("streamed", [False, True])
def test_a_compressed_answer_is_captured(chat, streamed):
    given = chat.next_answer()
    plain = script_for(CLAUDE, given, streamed)
    script = Script([gzip.compress(plain.body)], plain.content_type)
    script.headers["content-encoding"] = "gzip"
    assert chat.open(script, headers={"accept-encoding": "gzip"}).read() == plain.body
    chat.keep(given)
    assert chat.step() == [1]


def test_abandoned_streams_leak_nothing_and_store_nothing(chat, service):
    chat.step()
    tasks = chat.driver.ask("tasks")["count"]
    for _ in range(10):
        script = script_for(CLAUDE, chat.next_answer(), streamed=True).gated()
        response = chat.open(script)
        assert response.take(len(script.chunks[0])) == script.chunks[0]
        response.close()
        assert script.abandoned.wait(10)
    wait_until(lambda: chat.driver.ask("tasks")["count"] <= tasks, 10)
    assert len(service.inspect(chat.thread_id).turns) == 1
    assert not chat.driver.warnings


def test_a_chat_stream_left_at_its_finish_reason_is_captured(chat):
    chat.provider, given = OPENROUTER, chat.next_answer()
    *events, done = stream(OPENROUTER, OPENROUTER.events(given)).chunks
    script = Script([b"".join(events), done], "text/event-stream").gated()
    response = chat.open(script)
    assert response.take(len(script.chunks[0])) == script.chunks[0]
    response.close()
    chat.keep(given)
    assert chat.step() == [1]


def test_a_broken_stream_fails_as_it_would_without_the_hook(chat, service):
    script = stream(CLAUDE, CLAUDE.events(chat.next_answer())[:3]).gated()
    script.breaks = True
    response = chat.open(script)
    assert response.take(len(script.chunks[0])) == script.chunks[0]
    script.gate.release(2)
    with pytest.raises(DriverError):
        response.read()
    assert not service.inspect(chat.thread_id).turns


def test_an_answer_that_cannot_be_read_is_passed_on_and_counted(chat, service):
    lost = service.metric("replaystate_client_lost_captures_total")
    for script in Script([b"<html>Hello</html>"], "text/html"), Script([b"{not json"]):
        assert chat.open(script).read() == script.body
    chat.step()
    assert chat.driver.causes("capture_lost") == ["unreadable", "refused"]
    assert service.metric("replaystate_client_lost_captures_total") == lost + 2
