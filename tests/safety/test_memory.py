"""Far more threads pass through a replica than its cache can hold."""

import base64
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.safety.conversation import Conversation, new_answer
from tests.safety.support import MIB, PeakMemory, allowed_for_cache, allowed_for_loads, sized
from tests.support.conversations import DEEPSEEK, EACH_WIRE, OPENAI, answer
from tests.support.service import Service, encode, wait_until

CACHE_MIB = sized(quick=8, soak=32)
SHAPES = {"one_turn": (1, 100), "many_turns": (100, 100), "large_state": (20, 32_000)}


@pytest.mark.parametrize("shape", sized(quick=["large_state"], soak=list(SHAPES)))
def test_memory_stays_within_the_cache_budget_and_its_overhead(database_url, report, shape):
    turns, state_bytes = SHAPES[shape]

    def fill(number):
        conversation = Conversation(EACH_WIRE[number % len(EACH_WIRE)])
        for turn in range(turns):
            state = random.Random(number * turns + turn).randbytes(state_bytes * 3 // 4)
            reply = new_answer().but(blob=base64.b64encode(state).decode())
            conversation.capture(service, reply)
            conversation.add(reply)
        conversation.check(service)
        return conversation

    with Service("--cache-mib", CACHE_MIB, database_url=database_url) as service:
        first = [fill(number) for number in range(len(EACH_WIRE))]
        wait_until(lambda: service.metric("replaystate_cache_lookups_total") == len(first))
        each = service.metric("replaystate_cache_bytes") / len(first)
        count = int(sized(quick=6, soak=3) * CACHE_MIB * MIB / each)
        with PeakMemory(service) as memory, ThreadPoolExecutor(4) as pool:
            for _ in pool.map(lambda number: fill(number).thread_id, range(count)):
                pass
        report(threads=count, start_mib=memory.start_mib, grown_mib=memory.grown_mib)
        assert 0.8 < service.metric("replaystate_cache_bytes") / (CACHE_MIB * MIB) <= 1
        assert memory.grown_mib <= allowed_for_cache(CACHE_MIB)
        for evicted in first:
            evicted.check(service)


def test_small_requests_on_many_cold_threads_do_not_load_them_all_at_once(database_url, report):
    threads, thread_mib, turns = [f"cold-{number}" for number in range(10)], 24, 24
    thought = "x" * (thread_mib * MIB // turns)
    with Service("--cache-mib", 16, database_url=database_url) as service:
        for thread in threads:
            for turn in range(turns):
                response = DEEPSEEK.response(answer(turn).but(thought=thought))
                service.capture(thread, DEEPSEEK.target, response)
        hello = {"target": DEEPSEEK.target, "request": encode(DEEPSEEK.request("Hi."))}
        with PeakMemory(service) as memory:
            for call in [
                service.start_call("Prepare", thread_id=each, **hello) for each in threads
            ]:
                call.result()
        report(grown_mib=memory.grown_mib)
        assert memory.grown_mib <= allowed_for_cache(16) + allowed_for_loads(thread_mib)


def test_what_a_request_says_around_its_history_counts_towards_the_cache(database_url):
    request = OPENAI.request("Hi.") | {"store": True, "include": ["x" * MIB]}
    with Service(database_url=database_url) as service:
        service.prepare("thread", OPENAI.target, request)
        assert wait_until(lambda: service.metric("replaystate_cache_bytes")) > MIB
