"""What the sections share: one Postgres, the service on it, and the worker processes."""

import functools
import json
import os
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import grpc

from bench import floors, timing
from replaystate.v1.replaystate_pb2_grpc import ReplayStateServiceStub
from tests.support.postgres import LocalPostgres, sql
from tests.support.service import CHANNEL_OPTIONS, Service

ROOT = Path(__file__).parent.parent
TOOLS = ROOT / ".tools"
PEERS_PYTHON = TOOLS / "peers/bin/python"

_NO_TELEMETRY = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OTEL_SDK_DISABLED": "true",
}


@dataclass(frozen=True)
class Scale:
    """With `divisor` above one, every size shrinks: enough to show that the benchmark works."""

    rounds: int = 10
    steps: int = 11
    divisor: int = 1

    def __call__(self, size):
        return max(2, size // self.divisor)


TINY = Scale(rounds=2, steps=1, divisor=500)


class Worker:
    def __init__(self, command, env):
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("REPLAYSTATE_")}
        self._process = subprocess.Popen(
            command,
            cwd=ROOT,
            env=inherited | _NO_TELEMETRY | {"NO_PROXY": "127.0.0.1"} | env,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def ask(self, **question):
        print(json.dumps(question), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"{self._process.args} exited")
        return json.loads(line)

    def close(self):
        self._process.communicate()


class FloorServer:
    """Has as much of a `Service` as a side uses."""

    token = floors.TOKEN

    def __init__(self, worker):
        self.restart = worker.ask
        self.address = worker.ask()
        self.channel = grpc.insecure_channel(self.address, CHANNEL_OPTIONS)
        self.stub = ReplayStateServiceStub(self.channel)


class Rig(ExitStack):
    """Starts each part when it is first used, and stops them all at the end."""

    def __init__(self, scale, recordings=None, plot=None):
        super().__init__()
        self.scale = scale
        self.recordings = recordings
        self.plot = plot
        self._floors = {}

    @functools.cached_property
    def postgres(self):
        postgres = self.enter_context(closing(LocalPostgres()))
        for setting in ("fsync", "synchronous_commit"):
            assert sql(postgres.url(), f"SHOW {setting}")[0][0] == "on", setting
        return postgres

    @functools.cached_property
    def service(self):
        return self.enter_context(self.new_service())

    @functools.cached_property
    def peers(self):
        command = [PEERS_PYTHON, "-m", "bench.workers.peers", self.postgres.create_database()]
        return self.worker(command)

    def floor(self, name):
        if name not in self._floors:
            command = [sys.executable, "-m", "bench.floors", name, self.postgres.create_database()]
            self._floors[name] = FloorServer(self.worker(command))
        return self._floors[name]

    def new_service(self):
        """A context manager for a service on a new database."""
        return _running(Service(database_url=self.postgres.create_database()))

    def replica(self, *args):
        """A context manager for another replica of `service`."""
        return _running(self.service.replica(*args))

    def worker(self, command, **env):
        return self.enter_context(closing(Worker(command, env)))

    async def alternate(self, sides, turns, rounds=None):
        rounds = rounds if rounds and self.scale.divisor == 1 else self.scale.rounds
        return await timing.alternate(sides, self.scale(turns), rounds, self.scale.steps)


@contextmanager
def _running(service):
    with service:
        try:
            yield service
        except Exception as error:
            error.add_note(f"The log of the service at {service.address}:\n{service.log()}")
            raise
