"""The sync and the async client. Their methods are those of `Calls`."""

import functools
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from ._calls import Calls
from ._connection import Connection
from ._io import ASYNCIO, BLOCKING, finish

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    call: Callable[Concatenate[Calls, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Connection, P], T]:
    @functools.wraps(call)
    def method(self: Connection, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return finish(call(Calls(self, BLOCKING), *args, **kwargs))

    return method


def _awaitable(
    call: Callable[Concatenate[Calls, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[Connection, P], Coroutine[Any, Any, T]]:
    @functools.wraps(call)
    async def method(self: Connection, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await call(Calls(self, ASYNCIO), *args, **kwargs)

    return method


class Client(Connection):
    """A blocking client. One instance serves every thread of a process."""

    prepare = _blocking(Calls.prepare)
    capture = _blocking(Calls.capture)
    recover = _blocking(Calls.recover)
    route = _blocking(Calls.route)
    correct = _blocking(Calls.correct)
    inspect_thread = _blocking(Calls.inspect_thread)
    delete_thread = _blocking(Calls.delete_thread)
    redact = _blocking(Calls.redact)
    check_token = _blocking(Calls.check_token)

    def close(self) -> None:
        """Closes the connections."""
        self._replicas.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(Connection):
    """An asyncio client. One instance serves every task and event loop of a process."""

    prepare = _awaitable(Calls.prepare)
    capture = _awaitable(Calls.capture)
    recover = _awaitable(Calls.recover)
    route = _awaitable(Calls.route)
    correct = _awaitable(Calls.correct)
    inspect_thread = _awaitable(Calls.inspect_thread)
    delete_thread = _awaitable(Calls.delete_thread)
    redact = _awaitable(Calls.redact)
    check_token = _awaitable(Calls.check_token)

    async def close(self) -> None:
        """Closes the connections."""
        self._replicas.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()
