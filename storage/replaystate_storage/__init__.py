"""Encrypted, multi-tenant storage of threads in Postgres. It knows no provider.

    async with open_store(settings, new_view=MyIndex) as store:
        tenant = (await store.authenticate(token)).tenant
        async with store.threads.open(tenant, "thread-1") as thread:
            index, prepared_at = thread.view, thread.now
        await store.threads.append(
            tenant, "thread-1", payload=payload, identity=id, lookup=lookup, prepared_at=prepared_at
        )

`open_admin` manages tenants, tokens and keys. Every error is a `StorageError`.
"""

from replaystate_storage.admin import Admin
from replaystate_storage.admin.tenants import Policy, PolicyChanges
from replaystate_storage.errors import (
    ConfigurationError,
    DataLossError,
    InvalidReceiptError,
    InvalidTokenError,
    LimitError,
    RefusedError,
    SchemaError,
    StorageError,
    ThreadDeletedError,
    UnavailableError,
    WrongKeyError,
)
from replaystate_storage.keyring import FileKeyring, Keyring
from replaystate_storage.opening import DEFAULT_CACHE_BYTES, migrate, open_admin, open_store
from replaystate_storage.schema import SCHEMA_VERSION
from replaystate_storage.settings import StoreSettings
from replaystate_storage.store import Stats, Store
from replaystate_storage.tenant import Grant, Limits, Mode, Permission, Tenant
from replaystate_storage.thread_state import MAX_RECORDS, View
from replaystate_storage.threads import OpenThread, Threads

__all__ = [
    "DEFAULT_CACHE_BYTES",
    "MAX_RECORDS",
    "SCHEMA_VERSION",
    "Admin",
    "ConfigurationError",
    "DataLossError",
    "FileKeyring",
    "Grant",
    "InvalidReceiptError",
    "InvalidTokenError",
    "Keyring",
    "LimitError",
    "Limits",
    "Mode",
    "OpenThread",
    "Permission",
    "Policy",
    "PolicyChanges",
    "RefusedError",
    "SchemaError",
    "Stats",
    "StorageError",
    "Store",
    "StoreSettings",
    "Tenant",
    "ThreadDeletedError",
    "Threads",
    "UnavailableError",
    "View",
    "WrongKeyError",
    "migrate",
    "open_admin",
    "open_store",
]
