"""Short digests, by which turns are found. They are stored only inside sealed records."""

from hashlib import sha256
from typing import Protocol, Self

SIZE = 16
_ONE_ALPHABET = bytes.maketrans(b"-_", b"+/")


class Hasher(Protocol):
    def update(self, data: bytes | memoryview, /) -> None: ...

    def digest(self) -> bytes: ...

    def copy(self) -> Self: ...


def encode(text: str) -> bytes:
    return text.encode("utf-8", "surrogatepass")


def digest(*fields: bytes) -> bytes:
    return sha256(b"\0".join(fields)).digest()[:SIZE]


def of_id(identifier: str) -> bytes:
    return digest(b"id", encode(identifier))


def of_opaque(value: str) -> bytes:
    """The same for base64 and base64url, padded or not, since SDKs respell signatures."""
    return digest(b"opaque", encode(value).translate(_ONE_ALPHABET, b"="))


def squeeze(text: str) -> str:
    """Text without whitespace, which clients change when they merge or trim blocks."""
    return "".join(text.split())


NO_ID = of_id("")
