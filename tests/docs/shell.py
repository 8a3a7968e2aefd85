"""Runs the manual's shell blocks."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from replaystate_storage.embedded import binaries
from replaystate_storage.embedded.account import Account


class Shell:
    """Has `replaystate` and Postgres's programs on its path, and only the given variables."""

    def __init__(self, directory, **variables):
        postgres = binaries.find(Account.for_cluster(directory / "cluster")).directory
        path = os.pathsep.join(map(str, [Path(sys.executable).parent, postgres, os.defpath]))
        env = {name: str(value) for name, value in variables.items()} | {"PATH": path}
        self._options = {"cwd": directory, "env": env, "text": True}

    def __call__(self, script):
        done = subprocess.run(["sh", "-ec", script], capture_output=True, **self._options)
        assert done.returncode == 0, done.stderr
        return done.stdout

    @contextmanager
    def running(self, script):
        """For a command that goes on until it is stopped. Gives its first line on stderr."""
        options = self._options | {"stderr": subprocess.PIPE, "start_new_session": True}
        with subprocess.Popen(["sh", "-ec", script], **options) as process:
            try:
                yield process.stderr.readline()
            finally:
                os.killpg(process.pid, signal.SIGTERM)
                process.communicate()
