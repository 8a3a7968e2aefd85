"""Delivers one call to some replica before its deadline."""

import random
import time
from collections.abc import Callable, Sequence

import grpc

from . import _settings
from ._io import Io
from ._replicas import Replica, Replicas
from ._resume import Memory
from ._settings import FilePath, Tls, Token
from .errors import (
    AuthenticationError,
    ConfigurationError,
    DeadlineError,
    UnavailableError,
    from_rpc,
)

_FIRST_PAUSE = 0.02
_LONGEST_PAUSE = 0.5
_LEAST_TIME_TO_RETRY = 0.05


class Connection:
    """What the sync and async sides of a client share."""

    def __init__(
        self,
        address: str | Sequence[str] | None = None,
        *,
        token: str | None = None,
        token_file: FilePath | None = None,
        tls: Tls | None = None,
        timeout: float = 10.0,
        resume_bytes: int = 128 * 2**20,
    ) -> None:
        """Connects lazily.

        Args:
            address: `HOST:PORT`, a list of them, or a comma-separated string. A DNS name may stand
                for several replicas. TLS is used unless the host is a loopback address or the
                address starts with `http://`. Defaults to `REPLAYSTATE_ADDRESS`, then
                `127.0.0.1:50051`.
            token: The tenant token. Defaults to `REPLAYSTATE_TOKEN`.
            token_file: A file that holds it. Defaults to `REPLAYSTATE_TOKEN_FILE`.
            tls: Private authorities, or a client certificate. `ca_file` defaults to
                `REPLAYSTATE_CA_FILE`.
            timeout: The seconds that a call may take, retries included.
            resume_bytes: The memory for recent requests, which lets `prepare` send only what is
                new. It holds restored state. Zero turns it off.
        """
        if timeout <= 0 or resume_bytes < 0:
            raise ConfigurationError("timeout must be positive, and resume_bytes not negative")
        self._timeout = timeout
        self._memory = Memory(resume_bytes)
        self._token = Token(token, token_file)
        self._replicas = Replicas(_settings.addresses(address, tls))

    async def _deliver(
        self,
        io: Io,
        method: str,
        encode: Callable[[], bytes],
        thread_id: str,
        deadline: float,
        patience: float,
    ) -> bytes:
        """Tries each replica, in rounds that go on for `patience` seconds. Every RPC may repeat."""
        stop = min(time.monotonic() + patience, deadline - _LEAST_TIME_TO_RETRY)
        pause = _FIRST_PAUSE
        failures: dict[Replica, UnavailableError] = {}
        while True:
            replicas = self._replicas.ranked(thread_id)
            for replica in replicas:
                # A replica that stays silent must leave time for the next.
                is_last = replica is replicas[-1]
                until = deadline if is_last else (time.monotonic() + deadline) / 2
                try:
                    return await self._ask(io, replica, method, encode(), until)
                except UnavailableError as error:
                    if not error.reason:  # Otherwise the replica itself is well.
                        replica.shun()
                    if isinstance(error, DeadlineError) and (
                        is_last or time.monotonic() >= deadline
                    ):
                        raise failures.get(replica, error) from None
                    failure = failures[replica] = error
            if (left := stop - time.monotonic()) <= 0:
                raise failure
            await io.sleep(min(random.uniform(pause / 2, pause), left))
            pause = min(pause * 2, _LONGEST_PAUSE)

    async def _ask(
        self, io: Io, replica: Replica, method: str, request: bytes, deadline: float
    ) -> bytes:
        while True:
            metadata, left = self._token.metadata, deadline - time.monotonic()
            try:
                return await io.call(replica.methods[method], request, metadata, left)
            except grpc.RpcError as failure:
                error = from_rpc(failure)
            if isinstance(error, AuthenticationError):
                self._token.reload()
            if self._token.metadata == metadata:
                raise error
