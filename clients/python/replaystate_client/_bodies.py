"""Provider JSON, as callers may hand it over."""

import json
from typing import Any

import msgspec

Body = bytes | str | dict[str, Any]

_encode = msgspec.json.Encoder(decimal_format="number").encode


def as_bytes(body: Body) -> bytes:
    """Serialising is most of a long thread's step, and msgspec is ten times as fast as `json`."""
    if isinstance(body, str):
        return body.encode(errors="backslashreplace")  # That is JSON's escape for a lone surrogate.
    if not isinstance(body, dict):
        return body if isinstance(body, bytes) else bytes(memoryview(body))
    try:
        return _encode(body)
    except UnicodeEncodeError:  # A lone surrogate.
        return json.dumps(body, separators=(",", ":"), allow_nan=False).encode()
