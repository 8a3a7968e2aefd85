"""Root keys. The database records which one is primary; a keyring only holds them."""

import asyncio
import base64
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

from replaystate_storage.errors import ConfigurationError, WrongKeyError
from replaystate_storage.files import (
    explained,
    locked_directory,
    make_private_directory,
    write_secret,
)
from replaystate_storage.sealing import KEY_BYTES, DerivingKey, DigestKey, new_key


class Keyring(Protocol):
    """What storage needs of root keys. It never sees one, so a KMS can stand behind this."""

    @property
    def key_ids(self) -> Sequence[str]:
        """The keys on hand. An empty database takes the first as its primary."""

    async def reload(self) -> None:
        """Refresh `key_ids`. On failure, raise a `StorageError` and keep the keys on hand."""

    async def wrap(self, key_id: str, secret: bytes, context: bytes) -> bytes:
        """Seal `secret`, bound to `context`. Raise `WrongKeyError` for an unknown key."""

    async def unwrap(self, key_id: str, wrapped: bytes, context: bytes) -> bytes:
        """Undo `wrap`. Raise `WrongKeyError` for an unknown key, or else `BrokenSealError`."""


class FileKeyring:
    """A text file with one base64 key of 32 bytes to a line. `#` starts a comment.

    A key's id is derived from the key, so an id cannot name the wrong one.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._keys: dict[str, DerivingKey] = {}

    @property
    def key_ids(self) -> Sequence[str]:
        return list(self._keys)

    async def reload(self) -> None:
        lines = await asyncio.to_thread(self._read)
        keys = {_id_of(key): DerivingKey(key) for _, key in lines if key}
        if not keys:
            raise ConfigurationError(f"the keyring {self.path} holds no key")
        self._keys = keys

    async def wrap(self, key_id: str, secret: bytes, context: bytes) -> bytes:
        return (await self._key(key_id)).seal(secret, context)

    async def unwrap(self, key_id: str, wrapped: bytes, context: bytes) -> bytes:
        return (await self._key(key_id)).open(wrapped, context)

    def exists(self) -> bool:
        with explained(f"read the keyring {self.path}"):
            return self.path.exists()

    def add(self) -> str:
        """Add a new key to the file, making the file if need be. Return the key's id."""
        key = new_key()
        self._append(f"{base64.b64encode(key).decode()}  # {_id_of(key)}")
        return _id_of(key)

    def set_aside(self, key_id: str) -> Path:
        """Move a key to a file that the service never reads, since older backups need it."""
        aside = FileKeyring(self.path.with_name(f"{self.path.name}.retired"))
        for line, key in self._read():
            if key and _id_of(key) == key_id:
                aside._append(line)
        with explained(f"write {self.path}"), locked_directory(self.path.parent):
            self._write([line for line, key in self._read() if not key or _id_of(key) != key_id])
        return aside.path

    async def _key(self, key_id: str) -> DerivingKey:
        if key_id not in self._keys:
            await self.reload()
        if key_id not in self._keys:
            raise WrongKeyError(f"the keyring {self.path} lacks root key {key_id}")
        return self._keys[key_id]

    def _append(self, line: str) -> None:
        with explained(f"write {self.path}"):
            make_private_directory(self.path.parent)
            with locked_directory(self.path.parent):
                lines = self._read() if self.exists() else []
                self._write([*(old for old, _ in lines), line])

    def _write(self, lines: list[str]) -> None:
        write_secret(self.path, "".join(f"{line}\n" for line in lines))

    def _read(self) -> list[tuple[str, bytes | None]]:
        """Each line, with its key if it has one."""
        with explained(f"read the keyring {self.path}"):
            content = self.path.read_bytes()
        is_utf16 = content.startswith((b"\xff\xfe", b"\xfe\xff"))  # As PowerShell redirects.
        lines = content.decode("utf-16" if is_utf16 else "utf-8-sig", "replace").splitlines()
        return [(line, self._parse(line, number)) for number, line in enumerate(lines, 1)]

    def _parse(self, line: str, number: int) -> bytes | None:
        if not (text := line.partition("#")[0].strip()):
            return None
        try:
            key = base64.b64decode(text, validate=True)
        except ValueError:
            key = b""
        if len(key) != KEY_BYTES:
            raise ConfigurationError(
                f"line {number} of the keyring {self.path} is not {KEY_BYTES} bytes in base64"
            )
        return key


def _id_of(key: bytes) -> str:
    return DigestKey(key).derive(b"key id")[:8].hex()
