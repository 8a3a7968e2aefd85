import pytest

from replaystate_client import Target
from replaystate_client.hooks import backlog
from replaystate_client.hooks.backlog import Answer, Backlog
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
