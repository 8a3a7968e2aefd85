"""Agents that call replicas at random from threads of their own, and check every reply."""

import random
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import grpc

from tests.safety.conversation import Conversation, new_answer
from tests.support.conversations import EACH_WIRE
from tests.support.service import TIMEOUT, wait_until

_LONGEST_THREAD = 25


class Load:
    """Runs for the length of a `with` block. A call that fails with a code in `retried` is sent
    again to either replica; any other failure or wrong reply fails the test."""

    def __init__(self, replicas, tokens, *, agents=6, retried=()):
        self.replicas = replicas
        self.retried = retried
        self.stopping = threading.Event()
        self._agents = [_Agent(self, seed, tokens[seed % len(tokens)]) for seed in range(agents)]
        self._pool = ThreadPoolExecutor(agents)

    def __enter__(self):
        self._running = [self._pool.submit(agent.run) for agent in self._agents]
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self._pool.shutdown()
        self._raise_failures()

    @property
    def counts(self):
        return sum((agent.counts for agent in self._agents), Counter())

    def advance(self, steps=2):
        """Wait until every agent has had this many more Captures acknowledged."""
        goals = [(agent, agent.counts["captures"] + steps) for agent in self._agents]

        def is_done():
            self._raise_failures()
            return all(agent.counts["captures"] >= goal for agent, goal in goals)

        wait_until(is_done)

    def check_all(self, replica):
        """Assert that each acknowledged Capture is there exactly once, and each delete held."""
        for agent in self._agents:
            for kept in agent.kept:
                kept.check(replica)
                assert kept.stored_turns(replica) == len(kept.answers)
            for deleted in agent.deleted:
                deleted.check_forgotten(replica)

    def _raise_failures(self):
        for running in self._running:
            if running.done():
                running.result()


class _Agent:
    def __init__(self, load, seed, token):
        self.counts = Counter(captures=0, deletes=0, retries=0)
        self.kept, self.deleted = [], []
        self._load = load
        self._random = random.Random(seed)
        self._token = token

    def run(self):
        thread_id = None
        while not self._load.stopping.is_set():
            provider, resumes = self._random.choice(EACH_WIRE), self._random.random() < 0.5
            conversation = Conversation(provider, self._token, thread_id, resumes=resumes)
            for _ in range(self._random.randint(1, _LONGEST_THREAD)):
                self._step(conversation)
            if self._random.random() < 0.3:
                self._call(conversation.delete)
                self._call(conversation.check_forgotten)
                self.counts["deletes"] += 1
                self.deleted.append(conversation)
                thread_id = conversation.thread_id
            else:
                self.kept.append(conversation)
                thread_id = None

    def _step(self, conversation):
        receipt = self._call(conversation.check).receipt
        reply, streamed = new_answer(), self._random.random() < 0.5
        self._call(lambda to: conversation.capture(to, reply, receipt, streamed=streamed))
        conversation.add(reply)
        self.counts["captures"] += 1

    def _call(self, action):
        give_up_at = time.monotonic() + TIMEOUT
        while True:
            try:
                return action(self._random.choice(self._load.replicas))
            except grpc.RpcError as error:
                if error.code() not in self._load.retried or time.monotonic() > give_up_at:
                    raise
            self.counts["retries"] += 1
            time.sleep(0.02)
