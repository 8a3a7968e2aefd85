"""What every call passes through: authentication, limits, decoding, errors, metrics and a span.

The methods are unary, but are registered as client streams. That is the same on the wire, and
lets a call be refused on its headers alone, before its message is read into memory.
"""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import grpc
import structlog
from google.protobuf.message import DecodeError, Message
from grpc import StatusCode

from replaystate.replay import Thread
from replaystate.rpc import metrics
from replaystate.rpc.errors import Refusal, invalid_field, to_refusal
from replaystate.rpc.limits import InFlight, require_within
from replaystate.rpc.settings import Settings
from replaystate.v1 import replaystate_pb2 as pb
from replaystate_storage import Grant, Permission, Store

if TYPE_CHECKING:
    from opentelemetry.trace import Span

    from replaystate.rpc.tracing import Tracing

SERVICE_NAME = pb.DESCRIPTOR.services_by_name["ReplayStateService"].full_name
DEFAULT_DEADLINE_SECONDS = 60
# A client's cancellation at its deadline may arrive just before the server's own clock says so.
_DEADLINE_SLACK_SECONDS = 0.05
# If gRPC itself ends the last call of a retiring connection, its caller may see UNAVAILABLE.
_DEADLINE_SHARE = 0.995
_CANCELLATION_SECONDS = 0.1
_LULL_SECONDS, _LULL_TRIES = 0.04, 6
# gRPC hands over one call at a time from each of its queues, and a registered method has its own.
# Every further queue slows all calls a little.
_OWN_QUEUE = ("Prepare", "Capture")

Context: TypeAlias = "grpc.aio.ServicerContext[bytes, bytes]"

log = structlog.get_logger(__name__)


@dataclass(slots=True)
class Call:
    """What a handler knows of its call. The edge fills it in as the call is admitted."""

    arrived_at: float
    span: "Span | None"
    grant: Grant = None  # type: ignore[assignment]
    label: str = metrics.NO_TENANT
    size: int = 0


class Method(NamedTuple):
    name: str
    label: str
    permission: Permission | None
    request_type: type[Message]
    handle: Callable[[Call, Any], Awaitable[bytes]]


class Edge:
    def __init__(self, store: Store[Thread], settings: Settings, tracing: "Tracing | None") -> None:
        self._store = store
        self._settings = settings
        self._tracing = tracing
        self._in_flight: dict[str, InFlight] = {}
        self._resumed: asyncio.Event | None = None
        self._last_arrival = 0.0
        self._logs_calls = log.is_enabled_for(logging.DEBUG)

    def add_to(self, server: grpc.aio.Server, methods: list[Method]) -> None:
        queued_apart = {m.name: self._handler(m) for m in methods if m.name in _OWN_QUEUE}
        others = {m.name: self._handler(m) for m in methods if m.name not in _OWN_QUEUE}
        server.add_registered_method_handlers(SERVICE_NAME, queued_apart)
        server.add_generic_rpc_handlers(
            [grpc.method_handlers_generic_handler(SERVICE_NAME, others)]
        )

    @asynccontextmanager
    async def lull(self) -> AsyncIterator[None]:
        """Hold new calls until the block ends, and start it once they have stopped coming."""
        self._resumed = asyncio.Event()
        try:
            for _ in range(_LULL_TRIES):
                seen = self._last_arrival
                await asyncio.sleep(_LULL_SECONDS)
                if self._last_arrival == seen and not any(
                    each.calls for each in self._in_flight.values()
                ):
                    break
            yield
        finally:
            self._resumed.set()

    def _handler(self, method: Method) -> "grpc.RpcMethodHandler[bytes, bytes]":
        full_name = f"{SERVICE_NAME}/{method.name}"

        async def serve(_messages: object, context: Context) -> bytes:
            started = self._last_arrival = time.monotonic()
            metadata: dict[str, str | bytes] = dict(context.invocation_metadata() or ())
            given = context.time_remaining()
            allowed = DEFAULT_DEADLINE_SECONDS if given is None else given
            call = Call(
                started, self._tracing.start(full_name, metadata) if self._tracing else None
            )
            code, reason = StatusCode.OK, "NONE"
            try:
                async with asyncio.timeout(allowed * _DEADLINE_SHARE):
                    return await self._admit(method, call, metadata, context)
            except asyncio.CancelledError:
                is_late = time.monotonic() - started > allowed - _DEADLINE_SLACK_SECONDS
                code = StatusCode.DEADLINE_EXCEEDED if is_late else StatusCode.CANCELLED
                raise
            except TimeoutError:
                code = StatusCode.DEADLINE_EXCEEDED
                context.set_code(code)
                context.set_details(f"the call's {allowed:.3g} s have passed")
                return b""
            except Exception as error:
                code, reason = _refuse(context, to_refusal(error, method.label, call.label))
                return b""
            finally:
                self._record(method, call, code, reason, time.monotonic() - started)

        return grpc.stream_unary_rpc_method_handler(serve)

    async def _admit(
        self, method: Method, call: Call, metadata: Mapping[str, str | bytes], context: Context
    ) -> bytes:
        if self._resumed:
            await self._resumed.wait()
        call.grant = await self._store.authenticate(_bearer_token(metadata))
        tenant = call.grant.tenant
        in_flight = self._in_flight.get(tenant.name)
        if in_flight is None:
            defaults = self._settings.tenant_max_calls, self._settings.tenant_max_bytes
            in_flight = self._in_flight[tenant.name] = InFlight(tenant, *defaults)
        call.label = in_flight.label
        if method.permission and method.permission not in call.grant.permissions:
            message = f"{method.name} needs a token with the `{method.permission}` permission"
            raise Refusal("MISSING_PERMISSION", message)

        def admit_message(size: int) -> None:
            require_within("message_bytes", "message", size)
            in_flight.add_bytes(tenant, size)
            call.size = size

        in_flight.add_call(tenant)
        try:
            data = await in_flight.uploads.receive(context.read, admit_message)
            if not isinstance(data, bytes):
                # A cancelled read looks the same, and the cancellation itself comes just after.
                await asyncio.sleep(_CANCELLATION_SECONDS)
                raise invalid_field("message", "the call ended without one")
            request = _decode(method.request_type, data)
            del data
            reply = await method.handle(call, request)
            if in_flight.calls > 1:
                # Let any others that the same batch woke finish first. Sending wakes gRPC's
                # threads, which would take the core and its caches from the work in between.
                await asyncio.sleep(0)
            return reply
        finally:
            in_flight.remove_call(call.size)

    def _record(
        self, method: Method, call: Call, code: StatusCode, reason: str, seconds: float
    ) -> None:
        metrics.series(metrics.CALL_DURATION, call.label, method.label).observe(seconds)
        if code is not StatusCode.OK:
            metrics.ERRORS.labels(call.label, method.label, code.name.lower(), reason.lower()).inc()
        if self._tracing and call.span:
            tenant = call.grant.tenant.name if call.grant else metrics.NO_TENANT
            self._tracing.end(call.span, tenant, code.name, reason)
        if self._logs_calls:
            outcome = {"code": code.name, "reason": reason, "ms": round(seconds * 1000, 2)}
            log.debug("call", method=method.label, tenant=call.label, bytes=call.size, **outcome)


def _bearer_token(metadata: Mapping[str, str | bytes]) -> str:
    scheme, _, token = str(metadata.get("authorization", "")).strip().partition(" ")
    if scheme.lower() != "bearer":
        raise Refusal("INVALID_TOKEN", "send the metadata `authorization: Bearer <tenant token>`")
    return token


def _decode(request_type: type[Message], data: bytes) -> Message:
    try:
        return request_type.FromString(data)
    except DecodeError:
        name = request_type.DESCRIPTOR.name
        raise invalid_field("message", f"is not a {name} in protobuf's binary format") from None


def _refuse(context: Context, refusal: Refusal) -> tuple[StatusCode, str]:
    """Not `abort`, whose exception would tie the request into a reference cycle."""
    status = refusal.status()
    context.set_code(status.code)
    context.set_details(status.details)
    context.set_trailing_metadata(status.trailing_metadata)
    return refusal.code, refusal.reason
