"""A real `replaystate serve` process, and short ways to call it.

with Service("--log-level", "debug") as service:
    prepared = service.prepare("thread", DEEPSEEK, request)
    service.capture("thread", DEEPSEEK, response, receipt=prepared.receipt)

Most tests should take the session's `service` fixture and a new `thread_id` instead.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import grpc
from google.rpc.error_details_pb2 import ErrorInfo
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub
from grpc_status import rpc_status
from prometheus_client.parser import text_string_to_metric_families

from replaystate.v1 import replaystate_pb2 as pb
from replaystate.v1.replaystate_pb2_grpc import ReplayStateServiceStub

COMMAND = [sys.executable, "-m", "replaystate"]
TIMEOUT = 60
CHANNEL_OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.enable_http_proxy", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 100),
    ("grpc.use_local_subchannel_pool", 1),
]


def target(wire, url, model, account=""):
    """`wire` is a name such as "openai_chat"."""
    return pb.Target(wire=f"WIRE_{wire.upper()}", url=url, model=model, account=account)


def encode(body):
    """Bytes pass as they are; anything else becomes JSON."""
    return body if isinstance(body, bytes) else json.dumps(body).encode()


def outcomes(prepared):
    """Return pairs such as ("restored", None) and ("demoted", "issuer_mismatch")."""
    return [
        (
            pb.Action.Name(outcome.action).removeprefix("ACTION_").lower(),
            pb.Reason.Name(outcome.reason).removeprefix("REASON_").lower()
            if outcome.reason
            else None,
        )
        for outcome in prepared.outcomes
    ]


def error_info(error):
    """Return the `ErrorInfo` of a failed call."""
    info = ErrorInfo()
    assert rpc_status.from_call(error).details[0].Unpack(info)
    return info


def refusal(call, *args, **options):
    """Make a call that must fail. Return its code's name, its reason and its metadata."""
    try:
        call(*args, **options)
    except grpc.RpcError as error:
        info = error_info(error)
        assert info.domain == "replaystate"
        return error.code().name, info.reason, dict(info.metadata)
    raise AssertionError("the call succeeded")


def free_addresses(count):
    with ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [f"127.0.0.1:{each.getsockname()[1]}" for each in sockets]


def wait_until(condition, timeout=TIMEOUT):
    """Poll until `condition()` is true, and return its value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still false after {timeout} s"
        time.sleep(0.05)
    return value


def run_cli(*args, env=None, **options):
    """Run `replaystate ARGS` and return the finished process, with its output as text."""
    options = {"text": True, "timeout": TIMEOUT} | options
    command = [*COMMAND, *map(str, args)]
    return subprocess.run(command, env=_environment(env), capture_output=True, **options)


class Service:
    """One server. Calls use the default tenant's token, return protobuf replies and raise
    `grpc.RpcError`.

    `args` go to `serve`. Without `database_url` it runs its embedded Postgres, and without
    `data_dir` in a temporary directory. A server with TLS needs the client's `credentials`.
    """

    def __init__(self, *args, database_url=None, data_dir=None, env=None, credentials=None):
        self._scratch = Path(tempfile.mkdtemp(prefix="replaystate-test-"))
        self._scratch.chmod(0o755)  # Under root, Postgres runs as another user.
        self.args = [str(arg) for arg in args]
        self.env = env
        self.credentials = credentials
        self.database_url = database_url
        self.data_dir = data_dir or self._scratch / "data"
        self.log_path = self._scratch / "serve.log"
        self.address, self.metrics_address, self.health_address = free_addresses(3)
        self.store_args = ["--data-dir", str(self.data_dir)]
        if database_url:
            self.store_args += ["--database-url", database_url]
        self.process = None

    def __enter__(self):
        try:
            self.start()
        except BaseException:
            self.close()
            raise
        return self

    def __exit__(self, *_):
        self.close()

    def replica(self, *args):
        """Return another server, not yet started, with the same database, keys and token."""
        assert self.database_url, "replicas need a database_url"
        return Service(
            *self.args,
            *args,
            database_url=self.database_url,
            data_dir=self.data_dir,
            env=self.env,
            credentials=self.credentials,
        )

    def start(self):
        """Start on the same data and ports as before, and wait until health says SERVING."""
        listen = ["--listen", self.address, "--metrics-listen", self.metrics_address]
        listen += ["--health-listen", self.health_address]
        with self.log_path.open("ab") as log:
            self.process = subprocess.Popen(
                [*COMMAND, "serve", *self.store_args, *listen, *self.args],
                env=_environment(self.env),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        wait_until(lambda: self.process.poll() is not None or self.health() == "SERVING")
        assert self.process.poll() is None, f"the service exited:\n{self.log()}"
        if self.credentials:
            self.channel = grpc.secure_channel(self.address, self.credentials, CHANNEL_OPTIONS)
        else:
            self.channel = grpc.insecure_channel(self.address, CHANNEL_OPTIONS)
        self.stub = ReplayStateServiceStub(self.channel)

    def stop(self, signal_number=signal.SIGTERM):
        """Signal the server and return its exit status."""
        self.process.send_signal(signal_number)
        try:
            return self.process.wait(TIMEOUT)
        finally:
            self.process.kill()
            self.process.wait()

    def kill(self):
        """SIGKILL. `start` brings it back."""
        self.stop(signal.SIGKILL)

    def restart(self):
        self.stop()
        self.start()

    def close(self):
        try:
            if (
                self.process
                and self.process.returncode == -signal.SIGKILL
                and not self.database_url
            ):
                self.start()  # Only a clean stop is sure to end the embedded Postgres.
            if self.process:
                self.stop()
        finally:
            shutil.rmtree(self._scratch, ignore_errors=True)

    @property
    def token(self):
        return (self.data_dir / "token").read_text().strip()

    def cli(self, *args):
        """Run an administrative command on this server's store, and return its output."""
        done = run_cli(*args, *self.store_args, env=self.env)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def create_tenant(self, name):
        """Return the new tenant's token."""
        return self.cli("tenant", "create", name)

    def call(self, method, /, **options):
        """Call any method by name. `token=""` sends none."""
        request, settings = self._request(method, **options)
        return getattr(self.stub, method)(request, **settings)

    def start_call(self, method, /, **options):
        """As `call`, but return a future."""
        request, settings = self._request(method, **options)
        return getattr(self.stub, method).future(request, **settings)

    def _request(self, method, /, *, token=None, metadata=(), timeout=TIMEOUT, **fields):
        token = self.token if token is None else token
        if token:
            metadata = (("authorization", f"Bearer {token}"), *metadata)
        return getattr(pb, f"{method}Request")(**fields), {"metadata": metadata, "timeout": timeout}

    def prepare(self, thread_id, target, request, **options):
        request = encode(request)
        return self.call("Prepare", thread_id=thread_id, target=target, request=request, **options)

    def capture(self, thread_id, target, response=None, *, events=(), **options):
        return self.call(
            "Capture",
            thread_id=thread_id,
            target=target,
            response=None if response is None else encode(response),
            events=[encode(event) for event in events],
            **options,
        )

    def recover(self, thread_id, target, receipt, http_status, error_body, **options):
        return self.call(
            "Recover",
            thread_id=thread_id,
            target=target,
            receipt=receipt,
            http_status=http_status,
            error_body=encode(error_body),
            **options,
        )

    def step(self, thread_id, provider, history, answer, **options):
        """Prepare `history` and capture `answer`, for a provider of `conversations`."""
        prepared = self.prepare(thread_id, provider.target, provider.request(*history), **options)
        response = provider.response(answer)
        self.capture(thread_id, provider.target, response, receipt=prepared.receipt, **options)
        return prepared

    def inspect(self, thread_id, **options):
        return self.call("InspectThread", thread_id=thread_id, **options)

    def delete_thread(self, thread_id, **options):
        self.call("DeleteThread", thread_id=thread_id, **options)

    def health(self, name=""):
        """Return "SERVING" or "NOT_SERVING", or None if the health port does not answer."""
        with grpc.insecure_channel(self.health_address, CHANNEL_OPTIONS) as channel:
            try:
                reply = HealthStub(channel).Check(HealthCheckRequest(service=name), timeout=5)
            except grpc.RpcError:
                return None
        return HealthCheckResponse.ServingStatus.Name(reply.status)

    def log(self):
        return self.log_path.read_text(errors="replace")

    def metrics(self):
        """Return the text of /metrics."""
        with closing(HTTPConnection(self.metrics_address, timeout=TIMEOUT)) as connection:
            connection.request("GET", "/metrics")
            return connection.getresponse().read().decode()

    def samples(self, name, /, **labels):
        """Return the samples of one metric that have these labels."""
        return [
            sample
            for family in text_string_to_metric_families(self.metrics())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]

    def metric(self, name, /, **labels):
        return sum(sample.value for sample in self.samples(name, **labels))


def _environment(extra):
    """A developer's own settings must not reach a test's processes."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(("REPLAYSTATE_", "OTEL_"))}
    return inherited | (extra or {})
