"""The life of a replica: start, serve, drain."""

import asyncio
import gc
import signal
import sys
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
from replaystate.rpc.edge import SERVICE_NAME, Edge
from replaystate.rpc.handlers import Handlers
from replaystate.rpc.health import Health
from replaystate.rpc.limits import MAX_TRANSPORT_BYTES
from replaystate.rpc.settings import Settings
from replaystate.rpc.tls import ReloadingCredentials
from replaystate_storage import Store, StoreSettings, open_store

if TYPE_CHECKING:
    from replaystate.rpc.tracing import Tracing

_WATCH_SECONDS = 0.25

log = structlog.get_logger(__name__)


async def serve(settings: Settings, store_settings: StoreSettings) -> None:
    """Serve until SIGTERM or SIGINT. Raises `StartupError`, `ProfileError` or a `StorageError`."""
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
        server.add_generic_rpc_handlers([Edge(store, settings, tracing).handler(methods)])
        reflection.enable_server_reflection(
            (SERVICE_NAME, HEALTH_SERVICE_NAME, reflection.SERVICE_NAME), server
        )
        _tune_interpreter()
        await server.start()
        stack.callback(asyncio.create_task(_watch(store, health, tls)).cancel)
        log.info("serving", listen=str(address), metrics=str(metrics_address), tls=bool(tls))

        await stopping.wait()
        log.info("draining")
        await health.drain()
        await asyncio.sleep(settings.drain_delay)
        await server.stop(settings.drain_timeout)
    log.info("stopped")


def _bind(
    address: Address,
    settings: Settings,
    health: Health,
    tls: ReloadingCredentials | None,
) -> tuple[grpc.aio.Server, Address]:
    options = {
        "grpc.so_reuseport": 0,
        "grpc.max_receive_message_length": MAX_TRANSPORT_BYTES,
        # Find dead peers, and do not hang up on clients that ping to do the same.
        "grpc.keepalive_time_ms": 60_000,
        "grpc.keepalive_permit_without_calls": 1,
        "grpc.http2.min_ping_interval_without_data_ms": 1_000,
        # Past these, gRPC cancels calls of any tenant. The tenants' own limits should come first.
        "grpc.server.max_pending_requests": 20_000,
        "grpc.server.max_pending_requests_hard_limit": 30_000,
    }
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


def _tune_interpreter() -> None:
    # The loop waits this long for the interpreter lock each time it wakes beside a busy worker.
    sys.setswitchinterval(0.0005)
    # A full collection walks every cached thread, so leave out what start-up made, and do fewer.
    gc.freeze()
    gc.set_threshold(5_000, 10, 20)


async def _watch(
    store: Store[replay.Thread], health: Health, tls: ReloadingCredentials | None
) -> None:
    published = None
    while True:
        stats = store.stats()
        counting.publish_stats(stats, published)
        published = stats
        metrics.DATABASE_UP.set(store.is_healthy)
        await health.set_ready(store.is_healthy)
        if tls:
            await asyncio.to_thread(tls.reload)
        await asyncio.sleep(_WATCH_SECONDS)
