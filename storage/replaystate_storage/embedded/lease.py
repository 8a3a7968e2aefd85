"""One process's claim on the embedded Postgres. Four file locks coordinate all of them:

serve   exclusive, held by the one process that serves
leases  shared, held by every user; the keeper takes it exclusively to stop Postgres
keeper  exclusive, held by the keeper while it lives
turn    exclusive, held while starting a keeper or checking on it
"""

import fcntl
import json
import os
import re
import shutil
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from replaystate_storage.embedded import binaries, keeper
from replaystate_storage.embedded.account import Account
from replaystate_storage.embedded.cluster import Cluster
from replaystate_storage.embedded.keeper import try_lock
from replaystate_storage.errors import ConfigurationError
from replaystate_storage.files import explained, make_private_directory

# A socket's path is limited to about 100 bytes, and passes through a list, a URL and a shell.
_PLAIN_PATH = re.compile(r"[A-Za-z0-9/._-]{1,85}")
_OWN_FILES = ("postgres", "keyring", "token", "lost+found")
_START_SECONDS = 15  # To open the socket. Recovery after that takes as long as it takes.
_POLL_SECONDS = 0.02
_SETTINGS = {
    "listen_addresses": "",
    "port": "5432",
    "unix_socket_permissions": "0700",
    "fsync": "on",
    "log_checkpoints": "off",
}


class Lease:
    def __init__(self, data_dir: Path) -> None:
        self._directory = data_dir.resolve()
        self._cluster = Cluster(self._directory / "postgres")
        self._log = self._directory / "postgres.log"
        self._locks = self._directory / "postgres.locks"
        self._held = ExitStack()
        self._is_leased = False

    def acquire(self, *, create: bool, serve: bool) -> Path:
        """Wait until Postgres is ready, and return its socket's directory."""
        with explained(f"use the data directory {self._directory}"):
            if not create and self._cluster.major_version() is None:
                raise ConfigurationError(
                    f"there is no database in {self._directory}; give the --data-dir or "
                    "--database-url that `replaystate serve` uses"
                )
            account = Account.for_cluster(self._cluster.path)
            self._prepare_directory(account)
            if serve and not try_lock(self._held.enter_context(self._open("serve")), fcntl.LOCK_EX):
                raise ConfigurationError(
                    f"another `replaystate serve` is using {self._directory}; stop it, or give "
                    "each its own --data-dir, or share one Postgres with --database-url"
                )
            fcntl.flock(self._held.enter_context(self._open("leases")), fcntl.LOCK_SH)
            self._is_leased = True
            with self._turn() as turn, self._open("keeper") as keeper_lock:
                if try_lock(keeper_lock, fcntl.LOCK_EX):
                    self._start_keeper(account, turn, keeper_lock)
            return self._wait_until_ready()

    def release(self) -> None:
        """If this was the last lease, return only when Postgres has stopped."""
        self._held.close()
        if not self._is_leased or not self._locks.exists():
            return
        with self._turn():
            while not self._has_other_leases():
                if self._can_lock("keeper", fcntl.LOCK_EX):
                    self._cluster.stop()  # In case the keeper was killed.
                    return
                time.sleep(_POLL_SECONDS)

    def _prepare_directory(self, account: Account) -> None:
        if "\n" in str(self._directory) or "\r" in str(self._directory):
            raise ConfigurationError("Postgres cannot use a data directory with a line break")
        if obstacle := account.obstacle(self._directory.parent):
            raise ConfigurationError(
                f"Postgres cannot run as root, and its user {account.name} cannot pass through "
                f"{obstacle} to reach {self._directory}; choose a --data-dir outside {obstacle}, "
                "or run as an ordinary user"
            )
        make_private_directory(self._directory)
        if account.obstacle(self._directory):
            if not all(entry.name.startswith(_OWN_FILES) for entry in self._directory.iterdir()):
                raise ConfigurationError(
                    f"Postgres's user {account.name} cannot enter {self._directory}, and opening "
                    "it would expose the other files there; give a --data-dir of its own"
                )
            mode = stat.S_IMODE(self._directory.stat().st_mode)
            self._directory.chmod(mode | stat.S_IXGRP | stat.S_IXOTH)
        make_private_directory(self._locks)

    def _start_keeper(self, account: Account, turn: int, keeper_lock: int) -> None:
        self._cluster.stop()
        version = self._cluster.major_version()
        found = binaries.find(account, version)
        run_dir = self._make_run_directory()
        try:
            programs = found.reachable_by(account, run_dir)
            account.take_over(run_dir)
            if version is None:
                # It keeps the turn, should this process be killed while it works.
                self._cluster.create(programs, account, pass_fds=[turn])
            account.take_over(self._cluster.path)
        except BaseException:
            shutil.rmtree(run_dir, ignore_errors=True)
            raise
        settings = _SETTINGS | {"unix_socket_directories": str(run_dir)}
        orders = {
            "command": [
                *(str(programs / "postgres"), "-D", str(self._cluster.path)),
                *(f"--{name}={value}" for name, value in settings.items()),
            ],
            "options": account.process_options,
            "leases": str(self._locks / "leases"),
            "keeper_lock": keeper_lock,
            "run_dir": str(run_dir),
        }
        flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND
        with os.fdopen(os.open(self._log, flags, 0o600), "wb") as log:
            subprocess.run(
                [sys.executable, "-I", "-S", keeper.__file__, json.dumps(orders)],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[keeper_lock],
                cwd="/",
                start_new_session=True,  # Ctrl-C must not reach Postgres before the drain.
            )

    def _make_run_directory(self) -> Path:
        """For the socket, and for a copy of the binaries where one is needed."""
        path = self._directory / "postgres.run"
        if not _PLAIN_PATH.fullmatch(str(path)):
            # TMPDIR may be long, or closed to Postgres's user.
            return Path(tempfile.mkdtemp(prefix="replaystate-", dir="/tmp"))
        shutil.rmtree(path, ignore_errors=True)
        path.mkdir(mode=0o700)
        return path

    def _wait_until_ready(self) -> Path:
        give_up_at = time.monotonic() + _START_SECONDS
        while not ((server := self._cluster.server()) and server.is_ready):
            if server is None and time.monotonic() > give_up_at:
                tail = "\n".join(self._log.read_text(errors="replace").splitlines()[-4:])
                raise ConfigurationError(f"Postgres does not start. {self._log} ends:\n{tail}")
            time.sleep(_POLL_SECONDS)
        return server.socket_dir

    def _has_other_leases(self) -> bool:
        is_locked = not self._can_lock("leases", fcntl.LOCK_EX)
        return is_locked and self._can_lock("leases", fcntl.LOCK_SH)

    def _can_lock(self, name: str, kind: int) -> bool:
        with self._open(name) as descriptor:
            return try_lock(descriptor, kind)

    @contextmanager
    def _turn(self) -> Iterator[int]:
        with self._open("turn") as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            yield descriptor

    @contextmanager
    def _open(self, name: str) -> Iterator[int]:
        descriptor = os.open(self._locks / name, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
