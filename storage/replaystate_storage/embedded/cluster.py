"""The files of one Postgres cluster, and what they say about its server."""

import os
import shutil
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from replaystate_storage.embedded.account import Account
from replaystate_storage.errors import ConfigurationError
from replaystate_storage.files import sync_directory

_INITDB_OPTIONS = (
    "--username=postgres",
    "--encoding=UTF8",
    "--no-locale",
    "--data-checksums",
    "--auth-local=trust",  # The socket's directory is private.
    "--auth-host=reject",
)
_STOP_SECONDS = 60


@dataclass(frozen=True)
class Server:
    pid: int
    socket_dir: Path
    is_ready: bool


@dataclass(frozen=True)
class Cluster:
    path: Path

    def major_version(self) -> int | None:
        """None if there is no cluster yet."""
        try:
            return int((self.path / "PG_VERSION").read_text().partition(".")[0])
        except FileNotFoundError:
            return None

    def create(self, binaries: Path, account: Account, pass_fds: Sequence[int] = ()) -> None:
        """Run initdb beside the final place, so that a cluster is either whole or absent."""
        draft = self.path.with_name(f"{self.path.name}.new")
        shutil.rmtree(draft, ignore_errors=True)
        draft.mkdir()
        account.take_over(draft)
        done = subprocess.run(
            [binaries / "initdb", *_INITDB_OPTIONS, "--no-instructions", "--pgdata", draft],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            pass_fds=pass_fds,
            **account.process_options,
        )
        if done.returncode:
            shutil.rmtree(draft, ignore_errors=True)
            reason = done.stderr.decode(errors="replace").strip()
            raise ConfigurationError(f"initdb failed: {reason}")
        draft.rename(self.path)
        sync_directory(self.path.parent)

    def server(self) -> Server | None:
        """The running server. Its socket is the proof: after a crash, its pid may be another's."""
        try:
            pid, home, _, port, socket_dir, _, _, status = self._pid_file.read_bytes().splitlines()
            if not self.path.samefile(os.fsdecode(home)):
                return None  # This is a copy of a cluster that was running.
            directory = Path(os.fsdecode(socket_dir))
            with socket.socket(socket.AF_UNIX) as probe:
                probe.connect(str(directory / f".s.PGSQL.{int(port)}"))
        except (ValueError, FileNotFoundError, ConnectionRefusedError):
            return None
        return Server(int(pid), directory, status.strip() == b"ready")

    def stop(self) -> None:
        """Stop a server that has no keeper, or forget one that is dead."""
        if server := self.server():
            with suppress(ProcessLookupError):
                os.kill(server.pid, signal.SIGINT)
            give_up_at = time.monotonic() + _STOP_SECONDS
            while self.server():
                if time.monotonic() > give_up_at:
                    raise ConfigurationError(f"another Postgres is running on {self.path}")
                time.sleep(0.05)
        # Should one of its processes linger, Postgres still detects that by its shared memory.
        self._pid_file.unlink(missing_ok=True)

    @property
    def _pid_file(self) -> Path:
        return self.path / "postmaster.pid"
