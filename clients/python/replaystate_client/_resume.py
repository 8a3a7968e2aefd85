"""Remembers each recent thread's last Prepare, so that the next sends only what is new."""

import threading
from collections import OrderedDict
from dataclasses import dataclass
from typing import NamedTuple

_ENTRY_OVERHEAD = 1024


class Point(NamedTuple):
    """A `ResumePoint`, copied so that it does not keep its whole reply in memory."""

    token: bytes
    request_offset: int
    prepared_offset: int


class Key(NamedTuple):
    thread_id: str
    settings: bytes


@dataclass(frozen=True, slots=True)
class Step:
    request: bytes
    prepared: bytes
    points: list[Point]

    @property
    def size(self) -> int:
        return len(self.request) + len(self.prepared) + _ENTRY_OVERHEAD

    def shared_with(self, request: bytes) -> Point | None:
        """The last point up to which `request` equals this step's. Copies nothing."""
        last, start, shared = memoryview(self.request), 0, None
        for point in self.points:
            if not request.startswith(last[start : point.request_offset], start):
                break
            start, shared = point.request_offset, point
        return shared


class Memory:
    """The most recent steps that fit in a number of bytes."""

    def __init__(self, budget: int) -> None:
        self._budget = budget
        self._used = 0
        self._steps: OrderedDict[Key, Step] = OrderedDict()
        self._lock = threading.Lock()

    def get(self, key: Key) -> Step | None:
        return self._steps.get(key)

    def put(self, key: Key, step: Step) -> None:
        with self._lock:
            self._drop(key)
            if step.points and step.size <= self._budget:
                self._steps[key] = step
                self._used += step.size
            while self._used > self._budget:
                self._drop(next(iter(self._steps)))

    def forget(self, thread_id: str) -> None:
        with self._lock:
            for key in [key for key in self._steps if key.thread_id == thread_id]:
                self._drop(key)

    def _drop(self, key: Key) -> None:
        if step := self._steps.pop(key, None):
            self._used -= step.size
