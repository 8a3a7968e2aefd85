"""Runs a small program in each language, and tells it what to do with its client and hook.

A driver reads one JSON command a line, `{"id", "op", "args"}`, and runs commands concurrently. It
writes `{"id", "result"}` or `{"id", "error"}`, and in between the hook's `{"event"}`s and
`{"warning"}`s. Chunks travel as base64. It finds the service through the environment.

    start, stop         build and close the hook; without `start`, requests go out unhooked
    open, read, close   send an HTTP request, read one chunk of the answer, let go of it
    tasks               count tasks, handles or goroutines
    connect, call       build a plain client and make one RPC (TypeScript and Go), whose reply
                        replaces its request in `file`
    resolve             make every name resolve to `hosts` (TypeScript and Go)
"""

import base64
import hashlib
import itertools
import json
import os
import signal
import subprocess
import tempfile
import threading
from concurrent.futures import Future
from contextlib import contextmanager
from pathlib import Path

from replaystate.v1 import replaystate_pb2 as pb
from tests.support.service import TIMEOUT, encode

ROOT = Path(__file__).parents[2]
TOOLS = ROOT / ".tools"
NODE = TOOLS / "node/bin/node"
COMMANDS = {
    "python": [TOOLS / "sdks/bin/python", ROOT / "tests/clients/drivers/driver.py"],
    "typescript": [NODE, ROOT / "tests/clients/drivers/driver.mjs"],
    "go": [TOOLS / "go-bin/driver"],
}


def environment(*services, **extra):
    """No key, proxy or telemetry setting of the developer's reaches a program under test."""
    return {
        "PATH": f"{NODE.parent}:{os.defpath}",
        "GORACE": "halt_on_error=1 atexit_sleep_ms=0",
        "REPLAYSTATE_ADDRESS": ",".join(service.address for service in services),
        "REPLAYSTATE_TOKEN": services[0].token,
    } | extra


def home_of(thread_id, replicas):
    return min(replicas, key=lambda r: hashlib.sha256(f"{r.address} {thread_id}".encode()).digest())


@contextmanager
def suspended(service):
    service.process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        service.process.send_signal(signal.SIGCONT)


class DriverError(Exception):
    """`kind` is the name of the error's class in Python and TypeScript."""

    def __init__(self, kind, reason, message, metadata=None):
        super().__init__(f"{kind}: {message}")
        self.kind, self.reason, self.metadata = kind, reason, metadata


class Driver:
    def __init__(self, command, env):
        self.events, self.warnings = [], []
        self._ids = itertools.count()
        self._waiting = {}
        self._writing = threading.Lock()
        self.process = subprocess.Popen(
            command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
        )
        self._listener = threading.Thread(target=self._listen)
        self._listener.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        try:
            self.process.stdin.close()
            assert self.process.wait(10) == 0
        finally:
            self.process.kill()
            self._listener.join()
            self.process.stdout.close()

    def ask(self, op, **args):
        number, reply = next(self._ids), Future()
        self._waiting[number] = reply
        with self._writing:
            self.process.stdin.write(encode({"id": number, "op": op, "args": args}) + b"\n")
            self.process.stdin.flush()
        return reply.result(TIMEOUT)

    def start(self, mode="enforce", timeout_ms=20_000, cooldown_ms=100, failing_callback=False):
        """The long timeout keeps a busy machine from causing a bypass."""
        times = {"timeout_ms": timeout_ms, "cooldown_ms": cooldown_ms}
        self.ask("start", mode=mode, failing_callback=failing_callback, **times)
        return self

    def open(
        self,
        url,
        body,
        thread_id="",
        *,
        headers=None,
        account="",
        method="POST",
        give_up_ms=600_000,
    ):
        stream = next(self._ids)
        headers = {"content-type": "application/json"} | (headers or {})
        request = {"method": method, "url": url, "headers": headers, "body": encode(body).decode()}
        opened = self.ask(
            "open",
            stream=stream,
            thread_id=thread_id,
            account=account,
            give_up_ms=give_up_ms,
            **request,
        )
        return Response(self, stream, opened["status"])

    def connect(self, timeout_ms=20_000, resume_bytes=2**27, hosts=None, **args):
        if hosts:
            self.ask("resolve", hosts=hosts)
        self.ask("connect", timeout_ms=timeout_ms, resume_bytes=resume_bytes, **args)
        return self

    def call(self, method, **fields):
        with tempfile.NamedTemporaryFile() as file:
            path = Path(file.name)
            path.write_bytes(getattr(pb, f"{method}Request")(**fields).SerializeToString())
            self.ask("call", method=method, file=file.name)
            return getattr(pb, f"{method}Response").FromString(path.read_bytes())

    def kinds(self):
        return [event["kind"] for event in self.events]

    def causes(self, kind):
        return [event["cause"] for event in self.events if event["kind"] == kind]

    def _listen(self):
        for line in self.process.stdout:
            match json.loads(line):
                case {"event": event}:
                    self.events.append(event)
                case {"warning": warning}:
                    self.warnings.append(warning)
                case {"id": number, "error": error}:
                    self._waiting.pop(number).set_exception(DriverError(**error))
                case {"id": number} as reply:
                    self._waiting.pop(number).set_result(reply.get("result"))
        for reply in self._waiting.values():
            reply.set_exception(RuntimeError("the driver exited"))


class Response:
    def __init__(self, driver, stream, status):
        self._driver, self._stream, self.status = driver, stream, status

    def chunk(self):
        return base64.b64decode(self._driver.ask("read", stream=self._stream)["chunk"])

    def take(self, size):
        taken = b""
        while len(taken) < size and (chunk := self.chunk()):
            taken += chunk
        return taken

    def read(self):
        try:
            return b"".join(iter(self.chunk, b""))
        finally:
            self.close()

    def close(self):
        self._driver.ask("close", stream=self._stream)
