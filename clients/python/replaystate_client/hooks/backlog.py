"""Answers whose Capture must be tried again."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from ..v1 import replaystate_pb2 as pb

MAX_ANSWERS = 1000
MAX_BYTES = 64 * 2**20
MAX_AGE = 300.0
RETRY_EVERY = 1.0


@dataclass(eq=False, repr=False)
class Answer:
    thread_id: str
    target: pb.Target
    receipt: bytes
    response: bytes
    events: Sequence[bytes]
    asked_at: float
    received_at: float = field(default_factory=time.monotonic)

    @property
    def size(self) -> int:
        return len(self.response) + sum(map(len, self.events))


class Backlog:
    """A bounded queue. While it holds anything, a thread calls `retry` at intervals."""

    def __init__(self, retry: Callable[[], None], lose: Callable[[Answer, str], None]) -> None:
        self._retry = retry
        self._lose = lose
        self._sizes: dict[Answer, int] = {}
        self._lock = threading.Lock()
        self._worker: threading.Thread | None = None

    def add(self, answer: Answer) -> None:
        with self._lock:
            self._sizes[answer] = answer.size
            evicted = [answer] if self._sizes[answer] > MAX_BYTES else []
            if evicted:
                del self._sizes[answer]
            while len(self._sizes) > MAX_ANSWERS or sum(self._sizes.values()) > MAX_BYTES:
                evicted.append(next(iter(self._sizes)))
                del self._sizes[evicted[-1]]
            if not (self._worker and self._worker.is_alive()):  # A fork leaves it behind.
                self._worker = threading.Thread(
                    target=self._work, name="replaystate-capture", daemon=True
                )
                self._worker.start()
        for lost in evicted:
            self._lose(lost, "queue_full")

    def waiting(self) -> list[Answer]:
        with self._lock:
            return list(self._sizes)

    def remove(self, answer: Answer) -> bool:
        """False if somebody else has settled this answer."""
        with self._lock:
            return self._sizes.pop(answer, None) is not None

    def postpone(self, thread_id: str) -> None:
        """Moves a thread's answers to the back, in their order."""
        with self._lock:
            for answer in [each for each in self._sizes if each.thread_id == thread_id]:
                self._sizes[answer] = self._sizes.pop(answer)

    def give_up(self, cause: str, older_than: float = 0.0) -> None:
        for answer in self.waiting():
            if time.monotonic() - answer.received_at >= older_than and self.remove(answer):
                self._lose(answer, cause)

    def _work(self) -> None:
        while True:
            time.sleep(RETRY_EVERY)
            self.give_up("expired", older_than=MAX_AGE)
            self._retry()
            with self._lock:
                if not self._sizes:
                    self._worker = None
                    return
