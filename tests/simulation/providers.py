"""The stand-ins, and HTTP calls to them."""

import json
import struct
from contextlib import ExitStack, closing
from dataclasses import dataclass
from http.client import HTTPConnection, IncompleteRead
from urllib.parse import urlsplit

from replaystate.standins import Exchange, StandIn
from tests.simulation.history import MODELS, ToolCall, Turn


@dataclass
class Received:
    """What came over HTTP, and the stand-in's own record of the exchange."""

    status: int
    body: bytes | None
    events: list[bytes]
    exchange: Exchange

    @property
    def error(self):
        return self.body or self.events[-1]

    def turn(self, model, reply, keeps_state):
        """The answer as an SDK would hand it over. A call with no id gets one from the client."""
        answer = self.exchange.answer
        calls = tuple(
            ToolCall(call.id or f"own_{answer.id}{index}", call.name, json.loads(call.arguments))
            for index, call in enumerate(answer.calls)
        )
        return Turn(
            answer.text, calls, model, answer, reply.redacted, reply.ciphertext, keeps_state
        )


class Providers(ExitStack):
    def __init__(self, seed=0):
        super().__init__()
        self.standins, self._connections = {}, {}
        for number, site in enumerate(dict.fromkeys(model.site for model in MODELS)):
            standin = StandIn(seed=seed * 100 + number, rejects_in_stream=site == "azure")
            self.standins[site] = self.enter_context(standin)
            connection = HTTPConnection(urlsplit(standin.url).netloc, timeout=60)
            self._connections[site] = self.enter_context(closing(connection))

    def post(self, site, credential, path, body, reply, headers=None):
        standin, connection = self.standins[site], self._connections[site]
        standin.clear_script()
        standin.script(reply)
        headers = {"Authorization": f"Bearer {credential}", **(headers or {})}
        connection.request("POST", path, body, headers)
        response = connection.getresponse()
        try:
            content = response.read()
        except IncompleteRead as cut:
            content = cut.partial
            connection.close()
        split = _SPLITTERS.get(response.headers["Content-Type"])
        body, events = (None, list(split(content))) if split else (content, [])
        return Received(response.status, body, events, standin.exchanges.pop())


def _server_sent_events(content):
    return (line[6:] for line in content.splitlines() if line.startswith(b"data: "))


def _aws_events(content):
    while content:
        size, headers_size = struct.unpack_from(">II", content)
        at = 12 + 1 + content[12] + 1  # The first header's value names the event.
        name = content[at + 2 : at + 2 + content[at + 1]]
        yield b'{"%b":%b}' % (name, content[12 + headers_size : size - 4])
        content = content[size:]


_SPLITTERS = {
    "text/event-stream": _server_sent_events,
    "application/vnd.amazon.eventstream": _aws_events,
}
