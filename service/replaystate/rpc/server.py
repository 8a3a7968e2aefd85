"""The life of a replica: start, serve, drain."""

import asyncio
import signal
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from importlib.metadata import version
from typing import TYPE_CHECKING

import grpc
import prometheus_client
import structlog
from grpc_health.v1.health import SERVICE_NAME as HEALTH_SERVICE_NAME
from grpc_reflection.v1alpha import reflection

from replaystate import replay
from replaystate.rpc import counting, logs, metrics
from replaystate.rpc.addresses import Address, StartupError
from replaystate.rpc.chores import Chore, repeat
from replaystate.rpc.edge import SERVICE_NAME, Edge
from replaystate.rpc.handlers import Handlers
from replaystate.rpc.health import Health
from replaystate.rpc.limits import MAX_TRANSPORT_BYTES
from replaystate.rpc.settings import Settings
from replaystate.rpc.tls import ReloadingCredentials
from replaystate.rpc.tuning import return_free_memory, tune_allocator, tune_interpreter
from replaystate_storage import Store, StoreSettings, open_store

if TYPE_CHECKING:
    from replaystate.rpc.tracing import Tracing

TRANSPORT_OPTIONS = {
    "grpc.so_reuseport": 0,
    "grpc.enable_channelz": 0,
    # Fixed windows. gRPC would grow them until it buffers whole messages that nobody reads.
    "grpc.http2.bdp_probe": 0,
    "grpc.http2.lookahead_bytes": 1 << 20,
    "grpc.http2.max_frame_size": 1 << 20,
    "grpc.max_receive_message_length": MAX_TRANSPORT_BYTES,
    # Find dead peers, and do not hang up on clients that ping to do the same.
    "grpc.keepalive_time_ms": 60_000,
    "grpc.keepalive_permit_without_calls": 1,
    "grpc.http2.min_ping_interval_without_data_ms": 1_000,
    # Past these, gRPC cancels calls of any tenant. The tenants' own limits should come first.
    "grpc.server.max_pending_requests": 20_000,
    "grpc.server.max_pending_requests_hard_limit": 30_000,
}
_CHORE_SECONDS = 0.25
_GOAWAY_SECONDS = 0.02

log = structlog.get_logger(__name__)


async def serve(settings: Settings, store_settings: StoreSettings) -> None:
    """Serve until SIGTERM or SIGINT. Raises `StartupError`, `ProfileError` or a `StorageError`."""
    tune_allocator()
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(logs.report_loop_error)
    stopping = asyncio.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stopping.set)

    # Whatever a setting can get wrong is tried before Postgres is touched.
    book = replay.ProfileBook(settings.profiles)
    tls = ReloadingCredentials(settings.tls) if settings.tls else None
    if not (tls or settings.allow_plaintext or settings.listen.is_loopback()):
        raise StartupError(
            f"{settings.listen} is beyond loopback, where tokens and prompts would travel in the "
            "clear. Set --tls-cert and --tls-key, or --allow-plaintext if the network encrypts them"
        )
    health = Health()
    await health.set_ready(False)
    server, address = _bind(settings.listen, settings, health, tls)

    async with AsyncExitStack() as stack:
        metrics_address = _serve_metrics(settings.metrics_listen)
        if settings.health_listen:
            probes, _ = _bind(settings.health_listen, settings, health, None)
            await probes.start()
            stack.push_async_callback(probes.stop, None)
        tracing = await stack.enter_async_context(_tracing(settings))
        store = await stack.enter_async_context(
            open_store(store_settings, replay.Thread, settings.cache_bytes)
        )
        metrics.POOL_MAX_CONNECTIONS.set(store_settings.pool_size)
        methods = Handlers(store.threads, book, tracing).methods()
        edge = Edge(store, settings, tracing)
        edge.add_to(server, methods)
        reflection.enable_server_reflection(
            (SERVICE_NAME, HEALTH_SERVICE_NAME, reflection.SERVICE_NAME), server
        )
        tune_interpreter()
        await server.start()
        for name, chore in _chores(store, health, tls).items():
            stack.callback(asyncio.create_task(repeat(name, chore, _CHORE_SECONDS)).cancel)
        stack.callback(asyncio.create_task(return_free_memory()).cancel)
        places = {"listen": str(address), "metrics": str(metrics_address)}
        if store_settings.uses_directory and store_settings.token_path.exists():
            places["token_file"] = str(store_settings.token_path)
        log.info("serving", tls=bool(tls), **places)

        await stopping.wait()
        log.info("draining")
        await health.drain()
        await asyncio.sleep(settings.drain_delay)
        # gRPC cancels the calls that it has received and not yet handed over, so stop in a lull.
        async with edge.lull():
            stopped = asyncio.create_task(server.stop(settings.drain_timeout))
            await asyncio.sleep(_GOAWAY_SECONDS)
        health.end_watches()
        await stopped
    log.info("stopped")


def _bind(
    address: Address,
    settings: Settings,
    health: Health,
    tls: ReloadingCredentials | None,
) -> tuple[grpc.aio.Server, Address]:
    options = dict(TRANSPORT_OPTIONS)
    if settings.max_connection_age:
        options["grpc.max_connection_age_ms"] = round(settings.max_connection_age * 1000)
    server = grpc.aio.server(options=list(options.items()))
    health.add_to(server)
    address = address.resolved()
    address.require_free()
    if tls:
        port = server.add_secure_port(str(address), tls.credentials)
    else:
        port = server.add_insecure_port(str(address))
    return server, address._replace(port=port)


def _serve_metrics(address: Address) -> Address:
    address = address.resolved()
    address.require_free()
    metrics.BUILD.info({"version": version("replaystate")})
    http_server, _ = prometheus_client.start_http_server(address.port, address.host)
    return address._replace(port=http_server.server_port)


@asynccontextmanager
async def _tracing(settings: Settings) -> AsyncIterator["Tracing | None"]:
    if not settings.otlp_endpoint:
        yield None
        return
    from replaystate.rpc.tracing import Tracing

    tracing = Tracing(settings.otlp_endpoint, export_reasoning=settings.trace_reasoning)
    try:
        yield tracing
    finally:
        await asyncio.to_thread(tracing.close)


def _chores(
    store: Store[replay.Thread], health: Health, tls: ReloadingCredentials | None
) -> dict[str, Chore]:
    published = None

    async def publish_stats() -> None:
        nonlocal published
        stats = store.stats()
        counting.publish_stats(stats, published)
        published = stats

    async def follow_database() -> None:
        metrics.DATABASE_UP.set(store.is_healthy)
        await health.set_ready(store.is_healthy)

    chores: dict[str, Chore] = {"stats": publish_stats, "readiness": follow_database}
    if tls:
        chores["tls"] = lambda: asyncio.to_thread(tls.reload)
    return chores
