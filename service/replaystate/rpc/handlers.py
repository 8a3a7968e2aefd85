"""The API's methods. Each reads its request, asks the core, stores what it says, and replies."""

import asyncio
import time
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

from replaystate import replay
from replaystate.rpc import counting, metrics, replies
from replaystate.rpc.edge import Call, Method
from replaystate.rpc.errors import invalid_field
from replaystate.rpc.limits import require_within
from replaystate.rpc.requests import read_target, read_thread_id, read_wire
from replaystate.rpc.workers import LARGE_BYTES, Workers
from replaystate.v1 import replaystate_pb2 as pb
from replaystate_storage import Mode, OpenThread, Permission, Threads

if TYPE_CHECKING:
    from replaystate.rpc.tracing import Tracing

T = TypeVar("T")


class Handlers:
    def __init__(
        self, threads: Threads[replay.Thread], book: replay.ProfileBook, tracing: "Tracing | None"
    ) -> None:
        self._threads = threads
        self._book = book
        self._tracing = tracing
        self._workers = Workers()

    def methods(self) -> list[Method]:
        return [
            Method(name, handle.__name__, permission, getattr(pb, f"{name}Request"), handle)
            for name, permission, handle in (
                ("Prepare", Permission.REPLAY, self.prepare),
                ("Capture", Permission.REPLAY, self.capture),
                ("Recover", Permission.REPLAY, self.recover),
                ("Route", Permission.REPLAY, self.route),
                ("Correct", Permission.REPLAY, self.correct),
                ("Redact", Permission.REPLAY, self.redact),
                ("InspectThread", Permission.INSPECT, self.inspect_thread),
                ("DeleteThread", Permission.DELETE, self.delete_thread),
                ("CheckToken", None, self.check_token),
            )
        ]

    async def prepare(self, call: Call, request: pb.PrepareRequest) -> bytes:
        thread_id, target = read_thread_id(request.thread_id), read_target(request.target)
        tenant, resume = call.grant.tenant, request.resume
        observed = request.observe or (tenant.mode is Mode.OBSERVE and not request.dry_run)
        options = replay.Options(
            keep_unknown_state=request.keep_unknown_state,
            observe=observed,
            never_demote=request.never_demote,
        )

        def work(thread: OpenThread[replay.Thread]) -> tuple[replay.Prepared, bytes] | None:
            prepared = replay.prepare(
                thread.view, self._book, target, request.request, options, thread.now, resume
            )
            if prepared is None:
                return None
            receipt = b"" if request.dry_run else tenant.seal_receipt(thread_id, prepared.receipt)
            return prepared, replies.prepare_reply(prepared, receipt, observed=observed)

        is_cached = self._threads.is_cached(tenant, thread_id)
        if is_cached:
            await self._gather(call, thread_id, writes=False)
        is_miss = resume and not is_cached
        result = None if is_miss else await self._on_thread(call, thread_id, call.size, work)
        if resume:
            metrics.series(metrics.RESUMES, call.label, "hit" if result else "miss").inc()
        if request.HasField("client_report"):
            counting.count_client_report(call.label, request.client_report)
        if result is None:
            return replies.RESUME_MISSED
        prepared, reply = result
        if not request.dry_run:
            counting.count_prepare(call.label, prepared, observed=observed)
        if self._tracing and call.span:
            self._tracing.describe_prepare(call.span, prepared, observed=observed)
        return reply

    async def capture(self, call: Call, request: pb.CaptureRequest) -> bytes:
        thread_id, target = read_thread_id(request.thread_id), read_target(request.target)
        await self._gather(call, thread_id, writes=True)
        receipt = _open_receipt(call, thread_id, request.receipt) if request.receipt else None
        captured = await self._run(
            call,
            lambda: replay.capture(
                self._book,
                target,
                receipt,
                request.response,
                request.events,
                return_events=request.return_events,
            ),
        )
        sent_at = receipt.asked.prepared_at if receipt else None
        if sent_at is None and request.age_ms:
            # The request has aged further while this call waited here.
            age_ms = request.age_ms + 1000 * (time.monotonic() - call.arrived_at)
            sent_at = await self._threads.now() - round(1000 * age_ms)
        stored_bytes = await self._append(call, thread_id, captured.records, sent_at)
        counting.count_capture(call.label, captured, stored_bytes)
        if request.HasField("client_report"):
            counting.count_client_report(call.label, request.client_report)
        if self._tracing and call.span:
            self._tracing.describe_capture(call.span, captured)
        return replies.capture_reply(captured)

    async def recover(self, call: Call, request: pb.RecoverRequest) -> bytes:
        thread_id, target = read_thread_id(request.thread_id), read_target(request.target)
        if not request.receipt:
            raise invalid_field("receipt", "must be that of the rejected request's Prepare")
        receipt = _open_receipt(call, thread_id, request.receipt)
        recovery = await self._run(
            call,
            lambda: replay.recover(
                self._book, target, receipt, request.http_status, request.error_body
            ),
        )
        records = [recovery.record] if recovery.record else []
        await self._append(call, thread_id, records, receipt.asked.prepared_at)
        counting.count_recovery(call.label, recovery)
        if self._tracing and call.span:
            self._tracing.describe_recovery(call.span, recovery)
        return replies.recover_reply(recovery)

    async def route(self, call: Call, request: pb.RouteRequest) -> bytes:
        thread_id = read_thread_id(request.thread_id)
        wire = read_wire(request.wire, "wire") if request.wire else ""
        require_within("candidates", "candidates", len(request.candidates))
        candidates = [
            read_target(candidate, f"candidates[{number}]")
            for number, candidate in enumerate(request.candidates)
        ]
        routing = await self._on_thread(
            call,
            thread_id,
            call.size * len(candidates),
            lambda thread: replay.route(thread.view, self._book, wire, request.request, candidates),
        )
        return replies.route_reply(routing)

    async def correct(self, call: Call, request: pb.CorrectRequest) -> bytes:
        wire, tool_name = read_wire(request.wire, "wire"), request.tool_name
        require_within("id_length", "tool_name", len(tool_name))
        items = await self._run(
            call,
            lambda: replay.correct(
                wire, request.response, request.kind, tool_name, request.arguments, request.message
            ),
        )
        return pb.CorrectResponse(items=items).SerializeToString()

    async def redact(self, call: Call, request: pb.RedactRequest) -> bytes:
        redacted = await self._run(call, lambda: replay.redact(request.json))
        return pb.RedactResponse(json=redacted).SerializeToString()

    async def inspect_thread(self, call: Call, request: pb.InspectThreadRequest) -> bytes:
        def work(thread: OpenThread[replay.Thread]) -> bytes:
            return replies.inspect_reply(replay.inspect(thread.view, self._book, request.after))

        return await self._on_thread(call, read_thread_id(request.thread_id), LARGE_BYTES, work)

    async def delete_thread(self, call: Call, request: pb.DeleteThreadRequest) -> bytes:
        grant, thread_id = call.grant, read_thread_id(request.thread_id)
        await self._threads.delete(grant.tenant, thread_id, actor=grant.actor)
        return pb.DeleteThreadResponse().SerializeToString()

    async def check_token(self, call: Call, _request: pb.CheckTokenRequest) -> bytes:
        return pb.CheckTokenResponse(
            tenant=call.grant.tenant.name,
            permissions=[each.value for each in Permission if each in call.grant.permissions],
            observe=call.grant.tenant.mode is Mode.OBSERVE,
        ).SerializeToString()

    async def _gather(self, call: Call, thread_id: str, *, writes: bool) -> None:
        if call.size < LARGE_BYTES:  # A larger call would leave its group for a worker.
            await self._threads.gather(call.grant.tenant, thread_id, writes=writes)

    async def _run(self, call: Call, work: Callable[[], T]) -> T:
        return await self._workers.run(call.grant.tenant.name, call.size, work)

    async def _on_thread(
        self, call: Call, thread_id: str, size: int, work: Callable[[OpenThread[replay.Thread]], T]
    ) -> T:
        tenant = call.grant.tenant
        async with self._threads.open(tenant, thread_id) as thread:
            try:
                return await self._workers.run(tenant.name, size, lambda: work(thread))
            except asyncio.CancelledError:
                # The worker has let go, so storage may keep the view. Otherwise a thread that takes
                # longer to fold than its client waits would be cold on every try.
                pass
        raise asyncio.CancelledError

    async def _append(
        self,
        call: Call,
        thread_id: str,
        records: Iterable[replay.NewRecord],
        prepared_at: int | None,
    ) -> int:
        """Store records durably, and return the size of those that were new."""
        stored_bytes = 0
        for record in records:
            if await self._threads.append(
                call.grant.tenant,
                thread_id,
                payload=record.payload,
                identity=record.identity,
                lookup=record.lookup,
                prepared_at=prepared_at,
            ):
                stored_bytes += len(record.payload)
        return stored_bytes


def _open_receipt(call: Call, thread_id: str, sealed: bytes) -> replay.Receipt:
    return replay.decode_receipt(call.grant.tenant.open_receipt(thread_id, sealed))
