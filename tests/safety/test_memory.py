"""Far more threads pass through a replica than its cache can hold."""

import base64
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.safety.conversation import Conversation, new_answer
from tests.safety.support import MIB, PeakMemory, sized
from tests.support.conversations import EACH_WIRE
from tests.support.service import Service, wait_until

CACHE_MIB = sized(quick=8, soak=32)
ALLOWED_MIB = CACHE_MIB * 1.25 + 24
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
        assert memory.grown_mib <= ALLOWED_MIB
        for evicted in first:
            evicted.check(service)
