"""Tells the application, its log and the service's metrics what a hook did."""

import functools
import logging
import math
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Literal

from ..errors import ReplayStateError
from ..v1 import replaystate_pb2 as pb

logger = logging.getLogger("replaystate")

_LOSSES = {
    "closed": "the service was still unreachable when the hook closed",
    "expired": "the service stayed unreachable",
    "queue_full": "too many answers were waiting for the service",
}
_FALLBACKS = (pb.ACTION_DEMOTED, pb.ACTION_DROPPED, pb.ACTION_STRIPPED)
_WARN_OF_BYPASS_EVERY = 60.0


@functools.cache
def warn_uncovered(call: str, instead: str) -> None:
    """Once in a process, for a model call that a hook sees and cannot handle."""
    logger.warning("%s is not covered, so its reasoning is not kept: use %s", call, instead)


@dataclass(frozen=True, slots=True)
class Event:
    """Something that a hook did. Fields that do not belong to its kind are empty.

    Attributes:
        outcomes: `prepared`: what became of each turn's state.
        repairs: `prepared`: what was changed to make the history acceptable.
        observed: `prepared`: the original request was sent.
        cause: `bypassed`: `no_thread`, `error`, `timeout` or `circuit_open`.
            `capture_lost`: `refused`, `queue_full`, `expired`, `closed` or `unreadable`.
        error: `bypassed` and `capture_lost`: the failure behind it, if any.
        reasoning: `captured`: the answer's readable reasoning.
        ignored: `captured`: replayed reasoning that the provider ignored, counted by its reason.
        recovery: `recovered`: the verdict, the class of the rejection, and advice.
    """

    kind: Literal["prepared", "bypassed", "captured", "capture_lost", "recovered"]
    thread_id: str
    target: pb.Target
    outcomes: Sequence[pb.TurnOutcome] = ()
    repairs: Sequence[pb.Repair] = ()
    observed: bool = False
    cause: str = ""
    error: ReplayStateError | None = None
    reasoning: str = field(default="", repr=False)
    ignored: Mapping[str, int] = field(default_factory=dict)
    recovery: pb.RecoverResponse | None = None


class Reporter:
    def __init__(self, callback: Callable[[Event], object] | None) -> None:
        self._callback = callback
        self._unreported: Counter[str] = Counter()
        self._lock = threading.Lock()
        self._warned_at: dict[str, float] = {}

    def emit(self, event: Event) -> None:
        if event.kind == "bypassed":
            self._count({f"bypassed_{event.cause}": 1})
        elif event.kind == "capture_lost":
            self._count({"lost_captures": 1})
        for level, message in self._lines(event):
            logger.log(level, "thread %r: %s", event.thread_id, message)
        if self._callback:
            try:
                self._callback(event)
            except Exception:
                logger.exception("the on_event callback failed")

    @contextmanager
    def report(self) -> Iterator[pb.ClientReport | None]:
        """Lends the counts to one call, and takes them back if it fails."""
        with self._lock:
            counts, self._unreported = self._unreported, Counter()
        try:
            yield pb.ClientReport(**counts) if counts else None
        except BaseException:
            self._count(counts)
            raise

    def _count(self, counts: Mapping[str, int]) -> None:
        with self._lock:
            self._unreported.update(counts)

    def _lines(self, event: Event) -> Iterator[tuple[int, str]]:
        why = f"{event.cause}: {event.error}" if event.error else event.cause
        if event.kind == "bypassed":
            yield self._bypass_level(event.cause), f"a request was sent unprepared ({why})"
        if event.kind == "capture_lost":
            yield logging.WARNING, f"an answer was not captured ({_LOSSES.get(why, why)})"
        for outcome in event.outcomes:
            if outcome.is_new and outcome.action in _FALLBACKS:
                action = pb.Action.Name(outcome.action).removeprefix("ACTION_").lower()
                reason = pb.Reason.Name(outcome.reason).removeprefix("REASON_").lower()
                verb = "would be" if event.observed else "was"
                message = f"the reasoning at item {outcome.item_index} {verb} {action} ({reason})"
                yield logging.WARNING, message
        if event.ignored:
            yield logging.WARNING, f"the provider ignored replayed reasoning: {event.ignored}"
        if (recovery := event.recovery) and recovery.verdict != pb.VERDICT_UNRELATED:
            message = f"the provider rejected a request ({recovery.rejection}): {recovery.advice}"
            yield logging.WARNING, message

    def _bypass_level(self, cause: str) -> int:
        now = time.monotonic()
        if now - self._warned_at.get(cause, -math.inf) < _WARN_OF_BYPASS_EVERY:
            return logging.DEBUG
        self._warned_at[cause] = now
        return logging.WARNING
