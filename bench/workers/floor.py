"""Servers that do less than the service may, to show what stands between it and the goals.

The arguments are a database URL and a key of `HALVES`. `Echo` is served beside either.
"""

import asyncio
import json
import sys

import asyncpg
import grpc
import uvloop

from bench.workers import no_rules
from replaystate import replay
from replaystate.rpc import replies, tuning
from replaystate.rpc.edge import SERVICE_NAME
from replaystate.rpc.requests import read_target
from replaystate.rpc.server import TRANSPORT_OPTIONS
from replaystate.v1 import replaystate_pb2 as pb

GROWTH = 2.3
_STORED_BYTES = 2_800  # About the size of a turn's record.
_SCHEMA = """CREATE TABLE turns (thread text, id serial, blob bytea, PRIMARY KEY (thread, id));
    ALTER TABLE turns ALTER blob SET STORAGE PLAIN"""
_CHECK = "SELECT id FROM turns WHERE thread = $1 AND id = 0"
_LOAD = "SELECT blob FROM turns WHERE thread = $1 ORDER BY id"
_STORE = "INSERT INTO turns (thread, blob) VALUES ($1, $2)"


class Echo:
    """Reads no JSON. It lengthens one message as restored state would, and stores the other."""

    def __init__(self, database):
        self._database = database
        self.methods = {"read": self._read, "write": self._write}

    async def _read(self, message, _):
        await self._database.fetch(_CHECK, "")
        return message.ljust(int(len(message) * GROWTH))

    async def _write(self, message, _):
        await self._database.execute(_STORE, "", message[:_STORED_BYTES])
        return message


class Rules:
    """Prepare and Capture, as the replay rules with none of the service's guarantees."""

    def __init__(self, database):
        self._database = database
        self._book = replay.ProfileBook()
        self.threads = {}
        self.methods = {"Prepare": self._prepare, "Capture": self._capture}

    async def _prepare(self, message, _):
        request = pb.PrepareRequest.FromString(message)
        thread = self.threads.get(request.thread_id)
        rows = await self._database.fetch(_CHECK if thread else _LOAD, request.thread_id)
        if not thread:
            thread = self.threads[request.thread_id] = replay.Thread()
            for (record,) in rows:
                thread.add(record, 0)
        asked = read_target(request.target), request.request, replay.Options(), 0, request.resume
        if prepared := replay.prepare(thread, self._book, *asked):
            return replies.prepare_reply(prepared, prepared.receipt, observed=False)
        return replies.RESUME_MISSED

    async def _capture(self, message, _):
        request = pb.CaptureRequest.FromString(message)
        target, receipt = read_target(request.target), replay.decode_receipt(request.receipt)
        captured = replay.capture(self._book, target, receipt, request.response, request.events)
        (record,) = captured.records
        await self._database.execute(_STORE, request.thread_id, record.payload)
        self.threads[request.thread_id].add(record.payload, 0)
        return replies.capture_reply(captured)


HALVES = {"rules": Rules, "no-rules": no_rules.NoRules}


async def _keep_session(_):
    """The pool's own reset would cost a round trip."""


async def main(url, half):
    """Each line of input empties the cache, and is answered with the address."""
    tuning.tune_allocator()
    database = await asyncpg.create_pool(url, reset=_keep_session)
    await database.execute(f"{_SCHEMA}; {no_rules.SCHEMA}")
    service = HALVES[half](database)
    server = grpc.aio.server(options=list(TRANSPORT_OPTIONS.items()))
    for name, methods in (("floor", Echo(database).methods), (SERVICE_NAME, service.methods)):
        handlers = {key: grpc.unary_unary_rpc_method_handler(each) for key, each in methods.items()}
        server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, handlers)])
    port = server.add_insecure_port("127.0.0.1:0")
    tuning.tune_interpreter()
    await server.start()
    while await asyncio.to_thread(sys.stdin.readline):
        service.threads.clear()
        print(json.dumps(f"127.0.0.1:{port}"), flush=True)
    await server.stop(None)
    await database.close()


if __name__ == "__main__":
    uvloop.run(main(*sys.argv[1:]))
