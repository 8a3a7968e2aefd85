"""What is particular to Python's hook. The scenarios cover what all languages share."""

import asyncio
import gzip
import json
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx2
import pytest

from replaystate.standins import StandIn
from replaystate_client import THREAD_HEADER, Client, ConfigurationError, Hook, thread
from tests.clients.python.support import environment, run
from tests.support.conversations import CLAUDE, DEEPSEEK, GEMINI, answer
from tests.support.service import encode, free_addresses, wait_until

URL = f"{CLAUDE.url}/v1/messages"
FIRST = answer(1)
INVALID = {"type": "error", "error": {"message": "Invalid `signature` in `thinking` block"}}
TOO_LONG = {"type": "error", "error": {"message": "prompt is too long"}}


class Body(httpx2.SyncByteStream):
    def __init__(self, chunks):
        self.chunks, self.closed = chunks, False

    def __iter__(self):
        yield from self.chunks

    def close(self):
        self.closed = True


class Provider(httpx2.BaseTransport):
    """Gives the responses in order, and keeps the requests."""

    def __init__(self, *responses):
        self.responses, self.requests = list(responses), []

    def handle_request(self, request):
        request.read()
        self.requests.append(request)
        return self.responses.pop(0)


def whole(given=FIRST):
    return httpx2.Response(200, json=CLAUDE.response(given))


def streamed(events):
    body = Body([b"data: %s\n\n" % encode(event) for event in events])
    return httpx2.Response(200, headers={"content-type": "text/event-stream"}, stream=body)


@pytest.fixture
def events():
    return []


@pytest.fixture
def hook(client, events, thread_id):
    with Hook(client, on_event=events.append, timeout=30) as made, thread(thread_id):
        yield made


def test_the_client_keeps_its_settings_and_its_auth_sees_the_prepared_body(hook):
    def sign(request):
        request.headers["signed-length"] = str(len(request.content))
        return request

    provider = Provider(whole(), whole(answer(2)))
    http = hook.attach(httpx2.Client(transport=provider, auth=sign, timeout=7, headers={"a": "b"}))
    assert http.post(URL, json=CLAUDE.request("Hi")).elapsed.total_seconds() > 0
    http.post(URL, content=iter([encode(CLAUDE.request("Hi", FIRST.bare, "More"))]))
    sent = provider.requests[1]
    assert json.loads(sent.content) == CLAUDE.request("Hi", FIRST, "More")
    assert sent.headers["signed-length"] == sent.headers["content-length"] == str(len(sent.content))
    assert "transfer-encoding" not in sent.headers
    assert (sent.headers["a"], sent.extensions["timeout"]["read"]) == ("b", 7)


def test_a_signed_request_is_not_changed(hook, events):
    provider = Provider(whole(), whole(answer(2)))
    http = hook.http_client(transport=provider)
    http.post(URL, json=CLAUDE.request("Hi"))
    body = encode(CLAUDE.request("Hi", FIRST.bare, "More"))
    http.post(URL, content=body, headers={"authorization": "AWS4-HMAC-SHA256 Signature=1"})
    assert provider.requests[1].content == body
    assert [event.kind for event in events[2:]] == ["bypassed", "captured"]


def test_invoke_model_for_an_embedding_passes_in_silence(hook, events, caplog):
    provider = Provider(httpx2.Response(200, json={"embedding": [1]}))
    body = {"inputText": '{"anthropic_version": 1, "messages": []}'}
    hook.http_client(transport=provider).post(f"{CLAUDE.url}/model/titan/invoke", json=body)
    assert json.loads(provider.requests[0].content) == body
    assert events == caplog.records == []


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("proxied", [False, True])
async def test_connections_have_tcp_keepalive(hook, provider, monkeypatch, asynchronous, proxied):
    with StandIn() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url if proxied else "")
        monkeypatch.setenv("no_proxy", "")
        http = hook.async_http_client() if asynchronous else hook.http_client()
        call = http.post(f"{provider.url}/v1/messages", json=CLAUDE.request("Hi"))
        response = await call if asynchronous else call
        connection = response.extensions["network_stream"].get_extra_info("socket")
        assert connection.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
        assert connection.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPINTVL) == 60
        assert len(proxy.exchanges) == proxied
        await http.aclose() if asynchronous else http.close()


def test_a_sync_stream_is_captured_just_before_its_last_event(hook, events):
    response = streamed(CLAUDE.events(FIRST))
    body = response.stream
    with hook.http_client(transport=Provider(response)).stream(
        "POST", URL, json=CLAUDE.request("Hi")
    ) as stream:
        seen = [(chunk, events[-1].kind) for chunk in stream.iter_bytes()]
    assert [chunk for chunk, _ in seen] == body.chunks
    assert [kind for _, kind in seen[-2:]] == ["prepared", "captured"]


@pytest.mark.parametrize(("unread", "last_event"), [(1, "captured"), (2, "prepared")])
def test_an_abandoned_chat_stream_counts_from_its_finish_reason(hook, events, unread, last_event):
    response = streamed([*DEEPSEEK.events(FIRST), b"[DONE]"])
    body = response.stream
    with hook.http_client(transport=Provider(response)).stream(
        "POST", f"{DEEPSEEK.url}/chat/completions", json=DEEPSEEK.request("Hi")
    ) as stream:
        chunks = stream.iter_bytes()
        assert [next(chunks) for _ in body.chunks[:-unread]] == body.chunks[:-unread]
    assert body.closed
    assert events[-1].kind == last_event


def test_a_compressed_json_array_is_a_stream_too(hook, events):
    body = encode(GEMINI.events(FIRST))
    headers = {"content-type": "application/json", "content-encoding": "gzip"}
    response = httpx2.Response(200, headers=headers, stream=Body([gzip.compress(body)]))
    url = f"{GEMINI.url}/models/{GEMINI.model}:streamGenerateContent"
    http = hook.http_client(transport=Provider(response))
    assert http.post(url, json=GEMINI.request("Hi")).content == body
    assert events[-1].reasoning == FIRST.thought


@pytest.mark.parametrize(
    ("error", "status", "closed"),
    [(INVALID, 529, [True, False]), (TOO_LONG, 200, [True, False]), (TOO_LONG, 529, [False, True])],
)
def test_the_response_that_the_application_does_not_get_is_closed(hook, error, status, closed):
    responses = streamed([error]), streamed(CLAUDE.events(answer(2)))
    responses[1].status_code = status
    bodies = [response.stream for response in responses]
    http = hook.http_client(transport=Provider(whole(), *responses))
    http.post(URL, json=CLAUDE.request("Hi"))
    with http.stream("POST", URL, json=CLAUDE.request("Hi", FIRST.bare, "More")):
        assert [body.closed for body in bodies] == closed


def test_a_task_cancelled_during_capture_leaves_its_answer_in_the_queue(
    interposer, service, thread_id
):
    capturing = threading.Event()

    def stall_the_first_capture(method, _):
        if method != "Capture" or capturing.is_set():
            return None
        capturing.set()
        cancelled.wait(30)
        return grpc.StatusCode.CANCELLED

    async def cancel(hook):
        http = hook.async_http_client(transport=httpx2.MockTransport(lambda _: whole()))
        task = asyncio.create_task(http.post(URL, json=CLAUDE.request("Hi")))
        await asyncio.to_thread(capturing.wait, 30)
        task.cancel()
        await asyncio.wait([task])
        cancelled.set()
        assert task.cancelled()

    interposer.interfere, cancelled = stall_the_first_capture, threading.Event()
    with Client(interposer.address, token=service.token) as client, Hook(client) as hook:
        with thread(thread_id):
            asyncio.run(cancel(hook))
        wait_until(lambda: service.inspect(thread_id).turns, 10)


def test_an_answer_in_no_known_format_is_passed_on_and_counted_as_lost(hook, events):
    http = hook.http_client(transport=Provider(httpx2.Response(200, html="<p>Log in</p>")))
    assert http.post(URL, json=CLAUDE.request("Hi")).text == "<p>Log in</p>"
    assert (events[-1].kind, events[-1].cause) == ("capture_lost", "unreadable")


def test_os_threads_that_share_a_client_never_mix(hook, thread_id):
    def provide(request):
        history = json.loads(request.content)["messages"]
        if len(history) == 1:
            return whole(answer(int(request.headers["number"]), "Done."))
        return whole(answer(0, history[1]["content"][0]["thinking"]))

    http = hook.http_client(transport=httpx2.MockTransport(provide))

    def converse(number):
        with thread(f"{thread_id}-{number}"):
            http.post(URL, json=CLAUDE.request("Hi"), headers={"number": str(number)})
            later = CLAUDE.request("Hi", answer(0, "Done.").bare, "More")
            return http.post(URL, json=later).json()["content"][-1]["text"]

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(converse, range(24))) == [answer(n).thought for n in range(24)]


def test_an_upload_loses_only_the_thread_header(hook, events):
    provider = Provider(httpx2.Response(200))
    http = hook.http_client(transport=provider, headers={THREAD_HEADER: "t"})
    http.post(f"{CLAUDE.url}/v1/files", files={"file": b"contents"})
    assert b"contents" in provider.requests[0].content
    assert THREAD_HEADER not in provider.requests[0].headers
    assert events == []


def test_misuse_is_named(hook, client):
    with pytest.raises(ConfigurationError, match="already"):
        hook.attach(hook.http_client())
    with pytest.raises(ConfigurationError, match="httpx2 or boto3"):
        hook.attach(object())
    with pytest.raises(ConfigurationError, match="get_credentials"):
        hook.http_client(aws_credentials=("key", "secret"))
    with pytest.raises(ConfigurationError, match="enforce, observe or strict"):
        Hook(client, mode="on")
    with pytest.raises(ValueError, match="empty"), thread(" "):
        pass


def test_the_provider_is_reached_with_no_service_and_after_closing(events, thread_id):
    with Client(free_addresses(1), token="any") as client:
        hook = Hook(client, on_event=events.append)
    http = hook.http_client(transport=Provider(whole()), headers={THREAD_HEADER: thread_id})
    assert http.post(URL, json=CLAUDE.request("Hi")).json() == CLAUDE.response(FIRST)
    assert [event.kind for event in events] == ["bypassed", "capture_lost"]


EXITING = """
import sys, httpx2
from replaystate_client import Hook
from replaystate_client.hooks import backlog

backlog.RETRY_EVERY = 600
url, thread_id, request, response = sys.argv[1:]
reply = httpx2.Response(200, content=response, headers={"content-type": "application/json"})
http = Hook().http_client(transport=httpx2.MockTransport(lambda _: reply))
http.post(url, content=request, headers={"x-replaystate-thread": thread_id})
print("answered", flush=True)
input()
"""


def test_a_queued_capture_is_delivered_at_exit(pair, thread_id):
    service = pair[0]
    service.stop()
    bodies = json.dumps(CLAUDE.request("Hi")), json.dumps(CLAUDE.response(FIRST))
    settings = {"REPLAYSTATE_ADDRESS": service.address, "REPLAYSTATE_TOKEN": service.token}
    with subprocess.Popen(
        [sys.executable, "-c", EXITING, URL, thread_id, *bodies],
        env=os.environ | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
    ) as application:
        assert application.stdout.readline() == b"answered\n"
        service.start()
        application.communicate(b"\n")
    assert service.inspect(thread_id).turns


FORKING = """
import glob, os, subprocess, replaystate_client

hook = replaystate_client.Hook(timeout=30)
for _ in range(100):
    tool = subprocess.run(["env"], preexec_fn=os.setsid, capture_output=True, check=True)
    assert not tool.stderr and b"GRPC" not in tool.stdout, tool
# The abort is a race, which only a process that has an epoll descriptor can lose.
assert not any("eventpoll" in os.path.realpath(fd) for fd in glob.glob("/proc/self/fd/*"))
"""


def test_the_applications_own_subprocesses_are_unharmed(service):
    run(sys.executable, "-c", FORKING, env=environment(service))
