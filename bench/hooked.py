"""An application in each language, and a provider on loopback that takes no time to think."""

import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import NamedTuple

from bench.rig import TOOLS
from bench.workload import require

LANGUAGES = {
    "Python": [sys.executable, "-m", "bench.workers.hook"],
    "Python, async": [sys.executable, "-m", "bench.workers.hook", "async"],
    "TypeScript": [TOOLS / "node/bin/node", "bench/workers/hook.mjs"],
    "Go": [TOOLS / "go-bin/bench-hook"],
}
# A hook holds back the chunk with the last event, so the first token must come in an earlier one.
_PAUSE_AFTER_FIRST_TOKEN = 0.005


class Exchange(NamedTuple):
    first_chunk: float
    total: float
    received: bytes


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        self.server.received = self.rfile.read(int(self.headers["content-length"]))
        first, *rest = chunks = self.server.chunks
        self.send_response(200)
        self.send_header("content-type", "text/event-stream" if rest else "application/json")
        self.send_header("content-length", str(sum(map(len, chunks))))
        self.end_headers()
        self.wfile.write(first)
        for chunk in rest:
            time.sleep(_PAUSE_AFTER_FIRST_TOKEN)
            self.wfile.write(chunk)

    def log_message(self, *_):
        pass


class Applications(ExitStack):
    def __init__(self, rig):
        super().__init__()
        service = rig.service
        env = {"REPLAYSTATE_ADDRESS": service.address, "REPLAYSTATE_TOKEN": service.token}
        self._workers = {name: rig.worker(command, **env) for name, command in LANGUAGES.items()}
        self._file = Path(self.enter_context(tempfile.TemporaryDirectory())) / "request"
        self._provider = self.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), _Handler))
        threading.Thread(target=self._provider.serve_forever).start()
        self.callback(self._provider.shutdown)
        self.url = f"http://127.0.0.1:{self._provider.server_port}"

    def post(self, language, path, body, reply, thread_id):
        """Send `body`, through the hook if there is a `thread_id`, and have `reply` answer it."""
        self._file.write_bytes(body)
        self._provider.chunks = chunks = _chunks(**reply)
        result = self._workers[language].ask(
            url=self.url + path, file=str(self._file), thread=thread_id
        )
        require(result["answer"].encode() == b"".join(chunks), f"{language} got another answer")
        return Exchange(result["first"], result["total"], self._provider.received)


def _chunks(response=None, events=()):
    if response:
        return [response]
    frames = [b"data: %b\n\n" % event for event in events]
    first_token = next(at for at, event in enumerate(events) if b'"delta"' in event) + 1
    return [b"".join(frames[:first_token]), b"".join(frames[first_token:])]
