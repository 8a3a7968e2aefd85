"""What `serve` is told, apart from where its data lives."""

from dataclasses import dataclass
from pathlib import Path

from replaystate.rpc.addresses import Address
from replaystate.rpc.tls import TlsFiles


@dataclass(frozen=True, kw_only=True)
class Settings:
    listen: Address
    metrics_listen: Address
    health_listen: Address | None
    tls: TlsFiles | None
    allow_plaintext: bool
    profiles: Path | None
    max_connection_age: float
    drain_delay: float
    drain_timeout: float
    cache_bytes: int
    tenant_max_calls: int
    tenant_max_bytes: int
    otlp_endpoint: str | None
    trace_reasoning: bool
