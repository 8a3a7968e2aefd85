"""New httpx2 clients, set up as the SDKs set up their own."""

import socket
from typing import Any

import httpx2

# No timeout: the SDKs apply theirs to a client that has httpx2's default.
_DEFAULTS: dict[str, Any] = {
    "follow_redirects": True,
    "limits": httpx2.Limits(max_connections=1000, max_keepalive_connections=100),
}
# As in Anthropic's client. A NAT forgets a connection on which a model thinks in silence.
# macOS calls the idle time TCP_KEEPALIVE.
_PROBES = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 60, "TCP_KEEPCNT": 5}


def new_client(options: dict[str, Any]) -> httpx2.Client:
    def trace(request: httpx2.Request) -> None:
        request.extensions.setdefault("trace", _keep_alive)

    client = httpx2.Client(**_DEFAULTS | options)
    client.event_hooks["request"].append(trace)
    return client


def new_async_client(options: dict[str, Any]) -> httpx2.AsyncClient:
    async def keep_alive(event: str, details: dict[str, Any]) -> None:
        _keep_alive(event, details)

    async def trace(request: httpx2.Request) -> None:
        request.extensions.setdefault("trace", keep_alive)

    client = httpx2.AsyncClient(**_DEFAULTS | options)
    client.event_hooks["request"].append(trace)
    return client


def _keep_alive(event: str, details: dict[str, Any]) -> None:
    """Only a transport takes `socket_options`, and a given one turns off `HTTPS_PROXY`."""
    if event.endswith(".connect_tcp.complete"):
        connection = details["return_value"].get_extra_info("socket")
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _PROBES.items():
            if hasattr(socket, name):
                connection.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
