"""The hook for httpx2, on which `openai`, `anthropic` and `google-genai` are built.

It wraps a client's `send`. So the client keeps its transports, with their proxy and TLS settings,
and its `auth` signs the prepared body.
"""

import contextlib
import datetime
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from typing import Any

import httpx2

from .._io import ASYNCIO, BLOCKING, Io, finish
from ..errors import ConfigurationError
from .context import THREAD_HEADER, current_thread
from .exchange import Exchange, is_rejection
from .relay import Framing, Relay, Source
from .service import Service
from .sse import JsonArray, ServerSentEvents
from .wires import target_of

_BODY_HEADERS = ("content-length", "content-encoding", "transfer-encoding")


def attach(service: Service, client: httpx2.Client | httpx2.AsyncClient, account: str) -> None:
    inner: Any = client.send

    def send(request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        async def transmit(request: httpx2.Request, stream: bool) -> Any:
            return inner(request, stream=stream, **options)

        return finish(_Call(service, BLOCKING, transmit, request, account).run(stream))

    async def send_async(
        request: httpx2.Request, *, stream: bool = False, **options: Any
    ) -> httpx2.Response:
        def transmit(request: httpx2.Request, stream: bool) -> Any:
            return inner(request, stream=stream, **options)

        return await _Call(service, ASYNCIO, transmit, request, account).run(stream)

    vars(client)["send"] = send if isinstance(client, httpx2.Client) else send_async


class _Call:
    def __init__(
        self,
        service: Service,
        io: Io,
        transmit: Callable[[httpx2.Request, bool], Awaitable[httpx2.Response]],
        request: httpx2.Request,
        account: str,
    ) -> None:
        self._service = service
        self._io = io
        self._transmit = transmit
        self._request = request
        self._account = account

    async def run(self, stream: bool) -> httpx2.Response:
        request = self._request
        named = request.headers.get(THREAD_HEADER, "").strip()
        target = request.method == "POST" and target_of(str(request.url), self._account)
        if not target:
            unnamed = _copy(request) if THREAD_HEADER in request.headers else request
            return await self._transmit(unnamed, stream)

        exchange = Exchange(self._service, self._io, named or current_thread(), target)
        await self._read(request)
        response, relay = await self._attempt(exchange)
        if relay:
            body = _SyncBody(relay) if self._io is BLOCKING else _AsyncBody(relay)
            response = _replace(response, stream=body)
        if not stream:
            await self._read(response)
        return response

    async def _attempt(self, exchange: Exchange) -> tuple[httpx2.Response, Relay | None]:
        while True:
            response = await self._transmit(await self._prepared(exchange), True)
            if not exchange.thread_id or not is_rejection(response.status_code):
                break
            if not await exchange.recover(response.status_code, await self._read(response)):
                break
        if not exchange.thread_id or not response.is_success:
            return response, None
        if framing := _framing(response):
            source = self._source(response)
            return response, Relay(exchange, source, framing, lambda: self._resend(exchange))
        body = await exchange.capture(await self._read(response))
        return _replace(response, content=body) if exchange.strict else response, None

    async def _resend(self, exchange: Exchange) -> Source | None:
        response, relay = await self._attempt(exchange)
        if not relay:
            await self._source(response).close()
        return relay

    async def _prepared(self, exchange: Exchange) -> httpx2.Request:
        if self._request.headers.get("authorization", "").startswith("AWS4-"):
            exchange.bypass(ConfigurationError("the SDK has already signed this request's body"))
            return _copy(self._request)
        return _copy(self._request, await exchange.prepare(self._request.content))

    async def _read(self, message: httpx2.Request | httpx2.Response) -> bytes:
        # A response closes itself, whether reading ends or fails.
        return message.read() if self._io is BLOCKING else await message.aread()

    def _source(self, response: httpx2.Response) -> Source:
        return _SyncSource(response) if self._io is BLOCKING else _AsyncSource(response)


def _framing(response: httpx2.Response) -> Framing | None:
    content_type = response.headers.get("content-type", "").lower()
    if "amazon.eventstream" in content_type:
        from .eventstream import AwsEventStream  # Needs botocore.

        return AwsEventStream()
    if "json" not in content_type:
        return ServerSentEvents()
    return JsonArray() if response.request.url.path.endswith("streamGenerateContent") else None


def _copy(request: httpx2.Request, body: bytes | None = None) -> httpx2.Request:
    """The request without the thread header, and with another body if one is given."""
    headers = request.headers.copy()
    headers.pop(THREAD_HEADER, None)
    if body is not None:
        headers.pop("transfer-encoding", None)
        headers["content-length"] = str(len(body))
    return httpx2.Request(
        request.method,
        request.url,
        headers=headers,
        content=body,
        stream=request.stream if body is None else None,
        extensions=request.extensions,
    )


def _replace(response: httpx2.Response, **body: Any) -> httpx2.Response:
    """The response with another body, which is not compressed."""
    replaced = httpx2.Response(
        response.status_code,
        headers=[h for h in response.headers.raw if h[0].lower().decode() not in _BODY_HEADERS],
        request=response.request,
        extensions=response.extensions,
        history=response.history,
        **body,
    )
    # A stream's own time is known only when it closes.
    replaced.elapsed = response.elapsed if response.is_closed else datetime.timedelta()
    return replaced


class _SyncSource:
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response
        self._chunks = response.iter_bytes()

    async def read(self) -> bytes | None:
        return next(self._chunks, None)

    async def close(self) -> None:
        self._response.close()


class _AsyncSource:
    def __init__(self, response: httpx2.Response) -> None:
        self._response = response
        self._chunks: AsyncGenerator[bytes] = response.aiter_bytes()

    async def read(self) -> bytes | None:
        return await anext(self._chunks, None)

    async def close(self) -> None:
        await self._response.aclose()
        with contextlib.suppress(RuntimeError):  # Another task is reading, and will end it.
            await self._chunks.aclose()


class _SyncBody(httpx2.SyncByteStream):
    def __init__(self, relay: Relay) -> None:
        self._relay = relay

    def __iter__(self) -> Iterator[bytes]:
        while (chunk := finish(self._relay.read())) is not None:
            yield chunk

    def close(self) -> None:
        finish(self._relay.close())


class _AsyncBody(httpx2.AsyncByteStream):
    def __init__(self, relay: Relay) -> None:
        self._relay = relay

    async def __aiter__(self) -> AsyncIterator[bytes]:
        while (chunk := await self._relay.read()) is not None:
            yield chunk

    async def aclose(self) -> None:
        await self._relay.close()
