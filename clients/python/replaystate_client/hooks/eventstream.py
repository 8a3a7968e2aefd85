"""The framing of Bedrock's streams."""

import base64
import json
import struct
import zlib
from collections.abc import Sequence
from typing import Any

from botocore.eventstream import EventStreamBuffer, ParserError

_STRING_HEADER = 7


class AwsEventStream:
    """Gives a message as `{"<event type>": <payload>}`, and a `chunk` as the event inside it."""

    def __init__(self) -> None:
        self._buffer: EventStreamBuffer | None = EventStreamBuffer()

    def feed(self, chunk: bytes | None) -> list[bytes]:
        events: list[bytes] = []
        if chunk and self._buffer:
            self._buffer.add_data(chunk)
            try:
                for message in self._buffer:
                    events.append(_event(message.headers, message.payload))
            except (ParserError, ValueError, KeyError, TypeError):
                self._buffer = None  # The application's own parser will report it.
        return events

    def encode(self, events: Sequence[bytes]) -> bytes:
        return b"".join(map(_message, events))


def _event(headers: Any, payload: bytes) -> bytes:
    kind = headers.get(":event-type") or headers.get(":exception-type")
    if kind == "chunk":
        return base64.b64decode(json.loads(payload)["bytes"])
    if not kind:  # An error that the API does not model has no payload.
        message = f"{headers.get(':error-code', '')}: {headers.get(':error-message', '')}"
        return json.dumps({"unknownException": {"message": message}}).encode()
    return b"{%s:%s}" % (json.dumps(kind).encode(), payload or b"{}")


def _message(event: bytes) -> bytes:
    # botocore only decodes this format.
    named = json.loads(event)
    if "type" in named:
        named = {"chunk": {"bytes": base64.b64encode(event).decode()}}
    [(kind, payload)] = named.items()
    role = "exception" if kind.endswith("Exception") else "event"
    fields = {":message-type": role, f":{role}-type": kind, ":content-type": "application/json"}
    headers = b"".join(_header(name.encode(), value.encode()) for name, value in fields.items())
    body = json.dumps(payload).encode()
    prelude = struct.pack(">II", 16 + len(headers) + len(body), len(headers))
    return _with_checksum(_with_checksum(prelude) + headers + body)


def _header(name: bytes, value: bytes) -> bytes:
    return bytes([len(name)]) + name + struct.pack(">BH", _STRING_HEADER, len(value)) + value


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))
