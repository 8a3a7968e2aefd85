"""Issuing, rotating and revoking tokens. A token is shown once, and stored only as a hash."""

import re
from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import datetime, timedelta

from asyncpg import Record

from replaystate_storage.admin.session import Change, Session, unknown_tenant
from replaystate_storage.authentication import new_token, token_hash, token_id
from replaystate_storage.errors import RefusedError
from replaystate_storage.sql import SQL
from replaystate_storage.tenant import Permission, TenantKeys

_MAX_LABEL = 200


@dataclass(frozen=True)
class TokenInfo:
    id: str
    tenant: str
    label: str
    permissions: list[str]
    status: str
    """`active`, `expired` or `revoked`."""
    created_at: datetime
    expires_at: datetime | None


class Tokens:
    """Where a method takes a token's id, the whole token does as well."""

    def __init__(self, session: Session) -> None:
        self._session = session

    async def create(
        self,
        tenant: str,
        permissions: Collection[Permission] = (Permission.REPLAY,),
        *,
        label: str = "",
        lifetime: timedelta | None = None,
    ) -> str:
        async with self._session.change() as change:
            return await issue(change, tenant, permissions, label, lifetime)

    async def rotate(self, old: str, *, overlap: timedelta) -> str:
        """Return a token with the same rights and lifetime. The old one ends after `overlap`."""
        async with self._session.change() as change:
            row = await _find(change, old)
            if row["status"] == "revoked":
                raise RefusedError(f"token {row['id']} is revoked; create a new one instead")
            lifetime = row["lifetime"]
            token = await issue(change, row["tenant"], row["permissions"], row["label"], lifetime)
            await change.connection.execute(SQL["expire_token"], row["id"], overlap)
            await change.audit(
                "token.rotate", row["tenant"], id=row["id"], successor=token_id(token)
            )
            return token

    async def revoke(self, token: str) -> str:
        """Return the token's id."""
        async with self._session.change() as change:
            row = await _find(change, token)
            await change.connection.execute(SQL["revoke_token"], row["id"])
            await change.audit("token.revoke", row["tenant"], id=row["id"])
            return str(row["id"])

    async def list(self, tenant: str | None = None) -> list[TokenInfo]:
        rows = await self._session.database.fetch(SQL["list_tokens"], tenant, None)
        if tenant is not None and not rows:  # A tenant is made with a token, and tokens stay.
            raise unknown_tenant(tenant)
        return [TokenInfo(*(row[field.name] for field in fields(TokenInfo))) for row in rows]


async def issue(
    change: Change,
    tenant: str,
    permissions: Collection[str],
    label: str = "",
    lifetime: timedelta | None = None,
) -> str:
    if not permissions:
        raise RefusedError("a token needs at least one permission")
    if len(label) > _MAX_LABEL or not label.isprintable():
        raise RefusedError(f"a label is at most {_MAX_LABEL} printable characters")
    row = await change.tenant(tenant)
    keys = await TenantKeys.unwrap(change.keyring, row)
    token = new_token()
    hashed, names = token_hash(token), sorted({str(name) for name in permissions})
    proof = keys.token_proof(hashed, names)
    await change.connection.execute(
        SQL["create_token"], token_id(token), row["id"], hashed, proof, label, names, lifetime
    )
    await change.audit("token.create", tenant, id=token_id(token), permissions=",".join(names))
    return token


async def _find(change: Change, token_or_id: str) -> Record:
    wanted = token_id(token_or_id) or token_or_id
    if not re.fullmatch(r"[0-9a-f]{12}", wanted):  # It may be most of a secret: do not quote it.
        raise RefusedError("that is neither a token nor a token's id")
    row = await change.connection.fetchrow(SQL["list_tokens"], None, wanted)
    if row is None:
        raise RefusedError(f"there is no token {wanted}")
    return row
