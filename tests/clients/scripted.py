"""A provider that sends exactly the bytes that a test gives it, when the test lets it."""

import itertools
import json
import select
import threading
from contextlib import suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from replaystate.standins.bedrock import Bedrock
from replaystate.standins.provider import Provider
from replaystate.v1 import replaystate_pb2 as pb
from tests.support.conversations import CLAUDE, answer
from tests.support.service import encode

_PATHS = {
    pb.WIRE_OPENAI_RESPONSES: ["/v1/responses"] * 2,
    pb.WIRE_OPENAI_CHAT: ["/v1/chat/completions"] * 2,
    pb.WIRE_ANTHROPIC_MESSAGES: ["/v1/messages"] * 2,
    pb.WIRE_GEMINI: [
        "/v1beta/models/{}:generateContent",
        "/v1beta/models/{}:streamGenerateContent?alt=sse",
    ],
    pb.WIRE_BEDROCK_CONVERSE: ["/model/{}/converse", "/model/{}/converse-stream"],
}


def path_of(provider, streamed=False):
    return _PATHS[provider.wire][streamed].format(provider.model.replace(":", "%3A"))


@dataclass
class Script:
    """One response. With `gate`, each chunk after the first waits for a `gate.release()`."""

    chunks: list[bytes]
    content_type: str | None = "application/json"
    status: int = 200
    headers: dict = field(default_factory=dict)
    gate: threading.Semaphore | None = None
    breaks: bool = False
    abandoned: threading.Event = field(default_factory=threading.Event)

    @property
    def body(self):
        return b"".join(self.chunks)

    def gated(self):
        self.gate = threading.Semaphore(0)
        return self


def whole(body, status=200):
    return Script([encode(body)], status=status)


def stream(provider, events):
    if provider.wire == pb.WIRE_BEDROCK_CONVERSE:
        frames = [Bedrock.frame(event) for event in events]
        return Script(frames, "application/vnd.amazon.eventstream")
    done = [b"data: [DONE]\n\n"] if provider.wire == pb.WIRE_OPENAI_CHAT else []
    return Script([*map(Provider.frame, events), *done], "text/event-stream; charset=utf-8")


def script_for(provider, given, streamed):
    return stream(provider, provider.events(given)) if streamed else whole(provider.response(given))


@dataclass
class Received:
    path: str
    headers: dict
    body: bytes


class ScriptedProvider(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self._numbers = itertools.count()
        self.plays = {}

    def play(self, *scripts):
        """Return the headers that ask for these responses, and the list that gets the requests."""
        name, received = str(next(self._numbers)), []
        self.plays[name] = iter(scripts), received
        return {"x-play": name}, received


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        scripts, received = self.server.plays[self.headers["x-play"]]
        headers = {name.lower(): value for name, value in self.headers.items()}
        body = self.rfile.read(int(headers.get("content-length", 0)))
        received.append(Received(self.path, headers, body))
        script = next(scripts)
        self.send_response(script.status)
        typed = {"content-type": script.content_type} if script.content_type else {}
        for header in (typed | script.headers | {"transfer-encoding": "chunked"}).items():
            self.send_header(*header)
        self.end_headers()
        for index, chunk in enumerate(script.chunks + ([] if script.breaks else [b""])):
            while index and script.gate and not script.gate.acquire(timeout=0.01):
                if select.select([self.connection], [], [], 0)[0]:
                    script.abandoned.set()
                    self.close_connection = True
                    return
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.close_connection = script.breaks

    do_PUT = do_POST

    def handle(self):
        with suppress(ConnectionError):
            super().handle()

    def log_message(self, *_):
        pass


class Conversation:
    """An application that keeps no state, talking to a `ScriptedProvider`."""

    def __init__(self, driver, server, thread_id, provider=CLAUDE, first_number=1):
        self.driver, self.server, self.thread_id = driver, server, thread_id
        self.provider = provider
        self.history = ["Hello."]
        self.answers = []
        self.received = []
        self._numbers = itertools.count(first_number)

    def open(self, *scripts, streamed=False, url=None, headers=None, **options):
        """Send the history. `received` then holds the requests that the provider got for it."""
        play, self.received = self.server.play(*scripts)
        self.request = encode(self.provider.request(*self.history))
        url = url or self.server.url + path_of(self.provider, streamed)
        headers = play | (headers or {})
        return self.driver.open(url, self.request, self.thread_id, headers=headers, **options)

    def next_answer(self):
        number = next(self._numbers)
        return answer(number, f'Réponse {number} ✓ "{{" \\')

    def keep(self, given):
        self.answers.append(given)
        self.history += [given.bare, "Go on."]

    def step(self, streamed=False, **options):
        """Get one answer unchanged. Return the numbers of the answers whose state was sent."""
        given = self.next_answer()
        script = script_for(self.provider, given, streamed)
        assert self.open(script, streamed=streamed, **options).read() == script.body
        self.keep(given)
        return self.restored()

    def restored(self):
        sent = json.dumps(json.loads(self.received[-1].body))
        return [each.number for each in self.answers if each.blob in sent]
