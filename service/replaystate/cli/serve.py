"""`replaystate serve`."""

import dataclasses
import os
from typing import Any
from urllib.parse import urlsplit

import click
import uvloop

from replaystate.cli.output import safe
from replaystate.cli.service_options import DEFAULT_ADDRESS, profiles_option, tls_options
from replaystate.cli.settings import setting, trimmed
from replaystate.cli.store_options import storage_errors, store_options
from replaystate.replay import ProfileError
from replaystate.rpc import logs, server
from replaystate.rpc.addresses import Address, StartupError
from replaystate.rpc.settings import Settings
from replaystate_storage import DEFAULT_CACHE_BYTES, StoreSettings

_ADDRESS = {"type": Address.parse, "metavar": "HOST:PORT"}
_SECONDS = {"type": click.FloatRange(0, 1_000_000), "metavar": "SECONDS"}
_COUNT = {"type": click.IntRange(min=1), "metavar": "N"}


def _collector_url(text: str) -> str:
    parts = urlsplit(trimmed(text))
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise ValueError("write http://HOST:PORT, or https://HOST:PORT for TLS")
    return parts.geturl()


@click.command(context_settings={"token_normalize_func": trimmed})
@store_options
@setting("--listen", "Where to serve gRPC.", default=DEFAULT_ADDRESS, **_ADDRESS)
@setting("--metrics-listen", "Where to serve /metrics.", default="127.0.0.1:9464", **_ADDRESS)
@setting("--health-listen", "Also serve gRPC health here, without TLS.", **_ADDRESS)
@tls_options
@setting("--allow-plaintext", "Allow --listen beyond loopback without TLS.", is_flag=True)
@profiles_option
@setting(
    "--cache-mib", "The budget for opened threads.", default=DEFAULT_CACHE_BYTES >> 20, **_COUNT
)
@setting("--pool-size", "Connections to Postgres.", default=StoreSettings.pool_size, **_COUNT)
@setting("--tenant-max-calls", "A tenant's calls in flight.", default=1024, **_COUNT)
@setting("--tenant-max-in-flight-mib", "A tenant's requests in flight.", default=256, **_COUNT)
@setting(
    "--max-connection-age",
    "Ask clients to reconnect after this long, so that they find new replicas. 0 is never.",
    default=300,
    **_SECONDS,
)
@setting("--drain-delay", "After SIGTERM, serve this long while not ready.", default=0, **_SECONDS)
@setting("--drain-timeout", "Then wait this long for open calls.", default=20, **_SECONDS)
@setting("--otlp-endpoint", "Send spans to this OTLP/gRPC URL.", type=_collector_url, metavar="URL")
@setting("--trace-reasoning", "Put readable reasoning on Capture spans.", is_flag=True)
@setting(
    "--log-level",
    "`debug` logs each call.",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
)
@setting(
    "--log-format",
    "`text` is logfmt.",
    type=click.Choice(["json", "text"], case_sensitive=False),
    default="json",
)
def serve(
    store: StoreSettings,
    pool_size: int,
    cache_mib: int,
    tenant_max_in_flight_mib: int,
    log_level: str,
    log_format: str,
    **options: Any,
) -> None:
    """Run the service. The first start makes a root key, the tenant `default` and DIR/token."""
    settings = Settings(
        cache_bytes=cache_mib << 20, tenant_max_bytes=tenant_max_in_flight_mib << 20, **options
    )
    if settings.trace_reasoning and not settings.otlp_endpoint:
        raise click.UsageError("--trace-reasoning needs --otlp-endpoint.")
    # Starting the embedded Postgres forks, and gRPC's fork handlers can crash the child.
    os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
    logs.configure(log_level, log_format)
    try:
        with storage_errors():
            uvloop.run(server.serve(settings, dataclasses.replace(store, pool_size=pool_size)))
    except (StartupError, ProfileError) as error:
        raise click.ClickException(safe(error)) from None
