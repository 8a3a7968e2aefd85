"""From a bearer token to what it allows."""

import asyncio
import hashlib
import hmac
import re
import secrets
import time
from dataclasses import dataclass, field

from cachetools import LRUCache

from replaystate_storage.database import Database
from replaystate_storage.errors import InvalidTokenError
from replaystate_storage.keyring import Keyring
from replaystate_storage.sql import SQL
from replaystate_storage.tenant import Grant, Limits, Mode, Permission, Tenant, TenantKeys

TRUST_SECONDS = 2.0
"""How long a replica goes on trusting what it read about a token and its tenant."""

_TOKEN = re.compile(r"rs_([0-9a-f]{12})_[0-9a-f]{64}")
_CACHED_TOKENS = 10_000


def new_token() -> str:
    """`rs_ID_SECRET`. The id names the token in lists and in the audit log."""
    return f"rs_{secrets.token_hex(6)}_{secrets.token_hex(32)}"


def token_id(token: str) -> str | None:
    match = _TOKEN.fullmatch(token)
    return match[1] if match else None


def token_hash(token: str) -> bytes:
    """A token has 256 random bits, so a fast hash is enough."""
    return hashlib.sha256(token.encode(errors="replace")).digest()


@dataclass(slots=True)
class _Known:
    grant: Grant
    trusted_until: float
    refreshing: asyncio.Lock = field(default_factory=asyncio.Lock)


class Authenticator:
    def __init__(self, database: Database, keyring: Keyring) -> None:
        self._database = database
        self._keyring = keyring
        self._known: LRUCache[bytes, _Known] = LRUCache(_CACHED_TOKENS)
        # Apart from `_known`, so that made-up tokens cannot push out real ones.
        self._refused_until: LRUCache[bytes, float] = LRUCache(_CACHED_TOKENS)
        # However many made-up tokens arrive, they occupy two connections.
        self._first_sights = asyncio.Semaphore(2)

    async def authenticate(self, token: str) -> Grant:
        token = token.strip()
        hashed = token_hash(token)
        known = self._known.get(hashed)
        if known and time.monotonic() < known.trusted_until:
            return known.grant
        if token_id(token) is None:
            raise InvalidTokenError
        self._refuse_again(hashed)
        async with known.refreshing if known else self._first_sights:
            known = self._known.get(hashed)
            if not known or time.monotonic() >= known.trusted_until:
                self._refuse_again(hashed)
                refused_until = time.monotonic() + TRUST_SECONDS
                try:
                    known = await self._look_up(hashed, known)
                except InvalidTokenError:
                    self._refused_until[hashed] = refused_until
                    raise
            return known.grant

    def _refuse_again(self, hashed: bytes) -> None:
        if time.monotonic() < self._refused_until.get(hashed, 0):
            raise InvalidTokenError

    async def _look_up(self, hashed: bytes, before: _Known | None) -> _Known:
        asked_at = time.monotonic()
        rows = await self._database.fetch(SQL["authenticate"], hashed)
        if not rows:
            self._known.pop(hashed, None)
            raise InvalidTokenError
        (row,) = rows
        if before and before.grant.tenant.id == row["id"]:
            keys = before.grant.tenant.keys
        else:
            keys = await TenantKeys.unwrap(self._keyring, row)
        if not hmac.compare_digest(row["proof"], keys.token_proof(hashed, row["permissions"])):
            raise InvalidTokenError
        tenant = Tenant(
            id=row["id"],
            name=row["name"],
            mode=Mode(row["mode"]),
            limits=Limits.from_row(row),
            retention=row["retention"],
            stored_bytes=row["stored_bytes"],
            keys=keys,
        )
        permissions = frozenset(each for each in Permission if each in row["permissions"])
        seconds = TRUST_SECONDS
        if row["time_left"] is not None:
            seconds = min(seconds, row["time_left"].total_seconds())
        known = _Known(Grant(tenant, row["token_id"], permissions), asked_at + seconds)
        self._known[hashed] = known
        return known
