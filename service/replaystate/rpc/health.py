"""The standard health service. Readiness follows Postgres and the drain; liveness does not."""

import asyncio
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse

from replaystate.rpc.edge import SERVICE_NAME

READINESS = ("", SERVICE_NAME)
LIVENESS = "liveness"


class _Servicer(health.aio.HealthServicer):
    """A watch never ends by itself, and would hold up the drain until its timeout."""

    def __init__(self) -> None:
        super().__init__()
        self.watches: set[asyncio.Task[None]] = set()

    async def Watch(self, request: Any, context: Any) -> None:
        watch = asyncio.create_task(super().Watch(request, context))
        self.watches.add(watch)
        try:
            await asyncio.wait([watch])
        finally:
            watch.cancel()
            self.watches.discard(watch)
        await context.abort(grpc.StatusCode.UNAVAILABLE, "the replica is stopping")


class Health:
    def __init__(self) -> None:
        self._servicer = _Servicer()
        self._is_draining = False

    def add_to(self, server: grpc.aio.Server) -> None:
        health_pb2_grpc.add_HealthServicer_to_server(self._servicer, server)

    async def set_ready(self, is_ready: bool) -> None:
        serving, not_serving = HealthCheckResponse.SERVING, HealthCheckResponse.NOT_SERVING
        await self._servicer.set(LIVENESS, serving)
        for name in READINESS:
            await self._servicer.set(
                name, serving if is_ready and not self._is_draining else not_serving
            )

    async def drain(self) -> None:
        """Not the servicer's own shutdown, which fails liveness too and may end the drain."""
        self._is_draining = True
        await self.set_ready(False)

    def end_watches(self) -> None:
        for watch in self._servicer.watches:
            watch.cancel()
