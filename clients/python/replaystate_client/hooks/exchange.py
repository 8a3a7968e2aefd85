"""One model call, from Prepare to Capture, whatever SDK makes it."""

import json
import time
from collections.abc import Sequence

from .._io import Io
from ..errors import ConfigurationError, DeadlineError, RefusedError, ReplayStateError
from ..v1 import replaystate_pb2 as pb
from .backlog import Answer
from .breaker import CircuitOpenError
from .context import THREAD_HEADER
from .events import Event, logger
from .service import Service

_BYPASS_CAUSES: dict[type, str] = {CircuitOpenError: "circuit_open", DeadlineError: "timeout"}
# These are about credentials, money or load, and never about the request's body.
_NOT_REJECTIONS = (401, 402, 403, 407, 408, 429)


def is_rejection(status: int) -> bool:
    return 400 <= status < 500 and status not in _NOT_REJECTIONS


class Exchange:
    def __init__(self, service: Service, io: Io, thread_id: str, target: pb.Target) -> None:
        self.thread_id = thread_id
        self.target = target
        self.strict = service.strict
        self._service = service
        self._io = io
        self._receipt = b""
        self._curable = False
        self._retried = False
        self._began = time.monotonic()
        self._original_sent = False
        self._falling_back: ReplayStateError | None = None

    async def prepare(self, body: bytes) -> bytes:
        """Returns the body to send, which after a bypass or `fall_back` is the given one."""
        self._receipt, self._curable = b"", False
        prepared = body if self._falling_back else await self._prepare(body)
        self._original_sent |= prepared == body
        return prepared

    async def _prepare(self, body: bytes) -> bytes:
        if not self.thread_id:
            unnamed = f"no thread id: use replaystate_client.thread() or the header {THREAD_HEADER}"
            self.bypass(ConfigurationError(unnamed), "no_thread")
            return body
        try:
            prepared = await self._service.prepare(self._io, self.thread_id, self.target, body)
        except ReplayStateError as error:
            if isinstance(error, RefusedError) and self._service.mode != "observe":
                raise
            self.bypass(error, _BYPASS_CAUSES.get(type(error), "error"))
            return body
        self._receipt, self._curable = prepared.receipt, not prepared.observed
        self._service.reporter.emit(
            Event(
                "prepared",
                self.thread_id,
                self.target,
                outcomes=prepared.outcomes,
                repairs=prepared.repairs,
                observed=prepared.observed,
            )
        )
        return prepared.request

    def bypass(self, error: ReplayStateError, cause: str = "error") -> None:
        if self.strict:
            raise error
        self._receipt, self._curable = b"", False  # The receipt is for a body that is not sent.
        self._original_sent = True
        self._service.reporter.emit(
            Event("bypassed", self.thread_id, self.target, cause=cause, error=error)
        )

    def fall_back(self) -> bool:
        """After a rejection that stands: whether to send the original, which may fare better."""
        if self.strict or self._original_sent:
            return False
        self._falling_back = ReplayStateError("the provider rejected the prepared request")
        return True

    def note_accepted(self) -> None:
        """A fallback counts as a bypass only if it helped."""
        if error := self._falling_back:
            self._falling_back = None
            self.bypass(error)

    async def capture(self, body: bytes) -> bytes:
        """Returns the body for the application."""
        self.note_accepted()
        reply = await self._service.capture(self._io, self._answer(body, ()))
        # An answer that failed, or is still queued at the provider, comes back empty.
        return (reply.response or await self.redact(body)) if self.strict else body

    async def capture_events(self, events: Sequence[bytes]) -> Sequence[bytes]:
        """In strict mode, returns the events without state: none if the stream was cut."""
        if events:
            return (await self._service.capture(self._io, self._answer(b"", tuple(events)))).events
        self.lose("unreadable")
        return ()

    def lose(self, cause: str, error: ReplayStateError | None = None) -> None:
        self._service.lose(self._answer(b"", ()), cause, error)

    async def redact(self, body: bytes) -> bytes:
        return await self._service.calls(self._io).redact(body, timeout=self._service.timeout)

    async def redact_error(self, body: bytes) -> bytes:
        """An error may echo the request, and need not be JSON. Redact reads both in a string."""
        quoted = await self.redact(json.dumps(body.decode(errors="replace")).encode())
        text: str = json.loads(quoted)
        return text.encode(errors="replace")

    async def recover(self, status: int, body: bytes) -> bool:
        """Whether to prepare and send again, which is granted once."""
        if not self._curable:
            return False
        try:
            with self._service.breaker.guard():
                reply = await self._service.calls(self._io).recover(
                    self.thread_id,
                    self.target,
                    receipt=self._receipt,
                    http_status=status,
                    error_body=body,
                    timeout=self._service.timeout,
                )
        except ReplayStateError as error:
            logger.warning("thread %r: Recover failed (%s)", self.thread_id, error)
            return False
        self._service.reporter.emit(Event("recovered", self.thread_id, self.target, recovery=reply))
        retry = reply.verdict == pb.VERDICT_RETRY and not self._retried
        self._retried |= retry
        return retry

    def _answer(self, body: bytes, events: Sequence[bytes]) -> Answer:
        return Answer(self.thread_id, self.target, self._receipt, body, events, self._began)
