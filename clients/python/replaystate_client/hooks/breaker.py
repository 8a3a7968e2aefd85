"""Keeps a service that is down from delaying every model call."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

import grpc

from ..errors import ReplayStateError, UnavailableError

FAILURES_TO_OPEN = 3


class CircuitOpenError(UnavailableError):
    pass


def is_outage(error: ReplayStateError) -> bool:
    """Whether the fault is the service's, and so may pass."""
    return isinstance(error, UnavailableError) or error.code == grpc.StatusCode.INTERNAL


class Breaker:
    def __init__(self, cooldown: float) -> None:
        self._cooldown = cooldown
        self._failures = 0
        self._next_trial = 0.0
        self._lock = threading.Lock()

    @contextmanager
    def guard(self) -> Iterator[None]:
        """Refuses the calls in its block while the circuit is open, and notes how they end."""
        with self._lock:
            if self._failures >= FAILURES_TO_OPEN:
                if time.monotonic() < self._next_trial:
                    raise CircuitOpenError("the service has been failing")
                self._next_trial = time.monotonic() + self._cooldown
        try:
            yield
        except ReplayStateError as error:
            self.note(failed=is_outage(error))
            raise
        self.note(failed=False)

    def note(self, *, failed: bool) -> None:
        with self._lock:
            self._failures = self._failures + 1 if failed else 0
            self._next_trial = time.monotonic() + self._cooldown
