"""The cryptography of one thread: its key, its records and their digests."""

from collections.abc import Callable

from replaystate_storage.errors import DataLossError
from replaystate_storage.sealing import BrokenSealError, SealingKey, new_key
from replaystate_storage.tenant import DIGEST_BYTES, TenantKeys

_CHECK_BYTES = 8


def for_any_lookup(_: bytes) -> bool:
    """A record that is missing, or whose lookup is damaged, could have been for anything."""
    return True


class ThreadCipher:
    """Binds everything to one tenant and thread, and remembers the last thread key it opened."""

    __slots__ = ("_key", "_keys", "_place", "_wrapped_key")

    def __init__(self, keys: TenantKeys, thread: bytes) -> None:
        self._keys = keys
        self._place = keys.tenant_id.bytes + thread
        self._wrapped_key: bytes | None = None
        self._key: SealingKey | None = None

    def new_wrapped_key(self) -> bytes:
        return self._keys.thread_keys.seal(new_key(), self._place)

    def unwrap(self, wrapped_key: bytes | None) -> SealingKey:
        if self._key is None or wrapped_key != self._wrapped_key:
            try:
                key = self._keys.thread_keys.open(wrapped_key or b"", self._place)
            except BrokenSealError:
                raise DataLossError(
                    "the thread's key fails to open; restore it from a backup or delete the thread"
                ) from None
            self._key, self._wrapped_key = SealingKey(key), wrapped_key
        return self._key

    def context(self, sequence: int, identity: bytes, lookup: bytes) -> bytes:
        """A record's associated data, from its stored columns."""
        return b"%b%d:%b%b" % (self._row(sequence), len(identity), identity, lookup)

    def identity(self, identity: bytes) -> bytes:
        return self._keys.digest(b"identity", self._place + identity)

    def lookup(self, sequence: int, lookup: bytes) -> bytes:
        """A digest with a check of its own, so that it can be trusted when its record cannot.

        Both cover the sequence, or a row copied over another would pass for a loss of the first.
        """
        digest = self._keys.digest(b"lookup", self._row(sequence) + lookup)
        return self._checked(sequence, digest)

    def lookup_test(self, sequence: int, stored: bytes) -> Callable[[bytes], bool]:
        if stored != self._checked(sequence, stored[:DIGEST_BYTES]):
            return for_any_lookup
        return lambda lookup: self.lookup(sequence, lookup) == stored

    def _checked(self, sequence: int, digest: bytes) -> bytes:
        check = self._keys.digest(b"lookup check", self._row(sequence) + digest)
        return digest + check[:_CHECK_BYTES]

    def _row(self, sequence: int) -> bytes:
        return b"%b%d:" % (self._place, sequence)
