"""Provider JSON, as callers may hand it over."""

import json
from typing import Any

import msgspec

Body = bytes | dict[str, Any]


def as_bytes(body: Body) -> bytes:
    """Serialising is most of a long thread's step, and msgspec is ten times as fast as `json`."""
    if not isinstance(body, dict):
        return body if isinstance(body, bytes) else bytes(memoryview(body))
    try:
        return msgspec.json.encode(body)
    except UnicodeEncodeError:  # A lone surrogate, which only an escape can spell.
        return json.dumps(body, separators=(",", ":"), allow_nan=False).encode()
