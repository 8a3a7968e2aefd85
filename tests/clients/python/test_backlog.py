import sys

import pytest

from replaystate_client import Target
from replaystate_client.hooks import backlog
from replaystate_client.hooks.backlog import Answer, Backlog
from tests.clients.python.support import run
from tests.support.service import wait_until


@pytest.fixture
def lost():
    return []


@pytest.fixture
def queue(lost):
    made = Backlog(lambda: None, lambda answer, cause: lost.append((answer.thread_id, cause)))
    yield made
    made.give_up("closed")


def add(queue, name, size=1):
    queue.add(Answer(name, Target(), b"", b"", [b"x" * size], asked_at=0))


def test_the_oldest_answer_leaves_a_full_queue(queue, lost, monkeypatch):
    monkeypatch.setattr(backlog, "MAX_ANSWERS", 3)
    monkeypatch.setattr(backlog, "MAX_BYTES", 100)
    for name, size in {"a": 1, "b": 50, "c": 1, "d": 1, "e": 60, "too big": 101}.items():
        add(queue, name, size)
    assert [answer.thread_id for answer in queue.waiting()] == ["c", "d", "e"]
    assert lost == [("a", "queue_full"), ("b", "queue_full"), ("too big", "queue_full")]


def test_an_answer_expires(queue, lost, monkeypatch):
    monkeypatch.setattr(backlog, "RETRY_EVERY", 0.01)
    monkeypatch.setattr(backlog, "MAX_AGE", 0.05)
    add(queue, "a")
    assert wait_until(lambda: lost) == [("a", "expired")]


FORKING = """
import os, threading
from replaystate_client.hooks import backlog

backlog.RETRY_EVERY, retried = 0.01, threading.Event()
queue = backlog.Backlog(lambda: os.getpid() != parent and retried.set(), print)
parent, answer = os.getpid(), backlog.Answer("a", None, b"", b"", [], asked_at=0)
queue.add(answer)
if not os.fork():
    queue.add(answer)
    os._exit(not retried.wait(10))
assert os.wait()[1] == 0
"""


def test_a_worker_forked_during_an_outage_retries_too():
    run(sys.executable, "-c", FORKING)
