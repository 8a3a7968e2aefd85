"""The service as a hook uses it: in a mode, behind a breaker, with a queue for Captures."""

import asyncio
import atexit
import math
import time
import weakref
from collections.abc import Callable, Sequence
from typing import Literal

from .._calls import Calls, Prepared
from .._connection import Connection
from .._io import BLOCKING, Io, finish
from ..errors import (
    AuthenticationError,
    ConfigurationError,
    DeadlineError,
    ReplayStateError,
    UnavailableError,
)
from ..v1 import replaystate_pb2 as pb
from .backlog import Answer, Backlog
from .breaker import Breaker, is_outage
from .events import Event, Reporter, logger

Mode = Literal["enforce", "observe", "strict"]

_PATIENCE = 0.25

_services: weakref.WeakSet["Service"] = weakref.WeakSet()


@atexit.register
def _drain_all() -> None:
    for service in list(_services):
        service.drain()


class Service:
    def __init__(
        self,
        connection: Connection,
        mode: Mode,
        never_demote: bool,
        timeout: float,
        cooldown: float,
        on_event: Callable[[Event], object] | None,
    ) -> None:
        self.mode = mode
        self.strict = mode == "strict"
        self.timeout = timeout
        self.reporter = Reporter(on_event)
        self._connection = connection
        self._observing = mode == "observe"
        self._never_demote = never_demote
        self.breaker = Breaker(0.0 if self.strict else cooldown)
        # No request waits for the queue, so a large answer may take longer there.
        unhurried = max(timeout, connection._timeout)
        self._backlog = Backlog(lambda: self._retry_all(unhurried), self.lose)
        _services.add(self)

    def calls(self, io: Io) -> Calls:
        return Calls(self._connection, io, math.inf if self.strict else _PATIENCE)

    def check(self) -> None:
        """Raises for what would make every later call fail."""
        try:
            token = finish(self.calls(BLOCKING).check_token(timeout=self.timeout))
        except ReplayStateError as error:
            if self.strict or not is_outage(error):
                raise
            logger.warning("requests will be sent unprepared until the service answers (%s)", error)
            return
        if "replay" not in token.permissions:
            raise AuthenticationError(
                "a hook's token needs the permission `replay`", reason="MISSING_PERMISSION"
            )
        self._note_mode(observed=token.observe)

    async def prepare(self, io: Io, thread_id: str, target: pb.Target, body: bytes) -> Prepared:
        deadline = time.monotonic() + self.timeout
        with self.breaker.guard():
            for answer in self._backlog.waiting():
                if answer.thread_id == thread_id:
                    await self._retry(io, answer, deadline - time.monotonic())
            with self.reporter.report() as report:
                prepared = await self.calls(io).prepare(
                    thread_id,
                    target,
                    body,
                    keep_unknown_state=not self.strict,
                    observe=self.mode == "observe",
                    never_demote=self._never_demote,
                    client_report=report,
                    timeout=deadline - time.monotonic(),
                )
        self._note_mode(observed=prepared.observed)
        return prepared

    async def capture(self, io: Io, answer: Answer) -> pb.CaptureResponse:
        """Raises only in strict mode. Otherwise the reply is empty if the Capture has to wait."""
        try:
            with self.breaker.guard():
                reply = await self._send(io, answer, self.timeout)
        except asyncio.CancelledError:
            if not self.strict:  # The application may already have the answer's text.
                self._backlog.add(answer)
            raise
        except ReplayStateError as error:
            if self.strict:
                raise
            if is_outage(error):
                self._backlog.add(answer)
            else:
                self.lose(answer, "refused", error)
            return pb.CaptureResponse()
        self._captured(answer, reply)
        return reply

    async def route(
        self,
        io: Io,
        thread_id: str,
        wire: pb.Wire.ValueType,
        body: bytes,
        candidates: Sequence[pb.Target],
    ) -> pb.RouteResponse | None:
        """None where the hook must not steer, or the service cannot say."""
        if self._observing:
            return None
        try:
            with self.breaker.guard():
                return await self.calls(io).route(
                    thread_id, body, candidates, wire=wire, timeout=self.timeout
                )
        except ReplayStateError as error:
            logger.debug("thread %r: Route failed (%s)", thread_id, error)
            return None

    def lose(self, answer: Answer, cause: str, error: ReplayStateError | None = None) -> None:
        if error and error.reason == "THREAD_DELETED":
            return  # The application asked for this.
        self.reporter.emit(
            Event("capture_lost", answer.thread_id, answer.target, cause=cause, error=error)
        )

    def drain(self) -> None:
        """Gives the queue its last chance."""
        self._retry_all(self.timeout)
        self._backlog.give_up("closed")

    def _retry_all(self, seconds: float) -> None:
        for answer in self._backlog.waiting():
            try:
                finish(self._retry(BLOCKING, answer, seconds))
            except UnavailableError as error:
                if isinstance(error, DeadlineError):  # The fault may be this answer's alone.
                    self._backlog.postpone(answer.thread_id)
                return

    async def _retry(self, io: Io, answer: Answer, seconds: float) -> None:
        """Raises if the service is unreachable, so that the next answer is not even tried."""
        try:
            reply = await self._send(io, answer, seconds)
        except UnavailableError:
            raise
        except ReplayStateError as error:
            if not is_outage(error) and self._backlog.remove(answer):
                self.lose(answer, "refused", error)
            return
        self.breaker.note(failed=False)
        if self._backlog.remove(answer):
            self._captured(answer, reply)

    async def _send(self, io: Io, answer: Answer, seconds: float) -> pb.CaptureResponse:
        age_ms = max(int(1000 * (time.monotonic() - answer.asked_at)), 1)
        with self.reporter.report() as report:
            return await self.calls(io).capture(
                answer.thread_id,
                answer.target,
                answer.response,
                events=answer.events,
                receipt=answer.receipt,
                age_ms=0 if answer.receipt else age_ms,
                return_events=self.strict and bool(answer.events),
                client_report=report,
                timeout=seconds,
            )

    def _captured(self, answer: Answer, reply: pb.CaptureResponse) -> None:
        self.reporter.emit(
            Event(
                "captured",
                answer.thread_id,
                answer.target,
                reasoning=reply.reasoning,
                ignored=dict(reply.ignored),
            )
        )

    def _note_mode(self, *, observed: bool) -> None:
        self._observing = observed or self.mode == "observe"
        if self.strict and observed:
            raise ConfigurationError(
                "strict mode takes state out of answers, and a tenant in observe mode would never"
                " get it back"
            )
