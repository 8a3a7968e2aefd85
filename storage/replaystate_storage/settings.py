"""Where the store lives."""

import os
from dataclasses import dataclass, field
from pathlib import Path

import platformdirs


def default_data_dir() -> Path:
    """The user's data directory. Root's home is closed to Postgres, which cannot run as root."""
    if os.geteuid() == 0:
        return Path("/var/lib/replaystate")
    return platformdirs.user_data_path("replaystate")


@dataclass(frozen=True, kw_only=True)
class StoreSettings:
    """With both `database_url` and `keyring_file`, no data directory is used unless it is given."""

    data_dir: Path | None = None
    """Holds the embedded Postgres, the keyring and the first token."""
    database_url: str | None = field(default=None, repr=False)
    """A Postgres to use instead of the embedded one."""
    keyring_file: Path | None = None
    """Root keys to use instead of those in the data directory."""
    pool_size: int = 10
    pgbouncer: bool = False
    """Use no named prepared statements, as a pooler in transaction mode requires."""

    @property
    def directory(self) -> Path:
        return self.data_dir or default_data_dir()

    @property
    def uses_directory(self) -> bool:
        return bool(self.data_dir) or not (self.database_url and self.keyring_file)

    @property
    def keyring_path(self) -> Path:
        return self.keyring_file or self.directory / "keyring"

    @property
    def token_path(self) -> Path:
        """Where the first start leaves the token of the tenant `default`."""
        return self.directory / "token"
