"""The hook for boto3's Converse and ConverseStream.

It prepares in `before-sign`, since `before-send` comes after the body is signed, and captures or
recovers in `needs-retry`. botocore builds and signs each attempt anew.
"""

from collections.abc import Iterator
from typing import Any

from botocore.client import BaseClient
from botocore.eventstream import EventStream
from botocore.parsers import EventStreamJSONParser, RestJSONParser

from .._io import BLOCKING, finish
from ..errors import ConfigurationError
from .context import THREAD_HEADER, current_thread
from .eventstream import AwsEventStream
from .exchange import Exchange, is_rejection
from .relay import Relay, Source
from .service import Service
from .wires import target_of

_EXCHANGE = "replaystate_exchange"


def attach(service: Service, client: BaseClient, account: str) -> None:
    if client.meta.service_model.service_name != "bedrock-runtime":
        raise ConfigurationError("the hook needs a `bedrock-runtime` client")

    def before_sign(request: Any, **_: object) -> None:
        named = request.headers.get(THREAD_HEADER, "").strip()
        del request.headers[THREAD_HEADER]
        if target := target_of(request.url, account):
            exchange = request.context.setdefault(
                _EXCHANGE, Exchange(service, BLOCKING, named or current_thread(), target)
            )
            request.data = finish(exchange.prepare(request.body))

    events: Any = client.meta.events  # Its stubs let no handler return a value.
    events.register_last("before-sign.bedrock-runtime", before_sign)
    events.register_first("needs-retry.bedrock-runtime", _needs_retry)


def _needs_retry(
    response: Any, endpoint: Any, operation: Any, request_dict: dict[str, Any], **_: object
) -> int | None:
    """Returns the seconds until a retry, or None to leave the decision to botocore."""
    exchange: Exchange | None = request_dict["context"].get(_EXCHANGE)
    if response is None or exchange is None or not exchange.thread_id:
        return None
    http, parsed = response
    if is_rejection(http.status_code):
        return 0 if finish(exchange.recover(http.status_code, http.content)) else None
    if http.status_code != 200:
        return None

    if operation.has_event_stream_output:

        async def resend() -> Source | None:
            again, _ = endpoint.make_request(operation, request_dict)
            return again.raw.relay if isinstance(again.raw, _RawStream) else None

        http.raw = _RawStream(Relay(exchange, _Source(http.raw), AwsEventStream(), resend))
        shape, parser = operation.get_event_stream_output(), EventStreamJSONParser()
        parsed["stream"] = EventStream(http.raw, shape, parser, operation.name)
        return None

    body = finish(exchange.capture(http.content))
    if exchange.strict:
        stripped = {"status_code": 200, "headers": http.headers, "body": body}
        parsed.update(RestJSONParser().parse(stripped, operation.output_shape))
    return None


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
        self.relay = relay

    def stream(self) -> Iterator[bytes]:
        return iter(lambda: finish(self.relay.read()), None)

    def close(self) -> None:
        finish(self.relay.close())
