"""A tenant that sends large Prepares as fast as it can, from a process of its own."""

import multiprocessing
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc

from replaystate.v1 import replaystate_pb2 as pb
from tests.support.conversations import CLAUDE, answer, call, result
from tests.support.service import CHANNEL_OPTIONS, TIMEOUT, encode, wait_until


def large_request(size, shape):
    """`turns` is costly to prepare. `document` is cheap, so it tests the transport."""
    if shape == "document":
        return encode(CLAUDE.request("x" * size))
    step = [answer(1, call(1)), result(call(1), "Found it. " * 50)]
    count = size // len(encode(CLAUDE.items(*step)))
    return encode(CLAUDE.request("Begin.", *step * count))


@contextmanager
def flood(address, token, *, callers, size, shape):
    """The block starts once a first call is answered. The yielded counts by code are filled in
    when it ends."""
    context = multiprocessing.get_context("spawn")
    started, stopping, results = context.Event(), context.Event(), context.Queue()
    arguments = (address, token, callers, large_request(size, shape), started, stopping, results)
    process = context.Process(target=_flood, args=arguments)
    process.start()
    codes = Counter()
    try:
        wait_until(started.is_set)
        yield codes
        stopping.set()
        codes.update(results.get(timeout=2 * TIMEOUT))
    finally:
        process.kill()
        process.join()


def _flood(address, token, callers, request, started, stopping, results):
    channel = grpc.insecure_channel(address, CHANNEL_OPTIONS)
    prepare = channel.unary_unary("/replaystate.v1.ReplayStateService/Prepare")
    body = pb.PrepareRequest(target=CLAUDE.target, request=request).SerializeToString()

    def send(caller):
        codes = Counter()
        while not stopping.is_set():
            # A new thread each time, so that no prepared prefix makes the call cheap.
            thread = pb.PrepareRequest(thread_id=f"{caller}-{codes.total()}").SerializeToString()
            try:
                prepare(body + thread, TIMEOUT, [("authorization", f"Bearer {token}")])
                codes["OK"] += 1
            except grpc.RpcError as error:
                codes[error.code().name] += 1
            started.set()
        return codes

    with ThreadPoolExecutor(callers) as pool:
        results.put(sum(pool.map(send, range(callers)), Counter()))
