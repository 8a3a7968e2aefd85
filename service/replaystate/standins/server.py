"""The HTTP server of a stand-in."""

import json
import re
import threading
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import urlsplit

from replaystate.standins.audit import Fate
from replaystate.standins.conversation import Request
from replaystate.standins.exchange import Exchange, Transmission, transact
from replaystate.standins.ledger import Ledger
from replaystate.standins.script import Reply

_LONGEST_PAUSE_SECONDS = 60


class StandIn(ThreadingHTTPServer):
    """One issuer on a free loopback port. It serves every wire, and the path says which."""

    request_queue_size = 128

    def __init__(self, seed: int | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.exchanges: list[Exchange] = []
        self._ledger = Ledger(seed)
        self._script: deque[Reply] = deque()
        self._lock = threading.Lock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()

    def script(self, *replies: Reply) -> None:
        """Queue how to answer the next requests. One that is rejected uses up no reply."""
        self._script.extend(replies)

    def count(self, fate: Fate) -> int:
        return sum(exchange.count(fate) for exchange in self.exchanges)

    def forget(self) -> None:
        """Drop the record, the script and all that was issued, so that long runs stay small."""
        with self._lock:
            self.exchanges.clear()
            self._script.clear()
            self._ledger = Ledger(int(self._ledger.new_id(), 16))

    def answer(self, request: Request) -> Transmission:
        with self._lock:
            self.exchanges.append(Exchange(request))
            return transact(self.exchanges[-1], self._ledger, self._script)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: StandIn

    def handle(self) -> None:
        with suppress(ConnectionError):  # Clients abandon streams.
            super().handle()

    def do_POST(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        try:
            body = dict(json.loads(self.rfile.read(int(headers["content-length"]))))
        except (KeyError, TypeError, ValueError):
            self.send_error(400, "The body must be a JSON object with a Content-Length")
            return
        sent = self.server.answer(
            Request(urlsplit(self.path).path, headers, _account(headers), body)
        )
        if "Content-Length" in sent.headers:
            self._pause(sent)
            self._start(sent.status, sent.headers)
            self.wfile.write(*sent.closing)
            return
        self._start(sent.status, sent.headers | {"Transfer-Encoding": "chunked"})
        self._write_chunks(sent.chunks)
        self._pause(sent)
        self._write_chunks(sent.closing)
        if sent.hangs_up:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _start(self, status: int, headers: dict[str, str]) -> None:
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()

    def _write_chunks(self, chunks: list[bytes]) -> None:
        for chunk in filter(None, chunks):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))

    def _pause(self, sent: Transmission) -> None:
        if sent.reply.pause:
            sent.reply.pause.wait(_LONGEST_PAUSE_SECONDS)

    def log_message(self, *_: object, **__: object) -> None:
        pass


def _account(headers: dict[str, str]) -> str:
    """The credential stands for the account: an API key, or a signed request's access key."""
    authorization = headers.get("authorization", "")
    if signed := re.search(r"Credential=([^/]+)/", authorization):
        return signed[1]
    key = headers.get("x-api-key") or headers.get("x-goog-api-key")
    return key or authorization.removeprefix("Bearer ")
