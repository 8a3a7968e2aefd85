"""How commands call a running service. The settings are those of the clients."""

import functools
import ipaddress
import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any, TypeVar

import click
import grpc

from replaystate.cli.output import safe
from replaystate.cli.service_options import DEFAULT_ADDRESS
from replaystate.cli.settings import file_setting, setting, trimmed
from replaystate.cli.store_options import data_dir_option
from replaystate.rpc.addresses import Address, StartupError
from replaystate.rpc.tls import read_pem
from replaystate.v1.replaystate_pb2 import CheckTokenRequest, CheckTokenResponse
from replaystate.v1.replaystate_pb2_grpc import ReplayStateServiceStub
from replaystate_storage import StoreSettings

T = TypeVar("T")

TIMEOUT_SECONDS = 60


@dataclass(frozen=True)
class Connection:
    address: str
    token: str | None = field(repr=False)
    token_file: Path | None
    ca_file: Path | None
    client_cert: Path | None
    client_key: Path | None
    server_name: str | None
    data_dir: Path | None

    @contextmanager
    def channel(self) -> Iterator[grpc.Channel]:
        """A call that fails in the block ends the command with its message."""
        try:
            with self._open() as channel:
                yield channel
        except StartupError as error:
            raise click.ClickException(safe(error)) from None
        except grpc.RpcError as error:
            problem = f"{error.code().name}: {error.details()}"
            if not error.trailing_metadata() and error.code() is grpc.StatusCode.UNAVAILABLE:
                advice = "Start `replaystate serve`, or set --address"
                problem = f"no service answers at {self.address}. {advice}. ({problem})"
            raise click.ClickException(safe(problem)) from None

    def call(self, channel: grpc.Channel, method: str, request: object) -> Any:
        invoke = getattr(ReplayStateServiceStub(channel), method)
        metadata = [("authorization", f"Bearer {self._read_token()}")]
        return invoke(request, metadata=metadata, timeout=TIMEOUT_SECONDS)

    def check_token(self, channel: grpc.Channel) -> CheckTokenResponse:
        grant: CheckTokenResponse = self.call(channel, "CheckToken", CheckTokenRequest())
        return grant

    @property
    def has_token(self) -> bool:
        if self.token or self.token_file:
            return True
        return self._may_use_first_token() and os.access(self._first_token, os.R_OK)

    @property
    def _first_token(self) -> Path:
        return StoreSettings(data_dir=self.data_dir).token_path

    def _may_use_first_token(self) -> bool:
        """This machine's own token has every permission, so no other host gets it unasked."""
        return bool(self.data_dir) or _is_loopback(self._endpoint()[1].host)

    def _read_token(self) -> str:
        if not (self.token or self.token_file or self._may_use_first_token()):
            problem = f"{self.address} needs a token. Set --token-file or REPLAYSTATE_TOKEN"
            raise click.ClickException(safe(problem))
        path = self.token_file or self._first_token
        try:
            token = trimmed(self.token or path.read_text("utf-8", "replace"))
        except OSError as error:
            advice = "Set --token-file, --data-dir or REPLAYSTATE_TOKEN"
            problem = f"cannot read a token from {path}: {error.strerror}. {advice}"
            raise click.ClickException(safe(problem)) from None
        if not re.fullmatch("[!-~]+", token):
            raise click.ClickException("the token must be one word of printable ASCII")
        return token

    def _endpoint(self) -> tuple[str, Address]:
        """The scheme, if any, and the address. Of a list of replicas, any one will do."""
        scheme, _, rest = trimmed(self.address.partition(",")[0]).rpartition("://")
        host = rest.rstrip("/")
        if not re.search(r"(^|:)\d+$", host):
            host += ":443" if scheme == "https" else f":{Address.parse(DEFAULT_ADDRESS).port}"
        try:
            return scheme, Address.parse(host)
        except ValueError as error:
            raise StartupError(f"--address: {error}") from None

    def _open(self) -> grpc.Channel:
        scheme, address = self._endpoint()
        options: list[tuple[str, object]] = [
            ("grpc.max_receive_message_length", -1),
            ("grpc.enable_http_proxy", 0),
        ]
        # A token leaves the machine in the clear only on request.
        if scheme == "http" or (_is_loopback(address.host) and not scheme and not self.ca_file):
            return grpc.insecure_channel(str(address), options)
        if bool(self.client_cert) != bool(self.client_key):
            raise StartupError("mutual TLS needs both --client-cert and --client-key")
        if self.server_name:
            options.append(("grpc.ssl_target_name_override", self.server_name))
        files = (self.ca_file, self.client_key, self.client_cert)
        pems = [read_pem(path) if path else None for path in files]
        return grpc.secure_channel(str(address), grpc.ssl_channel_credentials(*pems), options)


def _is_loopback(host: str) -> bool:
    """By its spelling alone: a name that resolves to loopback now may not when gRPC asks."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def connection_options(command: Callable[..., T]) -> Callable[..., T]:
    """Add the connection's options to a command, which gets them as `connection: Connection`."""

    @setting(
        "--address",
        "The service. Beyond loopback it uses TLS, unless it starts with http://.",
        default=DEFAULT_ADDRESS,
        metavar="HOST:PORT",
    )
    @setting(
        "--token", "A tenant's token. Prefer the variable: others can see flags.", metavar="TOKEN"
    )
    @file_setting("--token-file", "Holds a tenant's token.", show_default="DIR/token, on loopback")
    @file_setting("--ca-file", "Use TLS, and trust these authorities.")
    @file_setting("--client-cert", "The certificate chain for mutual TLS.")
    @file_setting("--client-key", "The key for mutual TLS.")
    @setting("--server-name", "The certificate's name, if it is not the host.", metavar="NAME")
    @data_dir_option
    @functools.wraps(command)
    def with_connection(**options: Any) -> T:
        source = click.get_current_context().get_parameter_source
        if source("token_file") is click.ParameterSource.COMMANDLINE is not source("token"):
            options["token"] = None  # A flag wins over a variable.
        connection = Connection(
            **{each.name: options.pop(each.name) for each in fields(Connection)}
        )
        return command(connection=connection, **options)

    return with_connection
