"""A `replaystate serve` of the demo's own, in a directory that goes when it does."""

import json
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import grpc

from replaystate.v1 import replaystate_pb2 as pb
from replaystate.v1.replaystate_pb2_grpc import ReplayStateServiceStub

_ANY_PORT = "127.0.0.1:0"


class Service:
    def __init__(self, channel: grpc.Channel, token: str) -> None:
        self._stub = ReplayStateServiceStub(channel)
        self._metadata = (("authorization", f"Bearer {token}"),)

    def prepare(self, thread_id: str, target: pb.Target, body: bytes) -> pb.PrepareResponse:
        request = pb.PrepareRequest(thread_id=thread_id, target=target, request=body)
        return self._stub.Prepare(request, metadata=self._metadata)

    def capture(self, thread_id: str, target: pb.Target, receipt: bytes, answer: bytes) -> None:
        request = pb.CaptureRequest(
            thread_id=thread_id, target=target, receipt=receipt, response=answer
        )
        self._stub.Capture(request, metadata=self._metadata)


@contextmanager
def temporary_service() -> Iterator[Service]:
    # The user's own settings could point the demo at a real database.
    environment = {k: v for k, v in os.environ.items() if not k.startswith("REPLAYSTATE_")}
    with TemporaryDirectory(prefix="replaystate-demo-") as scratch:
        Path(scratch).chmod(0o711)  # Under root, Postgres runs as another user.
        data_dir = Path(scratch, "data")
        command = [sys.executable, "-P", "-m", "replaystate", "serve", f"--data-dir={data_dir}"]
        command += ["--listen", _ANY_PORT, "--metrics-listen", _ANY_PORT]
        with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as serve:
            try:
                address = _await_address(serve.stderr or ())
                with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
                    yield Service(channel, (data_dir / "token").read_text().strip())
            finally:
                serve.terminate()
                serve.communicate()


def _await_address(log: Iterable[str]) -> str:
    complaint = ""
    for line in log:
        with suppress(ValueError):
            entry = json.loads(line)
            if entry["event"] == "serving":
                return str(entry["listen"])
            continue
        complaint += line.removeprefix("Error: ")
    raise click.ClickException(f"the service did not start: {complaint.strip()}")
