"""A small process that runs Postgres for as long as anyone holds a lease on it.

Leases are shared file locks, which the kernel drops however their holders end. So Postgres stops
even after the service was killed. This file runs as a script, on the standard library alone.
"""

import fcntl
import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from typing import Any

_POLL_SECONDS = 0.05
_RESTART_SECONDS = 0.3


def keep(
    command: list[str], options: dict[str, Any], leases: str, keeper_lock: int, run_dir: str
) -> None:
    # A supervisor may signal every process at once. The service still has calls to drain.
    signal.signal(signal.SIGTERM, lambda *_: None)
    lease_lock = os.open(leases, os.O_RDONLY)
    postgres = subprocess.Popen(command, **options)
    while not try_lock(lease_lock, fcntl.LOCK_EX):
        time.sleep(_POLL_SECONDS)
        if postgres.poll() is not None:
            time.sleep(_RESTART_SECONDS)
            postgres = subprocess.Popen(command, **options)
    while postgres.poll() is None:
        postgres.send_signal(signal.SIGINT)  # Fast shutdown. It may be missed during start-up.
        with suppress(subprocess.TimeoutExpired):
            postgres.wait(1)
    shutil.rmtree(run_dir, ignore_errors=True)
    os.close(keeper_lock)  # First, so that whoever waits for a lease finds no keeper.


def try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


if __name__ == "__main__":
    if os.fork() == 0:  # It may outlive its parent, which then has nothing to wait for.
        keep(**json.loads(sys.argv[1]))
