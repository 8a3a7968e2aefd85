"""A stand-in's HTTP server."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Self
from urllib.parse import urlsplit

from replaystate.standins.audit import Fate
from replaystate.standins.exchange import Delivery, Desk, Exchange
from replaystate.standins.script import Reply

_POLL_SECONDS = 0.02


@dataclass
class Tally:
    """Totals for one stand-in. The first two count requests, and the rest pieces of state."""

    requests: int = 0
    rejected: int = 0
    accepted: int = 0
    tolerated: int = 0
    ignored: int = 0
    withheld: int = 0

    def add(self, exchange: Exchange) -> None:
        fates = exchange.fates
        self.requests += 1
        self.rejected += exchange.rejection is not None
        self.accepted += fates.count(Fate.ACCEPTED)
        self.tolerated += fates.count(Fate.TOLERATED)
        self.ignored += fates.count(Fate.IGNORED)
        self.withheld += fates.count(Fate.WITHHELD)


class StandIn:
    """One provider endpoint on loopback. It serves from its making until `close`."""

    def __init__(
        self,
        *,
        port: int = 0,
        seed: int | None = None,
        rejects_in_stream: bool = False,
        record: Callable[[Exchange], None] | None = None,
    ) -> None:
        """With `rejects_in_stream`, a rejected stream opens with 200 and holds an error event.

        `record` gets each exchange, which `exchanges` then does not keep.
        """
        self.exchanges: list[Exchange] = []
        self._record = record or self.exchanges.append
        self.tally = Tally()
        self._desk = Desk(seed, rejects_in_stream)
        self._lock = threading.Lock()
        self._server = _Server(self, port)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        self._thread = threading.Thread(
            target=self._server.serve_forever, args=[_POLL_SECONDS], daemon=True
        )
        self._thread.start()

    def script(self, *replies: Reply) -> None:
        """Queues replies for the next acceptable requests. A rejected request uses up none."""
        self._desk.replies.extend(replies)

    def clear_script(self) -> None:
        self._desk.replies.clear()

    @property
    def open_connections(self) -> int:
        return len(self._server.connections)

    def close(self) -> None:
        self._server.shutdown()
        self._thread.join()
        for connection in list(self._server.connections):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self._server.server_close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _receive(self, exchange: Exchange, method: str) -> Delivery:
        with self._lock:
            delivery = self._desk.handle(exchange, method)
            exchange.sent = b"".join(delivery.chunks + delivery.closing)
            self._record(exchange)
            self.tally.add(exchange)
        return delivery


class _Server(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, standin: StandIn, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.standin = standin
        self.connections: set[socket.socket] = set()


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self) -> None:
        self.server.connections.add(self.connection)
        try:
            with suppress(ConnectionError):
                super().handle()
        finally:
            self.server.connections.discard(self.connection)

    def do_POST(self) -> None:
        headers = {name.lower(): value for name, value in self.headers.items()}
        exchange = Exchange(urlsplit(self.path).path, headers, self._read_body())
        delivery = self.server.standin._receive(exchange, self.command)
        if not delivery.streamed:
            self._wait_for(delivery.pause)
        self.send_response(exchange.status)
        for name, value in delivery.headers.items():
            self.send_header(name, value)
        if delivery.streamed:
            self._send_stream(delivery)
        else:
            self.send_header("Content-Length", str(len(exchange.sent)))
            self.end_headers()
            self.wfile.write(exchange.sent[: len(exchange.sent) // 2 if delivery.cut else None])
        self.close_connection |= delivery.cut

    do_GET = do_POST

    def _read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline(), 16):
            chunks.append(self.rfile.read(size + 2)[:size])
        self.rfile.readline()
        return b"".join(chunks)

    def _send_stream(self, delivery: Delivery) -> None:
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        self._send_chunks(delivery.chunks)
        self._wait_for(delivery.pause)
        if not delivery.cut:
            self._send_chunks([*delivery.closing, b""])

    def _send_chunks(self, chunks: list[bytes]) -> None:
        self.wfile.write(b"".join(b"%x\r\n%b\r\n" % (len(chunk), chunk) for chunk in chunks))

    def _wait_for(self, pause: threading.Event | None) -> None:
        while pause and not pause.wait(_POLL_SECONDS):
            with suppress(BlockingIOError):
                if not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT):
                    raise ConnectionAbortedError

    def log_message(self, format: str, *args: object) -> None:
        """Requests are recorded in `StandIn.exchanges` instead."""
