"""The hook for httpx2, on which `openai`, `anthropic` and `google-genai` are built.

It wraps a client's `send`. So the client keeps its transports, with their proxy and TLS settings,
and its `auth` signs the prepared body.
"""

import asyncio
import contextlib
import datetime
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Iterator
from typing import Any, NamedTuple

import httpx2

from .._io import ASYNCIO, BLOCKING, Io, finish
from ..errors import ConfigurationError, ReplayStateError
from .context import THREAD_HEADER, current_thread
from .exchange import Exchange, is_rejection
from .relay import Framing, Relay
from .service import Service
from .sigv4 import Signature, Signer, is_signed
from .sse import JsonArray, ServerSentEvents
from .wires import is_on_wire, target_of

_BODY_HEADERS = ("content-length", "content-encoding", "transfer-encoding")
_DENIED = (401, 403)


def attach(
    service: Service,
    client: httpx2.Client | httpx2.AsyncClient,
    account: str,
    signer: Signer | None,
) -> None:
    inner: Any = client.send

    def send(request: httpx2.Request, *, stream: bool = False, **options: Any) -> httpx2.Response:
        async def transmit(request: httpx2.Request, stream: bool) -> Any:
            return inner(request, stream=stream, **options)

        return finish(_Call(service, BLOCKING, transmit, request, account, signer).run(stream))

    async def send_async(
        request: httpx2.Request, *, stream: bool = False, **options: Any
    ) -> httpx2.Response:
        def transmit(request: httpx2.Request, stream: bool) -> Any:
            return inner(request, stream=stream, **options)

        return await _Call(service, ASYNCIO, transmit, request, account, signer).run(stream)

    vars(client)["send"] = send if isinstance(client, httpx2.Client) else send_async


class _Outcome(NamedTuple):
    response: httpx2.Response
    # The body of a rejection, or the error event with which a stream began.
    rejection: bytes | None = None


class _Call:
    def __init__(
        self,
        service: Service,
        io: Io,
        transmit: Callable[[httpx2.Request, bool], Awaitable[httpx2.Response]],
        request: httpx2.Request,
        account: str,
        signer: Signer | None,
    ) -> None:
        self._service = service
        self._io = io
        self._transmit = transmit
        self._request = request
        self._account = account
        self._signer = signer
        self._signed_again = False

    async def run(self, stream: bool) -> httpx2.Response:
        request = self._request
        named = request.headers.get(THREAD_HEADER, "").strip()
        target = request.method == "POST" and target_of(str(request.url), self._account)
        if not target or not is_on_wire(target, await self._read(request)):
            return await self._transmit(_unchanged(request), stream)

        exchange = Exchange(self._service, self._io, named or current_thread(), target)
        if not exchange.thread_id:
            return await self._transmit(await self._prepared(exchange), stream)
        response = await self._answer(exchange)
        if exchange.strict and not response.is_success:
            redacted = await exchange.redact_error(await self._read(response))
            response = _replace(response, content=redacted)
        if not stream:
            await self._read(response)
        return response

    async def _answer(self, exchange: Exchange) -> httpx2.Response:
        while True:
            response, rejection = await self._attempt(exchange)
            if rejection is None:
                return response
            async with contextlib.AsyncExitStack() as discard:
                discard.push_async_callback(self._close, response)
                status = response.status_code
                if status not in _DENIED and await exchange.recover(status, rejection):
                    continue
                if exchange.fall_back() and (answer := await self._try_original(exchange)):
                    return answer
                discard.pop_all()
                return response

    async def _try_original(self, exchange: Exchange) -> httpx2.Response | None:
        with contextlib.suppress(httpx2.RequestError):
            response, rejection = await self._attempt(exchange)
            if response.is_success and rejection is None:
                return response
            await self._close(response)
        return None

    async def _attempt(self, exchange: Exchange) -> _Outcome:
        response = await self._transmit(await self._prepared(exchange), True)
        # AWS may deny the hook's credentials what it grants the SDK's.
        denied = self._signed_again and response.status_code in _DENIED
        if denied or is_rejection(response.status_code):
            return _Outcome(response, await self._read(response))
        if not response.is_success:
            return _Outcome(response)
        if framing := _framing(response):
            blocking = self._io is BLOCKING
            source = _SyncSource(response) if blocking else _AsyncSource(response)
            relay = Relay(exchange, source, framing)
            rejection = await relay.start()
            stream = _SyncBody(relay) if blocking else _AsyncBody(relay)
            return _Outcome(_replace(response, stream=stream), rejection)
        body = await exchange.capture(await self._read(response))
        return _Outcome(_replace(response, content=body) if exchange.strict else response)

    async def _prepared(self, exchange: Exchange) -> httpx2.Request:
        request, self._signed_again = self._request, False
        if not is_signed(request):
            return _copy(request, await exchange.prepare(request.content))
        if not (self._signer and (signature := Signature.of(request))):
            signed = "the SDK has signed the request: give the hook's client `aws_credentials`"
            exchange.bypass(ConfigurationError(signed))
            return _unchanged(request)
        body = await exchange.prepare(request.content)
        if body == request.content:
            return _unchanged(request)
        prepared = _copy(request, body)
        try:
            if self._io is BLOCKING:
                self._signer.renew(prepared, signature)
            else:
                await asyncio.to_thread(self._signer.renew, prepared, signature)
        except ReplayStateError as error:
            exchange.bypass(error)
            return _unchanged(request)
        self._signed_again = True
        return prepared

    async def _read(self, message: httpx2.Request | httpx2.Response) -> bytes:
        # A response closes itself, whether reading ends or fails.
        return message.read() if self._io is BLOCKING else await message.aread()

    async def _close(self, response: httpx2.Response) -> None:
        if self._io is BLOCKING:
            response.close()
        elif not response.is_closed:
            await response.aclose()


def _framing(response: httpx2.Response) -> Framing | None:
    content_type = response.headers.get("content-type", "").lower()
    if "amazon.eventstream" in content_type:
        from .eventstream import AwsEventStream  # Needs botocore.

        return AwsEventStream()
    if "json" not in content_type:
        return ServerSentEvents()
    return JsonArray() if response.request.url.path.endswith("streamGenerateContent") else None


def _unchanged(request: httpx2.Request) -> httpx2.Request:
    """The request without the thread header, unless that would break its signature."""
    signature = Signature.of(request)
    if THREAD_HEADER not in request.headers or (signature and THREAD_HEADER in signature.headers):
        return request
    return _copy(request)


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
