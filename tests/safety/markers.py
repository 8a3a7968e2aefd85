"""Strings that must not get out, and a search that sees through hex and base64."""

import base64
import re

MARKERS = {
    name: f"{name}Zq8xMarker7Kw3Vd5"
    for name in ("state", "thought", "prompt", "thread", "account", "host", "stranger")
}


def spellings(secret):
    """`secret` as it is, in hex, and in both base64 alphabets at each of the three alignments."""
    yield from (secret, secret.hex().encode(), secret.hex().upper().encode())
    for shift in range(3):
        for encode in (base64.b64encode, base64.urlsafe_b64encode):
            yield encode(bytes(shift) + secret)[4:-4]


def leaks(text, secrets):
    """The names of the `secrets` that `text` holds, also inside Postgres's hex for a bytea."""
    data = text.encode() if isinstance(text, str) else text
    columns = re.findall(rb"\\x((?:[0-9a-f]{2})+)", data)
    data = b"\n".join([data, *(bytes.fromhex(each.decode()) for each in columns)])
    return {
        name for name, secret in secrets.items() if any(each in data for each in spellings(secret))
    }
