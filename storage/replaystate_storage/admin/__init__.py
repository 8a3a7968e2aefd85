"""Administration: tenants, tokens, root keys and the audit log."""

from replaystate_storage.admin.audit import AuditLog
from replaystate_storage.admin.keys import RootKeys
from replaystate_storage.admin.session import Session
from replaystate_storage.admin.tenants import Tenants
from replaystate_storage.admin.tokens import Tokens


class Admin:
    """Made by `open_admin`. Each change commits together with its entry in the audit log.

    A request that names something unknown, or that would do harm, raises `RefusedError`.
    """

    def __init__(self, session: Session) -> None:
        self.tenants = Tenants(session)
        self.tokens = Tokens(session)
        self.keys = RootKeys(session)
        self.audit = AuditLog(session)
