"""The hook for boto3's Converse and InvokeModel, streamed or not.

It prepares in `before-sign`, since `before-send` comes after the body is signed, and captures or
recovers in `needs-retry`. botocore builds and signs each attempt anew.
"""

import io
from collections.abc import Iterator
from typing import Any

from botocore.client import BaseClient
from botocore.eventstream import EventStream
from botocore.parsers import EventStreamJSONParser, RestJSONParser
from botocore.response import StreamingBody

from .._io import BLOCKING, finish
from ..errors import ConfigurationError
from .context import THREAD_HEADER, current_thread
from .eventstream import AwsEventStream
from .exchange import Exchange, is_rejection
from .relay import Relay
from .service import Service
from .wires import is_on_wire, target_of

_EXCHANGE = "replaystate_exchange"
_REJECTED = "replaystate_rejected"


def attach(service: Service, client: BaseClient, account: str) -> None:
    if client.meta.service_model.service_name != "bedrock-runtime":
        raise ConfigurationError("the hook needs a `bedrock-runtime` client")

    def before_sign(request: Any, **_: object) -> None:
        named = request.headers.get(THREAD_HEADER, "").strip()
        del request.headers[THREAD_HEADER]
        target = target_of(request.url, account)
        if target and is_on_wire(target, body := _read(request.body)):
            exchange = request.context.setdefault(
                _EXCHANGE, Exchange(service, BLOCKING, named or current_thread(), target)
            )
            request.data = finish(exchange.prepare(body))

    events: Any = client.meta.events  # Its stubs let no handler return a value.
    events.register_last("before-sign.bedrock-runtime", before_sign)
    events.register_first("needs-retry.bedrock-runtime", _needs_retry)


def _read(body: Any) -> bytes:
    """InvokeModel also takes a file, which the next attempt must find where it was."""
    if not hasattr(body, "read"):
        return bytes(body or b"")
    start, content = body.tell(), body.read()
    body.seek(start)
    return content.encode() if isinstance(content, str) else bytes(content)


def _needs_retry(
    response: Any, operation: Any, request_dict: dict[str, Any], **_: object
) -> int | None:
    """Returns the seconds until a retry, or None to leave the decision to botocore."""
    context = request_dict["context"]
    exchange: Exchange | None = context.get(_EXCHANGE)
    if response is None or exchange is None or not exchange.thread_id:
        return None
    http, parsed = response
    if http.status_code == 200:
        rejection = _take_answer(exchange, operation, http, parsed)
    else:
        rejection = http.content if is_rejection(http.status_code) else None

    if rejected := context.pop(_REJECTED, None):  # This is the original request's response.
        if http.status_code == 200 and rejection is None:
            rejected[0].raw.close()
        else:
            _put_back(response, rejected)
    elif rejection is not None:
        if finish(exchange.recover(http.status_code, rejection)):
            http.raw.close()
            return 0
        if exchange.fall_back():
            context[_REJECTED] = response
            return 0
    if exchange.strict and http.status_code != 200:
        _redact_error(exchange, operation, http, parsed)
    return None


def _take_answer(
    exchange: Exchange, operation: Any, http: Any, parsed: dict[str, Any]
) -> bytes | None:
    """Returns the error event with which a stream began."""
    if operation.has_event_stream_output:
        relay = Relay(exchange, _Source(http.raw), AwsEventStream())
        http.raw = _RawStream(relay)
        shape, parser = operation.get_event_stream_output(), EventStreamJSONParser()
        member = operation.output_shape.event_stream_name
        parsed[member] = EventStream(http.raw, shape, parser, operation.name)
        return finish(relay.start())
    if operation.has_streaming_output:
        parsed["body"] = _ReadBody(finish(exchange.capture(parsed["body"].read())))
        return None
    body = finish(exchange.capture(http.content))
    if exchange.strict:
        parsed.update(_parse(http, body, operation.output_shape))
    return None


def _put_back(response: Any, earlier: Any) -> None:
    """botocore returns its last attempt's objects, so they take on the earlier one's contents."""
    http, parsed = response
    http.raw.close()
    vars(http).update(vars(earlier[0]))
    parsed.clear()
    parsed.update(earlier[1])


def _redact_error(exchange: Exchange, operation: Any, http: Any, parsed: dict[str, Any]) -> None:
    body = finish(exchange.redact_error(http.content))
    parsed.update(_parse(http, body, operation.output_shape))
    if shape := operation.service_model.shape_for_error_code(parsed["Error"]["Code"]):
        parsed.update(_parse(http, body, shape))


def _parse(http: Any, body: bytes, shape: Any) -> Any:
    response = {"status_code": http.status_code, "headers": http.headers, "body": body}
    return RestJSONParser().parse(response, shape)


class _ReadBody(StreamingBody):
    def __init__(self, content: bytes) -> None:
        raw: Any = io.BytesIO(content)
        super().__init__(raw, len(content))

    def set_socket_timeout(self, timeout: float) -> None:
        """There is nothing left to wait for."""


class _Source:
    def __init__(self, raw: Any) -> None:
        self._raw = raw
        self._chunks: Iterator[bytes] = raw.stream()

    async def read(self) -> bytes | None:
        return next(self._chunks, None)

    async def close(self) -> None:
        self._raw.close()


class _RawStream:
    """The part of urllib3's response that an `EventStream` uses."""

    def __init__(self, relay: Relay) -> None:
        self._relay = relay

    def stream(self) -> Iterator[bytes]:
        return iter(lambda: finish(self._relay.read()), None)

    def close(self) -> None:
        finish(self._relay.close())
