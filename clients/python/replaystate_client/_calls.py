"""Every RPC, written once for the sync and the async client."""

import math
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from google.protobuf.message import Message

from ._bodies import Body, as_bytes
from ._connection import Connection
from ._io import Io
from ._resume import Key, Point, Step
from .v1 import replaystate_pb2 as pb

# ruff: noqa: ASYNC109 (gRPC sends the deadline to the service, which a cancel scope cannot do)


@dataclass(frozen=True, slots=True)
class Prepared:
    """The result of `prepare`.

    Attributes:
        request: The whole body to send.
        receipt: Pass it to `capture` or `recover`.
        outcomes: One for each turn that has state.
        repairs: What was changed to make the history acceptable.
        observed: The request is unchanged, because the call or the tenant is in observe mode.
    """

    request: bytes = field(repr=False)
    receipt: bytes = field(repr=False)
    outcomes: Sequence[pb.TurnOutcome]
    repairs: Sequence[pb.Repair]
    observed: bool


class Calls:
    """Each method raises a `ReplayStateError`. Its `timeout` overrides the client's."""

    def __init__(self, connection: Connection, io: Io, patience: float = math.inf) -> None:
        self._connection = connection
        self._io = io
        self._patience = patience

    async def prepare(
        self,
        thread_id: str,
        target: pb.Target,
        request: Body,
        *,
        keep_unknown_state: bool = False,
        observe: bool = False,
        never_demote: bool = False,
        dry_run: bool = False,
        client_report: pb.ClientReport | None = None,
        timeout: float | None = None,
    ) -> Prepared:
        """Call before each model call, with the provider request's body, as bytes or as a dict.

        Only the part that differs from the thread's last request travels, if the replica can
        resume. The result is the same either way. A `dry_run` only shows what would be sent.
        """
        deadline, memory = self._deadline(timeout), self._connection._memory
        request = as_bytes(request)
        message = pb.PrepareRequest(
            thread_id=thread_id,
            target=target,
            keep_unknown_state=keep_unknown_state,
            observe=observe,
            never_demote=never_demote,
            dry_run=dry_run,
        )
        key = Key(thread_id, message.SerializeToString())
        last = memory.get(key)
        if client_report is not None:
            message.client_report.CopyFrom(client_report)

        reply, body = None, b""
        if last and (point := last.shared_with(request)):
            message.resume, message.request = point.token, request[point.request_offset :]
            reply = pb.PrepareResponse.FromString(await self._call("Prepare", message, deadline))
            body = b"".join((memoryview(last.prepared)[: point.prepared_offset], reply.request))
            message.ClearField("client_report")  # A miss has counted it too.
        if reply is None or reply.resume_missed:
            message.resume, message.request = b"", request
            reply = pb.PrepareResponse.FromString(await self._call("Prepare", message, deadline))
            body = reply.request

        points = [Point(p.token, p.request_offset, p.prepared_offset) for p in reply.resume_points]
        memory.put(key, Step(request, body, points))
        return Prepared(body, reply.receipt, reply.outcomes, reply.repairs, reply.observed)

    async def capture(
        self,
        thread_id: str,
        target: pb.Target,
        response: Body = b"",
        *,
        events: Iterable[Body] = (),
        receipt: bytes = b"",
        age_ms: int = 0,
        return_events: bool = False,
        client_report: pb.ClientReport | None = None,
        timeout: float | None = None,
    ) -> pb.CaptureResponse:
        """Call after each model call, with the answer's body or a stream's JSON payloads.

        Without a receipt, `age_ms` says how long ago the request was sent, so that a late answer
        cannot bring a deleted thread back. The time spent on retries is added to it.
        """
        message = pb.CaptureRequest(
            thread_id=thread_id,
            target=target,
            receipt=receipt,
            response=as_bytes(response),
            events=map(as_bytes, events),
            return_events=return_events,
            client_report=client_report,
        )
        began = time.monotonic()

        def aged() -> bytes:
            message.age_ms = age_ms + int(1000 * (time.monotonic() - began))
            return message.SerializeToString()

        reply = await self._call("Capture", message, self._deadline(timeout), aged)
        return pb.CaptureResponse.FromString(reply)

    async def recover(
        self,
        thread_id: str,
        target: pb.Target,
        *,
        receipt: bytes,
        http_status: int,
        error_body: bytes,
        timeout: float | None = None,
    ) -> pb.RecoverResponse:
        """Call when the provider rejects a prepared request. On `VERDICT_RETRY`, prepare again."""
        message = pb.RecoverRequest(
            thread_id=thread_id,
            target=target,
            receipt=receipt,
            http_status=http_status,
            error_body=error_body,
        )
        reply = await self._call("Recover", message, self._deadline(timeout))
        return pb.RecoverResponse.FromString(reply)

    async def route(
        self,
        thread_id: str,
        request: Body,
        candidates: Iterable[pb.Target],
        *,
        wire: pb.Wire.ValueType = pb.WIRE_UNSPECIFIED,
        timeout: float | None = None,
    ) -> pb.RouteResponse:
        """Says which candidate must continue an open tool loop, if `HasField("pinned")`."""
        message = pb.RouteRequest(
            thread_id=thread_id, wire=wire, request=as_bytes(request), candidates=candidates
        )
        reply = await self._call("Route", message, self._deadline(timeout))
        return pb.RouteResponse.FromString(reply)

    async def correct(
        self,
        wire: pb.Wire.ValueType,
        response: Body,
        *,
        kind: pb.CorrectionKind.ValueType,
        message: str,
        tool_name: str = "",
        arguments: Body = b"",
        timeout: float | None = None,
    ) -> list[bytes]:
        """Returns the items to append after a text answer where a tool call was required."""
        correction = pb.CorrectRequest(
            wire=wire,
            response=as_bytes(response),
            kind=kind,
            tool_name=tool_name,
            arguments=as_bytes(arguments),
            message=message,
        )
        reply = await self._call("Correct", correction, self._deadline(timeout))
        return list(pb.CorrectResponse.FromString(reply).items)

    async def inspect_thread(
        self, thread_id: str, *, after: int = 0, timeout: float | None = None
    ) -> pb.InspectThreadResponse:
        """Lists a thread's cures and up to 1,000 turns numbered above `after`, without state."""
        message = pb.InspectThreadRequest(thread_id=thread_id, after=after)
        reply = await self._call("InspectThread", message, self._deadline(timeout))
        return pb.InspectThreadResponse.FromString(reply)

    async def delete_thread(self, thread_id: str, *, timeout: float | None = None) -> None:
        """Erases a thread, in the service and in this client's memory."""
        self._connection._memory.forget(thread_id)
        message = pb.DeleteThreadRequest(thread_id=thread_id)
        await self._call("DeleteThread", message, self._deadline(timeout))

    async def redact(self, json: Body, *, timeout: float | None = None) -> bytes:
        """Returns any provider JSON without its opaque state, so that it can be logged."""
        message = pb.RedactRequest(json=as_bytes(json))
        reply = await self._call("Redact", message, self._deadline(timeout))
        return pb.RedactResponse.FromString(reply).json

    async def check_token(self, *, timeout: float | None = None) -> pb.CheckTokenResponse:
        """Describes the token: its tenant and permissions."""
        reply = await self._call("CheckToken", pb.CheckTokenRequest(), self._deadline(timeout))
        return pb.CheckTokenResponse.FromString(reply)

    def _deadline(self, timeout: float | None) -> float:
        return time.monotonic() + (self._connection._timeout if timeout is None else timeout)

    async def _call(
        self,
        method: str,
        message: Message,
        deadline: float,
        encode: Callable[[], bytes] | None = None,
    ) -> bytes:
        # A call that belongs to no thread may go to any replica.
        affinity = getattr(message, "thread_id", None) or str(deadline)
        encode = encode or message.SerializeToString
        return await self._connection._deliver(
            self._io, method, encode, affinity, deadline, self._patience
        )
