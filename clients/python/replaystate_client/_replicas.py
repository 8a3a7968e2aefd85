"""Channels to the replicas, and the order in which a thread tries them."""

import functools
import hashlib
import os
import socket
import threading
import time
from collections.abc import Sequence

import grpc

from ._settings import Address
from .errors import ConfigurationError
from .v1 import replaystate_pb2 as pb

MAX_MESSAGE_BYTES = 64 * 2**20
RESOLVE_EVERY = 10.0
SHUN_FOR = 5.0

_SERVICE = pb.DESCRIPTOR.services_by_name["ReplayStateService"]
_OPTIONS: list[tuple[str, int | str]] = [
    ("grpc.max_send_message_length", MAX_MESSAGE_BYTES),
    ("grpc.max_receive_message_length", MAX_MESSAGE_BYTES),
    # Despite its name, this bounds one attempt to connect.
    ("grpc.min_reconnect_backoff_ms", 3000),
    # Turns on TCP_USER_TIMEOUT, which ends a connection whose peer has vanished.
    ("grpc.keepalive_time_ms", 300_000),
    ("grpc.keepalive_timeout_ms", 10_000),
    # HTTPS_PROXY is set for the providers. The token and restored state do not go there.
    ("grpc.enable_http_proxy", 0),
    ("grpc.enable_channelz", 0),
    ("grpc.use_local_subchannel_pool", 1),
]
# With gRPC's default poller, a subprocess that has a `preexec_fn` can abort before its `exec`, and
# gRPC's notes on forking land in its stderr.
_FORK_SAFE = {"GRPC_POLL_STRATEGY": "poll", "GRPC_VERBOSITY": "ERROR"}


@functools.cache
def _start_grpc() -> None:
    """gRPC reads its settings once, as it starts. Child processes need not inherit them."""
    unset = {name: value for name, value in _FORK_SAFE.items() if name not in os.environ}
    os.environ.update(unset)
    grpc.insecure_channel("localhost").close()  # It would connect only for a call.
    for name in unset:
        os.environ.pop(name, None)


class Replica:
    def __init__(self, address: Address, host: str) -> None:
        self.name = address.join(host)
        self.shunned_until = 0.0
        self._address = address
        self._open()

    def shun(self) -> None:
        """Makes this replica every thread's last choice for a while."""
        self.shunned_until = time.monotonic() + SHUN_FOR
        # The old channel would fail calls until its backoff ends, even if the replica is back. A
        # new one connects when it is first used.
        self._open()

    def _open(self) -> None:
        address, tls = self._address, self._address.tls
        authority = address.join((tls and tls.server_name) or address.host)
        options = [*_OPTIONS, ("grpc.default_authority", authority)]
        self.channel = channel = (
            grpc.secure_channel(f"dns:///{self.name}", tls.credentials(), options)
            if tls
            else grpc.insecure_channel(f"dns:///{self.name}", options)
        )
        self.methods: dict[str, grpc.UnaryUnaryMultiCallable[bytes, bytes]] = {
            name: channel.unary_unary(f"/{_SERVICE.full_name}/{name}")
            for name in _SERVICE.methods_by_name
        }


class Replicas:
    """The replicas behind some addresses. Names are looked up again in the background."""

    def __init__(self, addresses: Sequence[Address]) -> None:
        _start_grpc()
        self._addresses = addresses
        self._closed = False
        self._known: dict[tuple[Address, str], Replica] = {}
        self._resolve_at = time.monotonic() + RESOLVE_EVERY
        self._resolve()

    def ranked(self, thread_id: str) -> list[Replica]:
        """Rendezvous hashing: a replica that comes or goes moves only its own threads."""
        if self._closed:
            raise ConfigurationError("the client is closed")
        now = time.monotonic()
        if now > self._resolve_at:
            self._resolve_at = now + RESOLVE_EVERY
            threading.Thread(target=self._resolve, name="replaystate-dns", daemon=True).start()

        def rank(replica: Replica) -> tuple[bool, bytes]:
            weight = hashlib.sha256(f"{replica.name} {thread_id}".encode()).digest()
            return replica.shunned_until > now, weight

        replicas = list(self._known.values())
        return sorted(replicas, key=rank) if len(replicas) > 1 else replicas

    def close(self) -> None:
        self._closed = True
        for replica in self._known.values():
            replica.channel.close()

    def _resolve(self) -> None:
        # A channel that is left out closes when its last call lets go of it.
        wanted = [(address, host) for address in self._addresses for host in self._hosts(address)]
        self._known = {key: self._known.get(key) or Replica(*key) for key in wanted}

    def _hosts(self, address: Address) -> set[str]:
        """The addresses of a name that has several. Any other name is left to gRPC to follow."""
        try:
            found = socket.getaddrinfo(address.host, address.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError):
            found = []
        hosts = {str(entry[4][0]) for entry in found}
        if not hosts:  # The replicas outlive an outage of DNS.
            return {host for each, host in self._known if each == address} or {address.host}
        return hosts if len(hosts) > 1 and address.host != "localhost" else {address.host}
