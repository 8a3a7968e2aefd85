"""A tenant as a call sees it: its settings, and what can be done with its keys."""

from dataclasses import dataclass, field
from datetime import timedelta
from enum import StrEnum
from typing import Self
from uuid import UUID

from asyncpg import Record

from replaystate_storage.errors import DataLossError, InvalidReceiptError
from replaystate_storage.keyring import Keyring
from replaystate_storage.sealing import BrokenSealError, DerivingKey, DigestKey

DIGEST_BYTES = 16


class Mode(StrEnum):
    ENFORCE = "enforce"
    OBSERVE = "observe"


class Permission(StrEnum):
    REPLAY = "replay"
    INSPECT = "inspect"
    DELETE = "delete"


@dataclass(frozen=True, slots=True)
class Limits:
    """Storage enforces `stored_bytes`. The others are per replica; None is its own default."""

    calls_in_flight: int | None = None
    bytes_in_flight: int | None = None
    stored_bytes: int = 100 << 30

    @classmethod
    def from_row(cls, row: Record) -> Self:
        return cls(row["max_calls_in_flight"], row["max_bytes_in_flight"], row["max_stored_bytes"])


class TenantKeys:
    """The keys derived from a tenant's secret, which a change of root key leaves alone."""

    __slots__ = ("_digests", "receipts", "tenant_id", "thread_keys")

    def __init__(self, tenant_id: UUID, secret: bytes) -> None:
        self.tenant_id = tenant_id
        derive = DigestKey(secret).derive
        self.thread_keys = DerivingKey(derive(b"thread keys"))
        self.receipts = DerivingKey(derive(b"receipts"))
        self._digests = DigestKey(derive(b"digests"))

    @classmethod
    async def unwrap(cls, keyring: Keyring, row: Record) -> Self:
        return cls(row["id"], await unwrap_secret(keyring, row))

    def digest(self, purpose: bytes, data: bytes) -> bytes:
        return self._digests.derive(purpose, data)[:DIGEST_BYTES]

    def thread_digest(self, thread_id: str) -> bytes:
        """What stands for a thread id in the database."""
        return self.digest(b"thread", thread_id.encode(errors="surrogatepass"))

    def token_proof(self, token_hash: bytes, permissions: list[str]) -> bytes:
        """Vouches for a token, so that write access to the database is not enough to mint one."""
        return self.digest(b"token", token_hash + ",".join(sorted(permissions)).encode())


def secret_context(tenant_id: UUID, name: str) -> bytes:
    """With the name in it, a renamed row cannot get a token issued for another tenant's data."""
    return tenant_id.bytes + name.encode()


async def unwrap_secret(keyring: Keyring, row: Record) -> bytes:
    """The secret in a row of `tenants`."""
    context = secret_context(row["id"], row["name"])
    try:
        return await keyring.unwrap(row["root_key_id"], row["wrapped_secret"], context)
    except BrokenSealError:
        raise DataLossError(f"the key of tenant {row['name']} fails to open") from None


@dataclass(frozen=True, slots=True)
class Tenant:
    """A tenant, as it was at most a few seconds ago."""

    id: UUID
    name: str
    mode: Mode
    limits: Limits
    retention: timedelta | None
    stored_bytes: int
    keys: TenantKeys = field(repr=False)

    def seal_receipt(self, thread_id: str, payload: bytes) -> bytes:
        """Encrypt `payload` for this tenant and thread. It grows by 41 bytes."""
        return self.keys.receipts.seal(payload, self._receipt_context(thread_id))

    def open_receipt(self, thread_id: str, receipt: bytes) -> bytes:
        """Return what `seal_receipt` was given, or raise `InvalidReceiptError`."""
        try:
            return self.keys.receipts.open(receipt, self._receipt_context(thread_id))
        except BrokenSealError:
            raise InvalidReceiptError(
                "the receipt was not issued for this tenant and thread"
            ) from None

    def _receipt_context(self, thread_id: str) -> bytes:
        return self.id.bytes + thread_id.encode(errors="surrogatepass")


@dataclass(frozen=True, slots=True)
class Grant:
    """What a token allows. `token_id` is no secret."""

    tenant: Tenant
    token_id: str
    permissions: frozenset[Permission]

    @property
    def actor(self) -> str:
        """How the audit log names this token's holder."""
        return f"token:{self.token_id}"
