"""The standard health service. Readiness follows Postgres and the drain; liveness does not."""

import grpc
from grpc_health.v1 import health, health_pb2_grpc
from grpc_health.v1.health_pb2 import HealthCheckResponse

from replaystate.rpc.edge import SERVICE_NAME

READINESS = ("", SERVICE_NAME)
LIVENESS = "liveness"


class Health:
    def __init__(self) -> None:
        self._servicer = health.aio.HealthServicer()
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
