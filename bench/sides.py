"""The things that are compared. Each opens threads of a given length, and times steps on them."""

import asyncio
import time
from typing import NamedTuple

import msgspec

from bench.floors.echo import GROWTH
from bench.serialisers import SERIALISERS, digest
from bench.workload import Thread, Workload, require
from replaystate.rpc.edge import SERVICE_NAME
from replaystate.v1 import replaystate_pb2 as pb
from replaystate_client import AsyncClient, Client

PLAIN = Workload()
_WRONG = "the prepared request is wrong"


class Run(NamedTuple):
    steps: list[float]
    wall: float


class Rpcs:
    """A step as two calls of the generated stub, with the whole request."""

    def __init__(self, service):
        self._stub = service.stub
        self._metadata = (("authorization", f"Bearer {service.token}"),)

    def prepare(self, **fields):
        return self._stub.Prepare(pb.PrepareRequest(**fields), metadata=self._metadata)

    def capture(self, **fields):
        return self._stub.Capture(pb.CaptureRequest(**fields), metadata=self._metadata)

    async def step(self, thread_id, target, body, reply):
        prepared = self.prepare(thread_id=thread_id, target=target, request=body)
        self.capture(thread_id=thread_id, target=target, receipt=prepared.receipt, **reply)
        return prepared.request

    def fill(self, workload, turns):
        """Return a new thread. Only its tail is ever sent, or long ones would take minutes."""
        thread = Thread(turns, turns)
        call = {"thread_id": thread.id, "target": workload.provider.target}
        closing = b"]}"
        body = bytearray(msgspec.json.encode(workload.body([])).removesuffix(closing))
        point = pb.ResumePoint()
        for number in range(turns):
            tail = bytes(body[point.request_offset :]) + closing
            prepared = self.prepare(**call, request=tail, resume=point.token)
            require(not prepared.resume_missed, "the replica lost a thread while it was filled")
            self.capture(**call, receipt=prepared.receipt, **workload.reply(number))
            point = prepared.resume_points[-1] if prepared.resume_points else pb.ResumePoint()
            body += b"," + msgspec.json.encode(workload.turn(number, False))[1:-1]
        return thread


class SyncCalls:
    """A step through `replaystate_client.Client`."""

    def __init__(self, service):
        self._client = Client(service.address, token=service.token, timeout=60)

    async def step(self, thread_id, target, body, reply):
        prepared = self._client.prepare(thread_id, target, body)
        self._client.capture(thread_id, target, receipt=prepared.receipt, **reply)
        return prepared.request


class AsyncCalls:
    """A step through `replaystate_client.AsyncClient`."""

    def __init__(self, service):
        self._client = AsyncClient(service.address, token=service.token, timeout=60)

    async def step(self, thread_id, target, body, reply):
        prepared = await self._client.prepare(thread_id, target, body)
        await self._client.capture(thread_id, target, receipt=prepared.receipt, **reply)
        return prepared.request


class Ours:
    """A step is serialising the history, Prepare and Capture.

    `by_digest` checks it as a peer's is, with as little between steps. That needs the expected
    bytes exactly, and on most wires restored fields stand in another order.
    """

    def __init__(self, service, calls, workload=PLAIN, serialiser=None, *, by_digest=False):
        self._rpcs = Rpcs(service)
        self._calls = calls(service)
        self._workload = workload
        self._serialise = SERIALISERS[serialiser or ("json" if calls is Rpcs else "client")]
        self._by_digest = by_digest

    def open(self, turns):
        return self._rpcs.fill(self._workload, turns)

    async def run(self, threads, steps):
        """Take `steps` on all the threads at once."""
        workload, seconds, digests = self._workload, [], []

        async def advance(thread, inputs):
            for request, reply in inputs:
                started = time.perf_counter()
                body = await self._calls.step(thread.id, target, self._serialise(request), reply)
                seconds.append(time.perf_counter() - started)
                if self._by_digest:
                    digests.append((thread.at(thread.turns), digest(body)))
                else:
                    require(msgspec.json.decode(body) == workload.expected(thread), _WRONG)
                thread.turns += 1

        target, inputs = workload.target(), [workload.inputs(each, steps) for each in threads]
        started = time.perf_counter()
        await asyncio.gather(*map(advance, threads, inputs))
        wall = time.perf_counter() - started
        for thread, sent in digests:
            require(sent == digest(msgspec.json.encode(workload.expected(thread))), _WRONG)
        return Run(seconds, wall)


class Echoes:
    """Serialising the history, and two calls to the floor `Echo`. The first sends the whole
    request, or with `resumes` about one turn of it."""

    def __init__(self, server, serialiser, *, resumes):
        self._read = server.channel.unary_unary(f"/{SERVICE_NAME}/Prepare")
        self._write = server.channel.unary_unary(f"/{SERVICE_NAME}/Capture")
        self._serialise = SERIALISERS[serialiser]
        self._sent = slice(-2_000 if resumes else 0, None)

    def open(self, turns):
        return Thread(turns, turns)

    async def run(self, threads, steps):
        (thread,), seconds = threads, []
        for request, reply in PLAIN.inputs(thread, steps):
            response = reply["response"]
            started = time.perf_counter()
            sent = self._serialise(request)[self._sent]
            longer, echo = self._read(sent), self._write(response)
            seconds.append(time.perf_counter() - started)
            require(len(longer) == int(len(sent) * GROWTH) and echo == response, "wrong echo")
            thread.turns += 1
        return Run(seconds, sum(seconds))


class Peer:
    """A step is loading the history, serialising it, and storing the new turn."""

    def __init__(self, worker, store, serialiser="json"):
        self._worker = worker
        self._store = store
        self._serialiser = serialiser

    def open(self, turns):
        thread = Thread(turns, turns)
        items = PLAIN.expected(thread)["input"]
        self._worker.ask(do="open", store=self._store, thread_id=thread.id, items=items)
        return thread

    async def run(self, threads, steps):
        plans = {thread.id: range(thread.turns, thread.turns + steps) for thread in threads}
        result = self._worker.ask(
            do="run",
            serialiser=self._serialiser,
            settings=PLAIN.provider.settings(),
            turns={key: [PLAIN.turn(each, True) for each in plan] for key, plan in plans.items()},
        )
        for thread in threads:
            expected = (PLAIN.expected(thread.at(turns)) for turns in plans[thread.id])
            digests = [digest(msgspec.json.encode(each)) for each in expected]
            require(result["digests"][thread.id] == digests, f"wrong request from {self._store}")
            thread.turns += steps
        return Run(result["steps"], result["wall"])
