"""The operating system's account that runs Postgres, which refuses to run as root."""

import os
import pwd
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from replaystate_storage.errors import ConfigurationError


@dataclass(frozen=True)
class Account:
    name: str
    uid: int
    gid: int

    @classmethod
    def for_cluster(cls, cluster: Path) -> Self:
        """This process's own. For root: the cluster's owner, or else `postgres` or `nobody`."""
        if os.geteuid() != 0:
            return cls(f"user {os.geteuid()}", os.geteuid(), os.getegid())
        if cluster.exists() and (owner := cluster.stat()).st_uid != 0:
            with suppress(KeyError):
                return cls(pwd.getpwuid(owner.st_uid).pw_name, owner.st_uid, owner.st_gid)
        for name in ("postgres", "nobody"):
            with suppress(KeyError):
                entry = pwd.getpwnam(name)
                return cls(name, entry.pw_uid, entry.pw_gid)
        raise ConfigurationError(
            "Postgres cannot run as root, and this machine has no user postgres or nobody"
        )

    @property
    def is_foreign(self) -> bool:
        return self.uid != os.geteuid()

    @property
    def process_options(self) -> dict[str, Any]:
        """For `subprocess`. The environment is bare: the caller's may hold secrets and PG*."""
        kept = ("PATH", "LD_LIBRARY_PATH", "TZ")
        environment = {name: os.environ[name] for name in kept if name in os.environ}
        identity = {"user": self.uid, "group": self.gid, "extra_groups": []}
        return {"env": environment | {"LC_ALL": "C"}, "cwd": "/"} | (
            identity if self.is_foreign else {}
        )

    def obstacle(self, path: Path) -> Path | None:
        """The first existing part of `path` that this account cannot enter or run."""
        if not self.is_foreign:
            return None
        # Asking the kernel takes in ACLs and security modules, which mode bits do not show.
        script = (
            'i=0; for p; do [ ! -e "$p" ] || [ -x "$p" ] || { echo $i; break; }; i=$((i+1)); done'
        )
        parts = [*reversed(path.parents), path]
        command: list[str | Path] = ["/bin/sh", "-c", script, "sh", *parts]
        index = subprocess.check_output(command, **self.process_options).strip()
        return parts[int(index)] if index else None

    def take_over(self, directory: Path) -> None:
        """Make a directory this account's own, and private."""
        if self.is_foreign and directory.stat().st_uid != self.uid:
            # The directory last: until then the account cannot plant links in it.
            for path in [*directory.rglob("*"), directory]:
                os.chown(path, self.uid, self.gid, follow_symlinks=False)
        directory.chmod(0o700)
