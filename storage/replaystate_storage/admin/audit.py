"""Reading the audit log."""

from dataclasses import dataclass
from datetime import datetime

from replaystate_storage.admin.session import Session
from replaystate_storage.sql import SQL


@dataclass(frozen=True)
class AuditEntry:
    id: int
    at: datetime
    actor: str
    """As the acting process named itself. Postgres fills in `at` and `database_role`."""
    database_role: str
    action: str
    tenant: str | None
    detail: str


class AuditLog:
    def __init__(self, session: Session) -> None:
        self._database = session.database

    async def read(
        self, *, tenant: str | None = None, before: int | None = None, limit: int = 100
    ) -> list[AuditEntry]:
        """The last `limit` entries with an id below `before`, oldest first."""
        rows = await self._database.fetch(SQL["read_audit_log"], tenant, before, limit)
        return [AuditEntry(**dict(row)) for row in reversed(rows)]
