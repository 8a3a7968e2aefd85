"""Authenticated encryption and keyed digests. Callers never pick a nonce."""

import os

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.hmac import HMAC

KEY_BYTES = 32
FORMAT = b"\x01"
_NONCE_BYTES = 12
_SALT_BYTES = 24
_TAG_BYTES = 16
SEALING_OVERHEAD = len(FORMAT) + _NONCE_BYTES + _TAG_BYTES


class BrokenSealError(Exception):
    """A blob was altered, or was sealed under another key or context. Nothing tells which."""


def new_key() -> bytes:
    return os.urandom(KEY_BYTES)


class DigestKey:
    """HMAC-SHA-256, keyed once. A result serves as a digest or as a key."""

    __slots__ = ("_keyed",)

    def __init__(self, key: bytes) -> None:
        self._keyed = HMAC(key, SHA256())

    def derive(self, purpose: bytes, data: bytes = b"") -> bytes:
        """Independent for each `purpose`."""
        mac = self._keyed.copy()
        mac.update(b"%b\0%b" % (purpose, data))
        return mac.finalize()


class SealingKey:
    """Seals as `format | nonce | ciphertext | tag`. Good for up to 2^32 blobs."""

    __slots__ = ("_cipher",)

    def __init__(self, key: bytes) -> None:
        self._cipher = AESGCM(key)

    def seal(self, plaintext: bytes, context: bytes) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return FORMAT + nonce + self._cipher.encrypt(nonce, plaintext, FORMAT + context)

    def open(self, blob: bytes, context: bytes) -> bytes:
        return _decrypt(self._cipher, *_split(blob, _NONCE_BYTES), context)


class DerivingKey:
    """Seals as `format | salt | ciphertext | tag`, under a key derived for that blob alone.

    It is slower than `SealingKey`, and no number of blobs wears it out.
    """

    __slots__ = ("_key",)
    _NONCE = bytes(_NONCE_BYTES)  # Each derived key seals once.

    def __init__(self, key: bytes) -> None:
        self._key = DigestKey(key)

    def seal(self, plaintext: bytes, context: bytes) -> bytes:
        salt = os.urandom(_SALT_BYTES)
        return FORMAT + salt + self._cipher(salt).encrypt(self._NONCE, plaintext, FORMAT + context)

    def open(self, blob: bytes, context: bytes) -> bytes:
        salt, ciphertext = _split(blob, _SALT_BYTES)
        return _decrypt(self._cipher(salt), self._NONCE, ciphertext, context)

    def _cipher(self, salt: bytes) -> AESGCM:
        return AESGCM(self._key.derive(b"blob", salt))


def _split(blob: bytes, header_bytes: int) -> tuple[bytes, memoryview]:
    end = len(FORMAT) + header_bytes
    if not blob.startswith(FORMAT) or len(blob) < end + _TAG_BYTES:
        raise BrokenSealError
    return blob[len(FORMAT) : end], memoryview(blob)[end:]


def _decrypt(cipher: AESGCM, nonce: bytes, ciphertext: memoryview, context: bytes) -> bytes:
    try:
        return cipher.decrypt(nonce, ciphertext, FORMAT + context)
    except InvalidTag:
        raise BrokenSealError from None
