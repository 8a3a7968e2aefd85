"""The options that describe a service, which `serve` and `doctor` share."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from replaystate.cli.settings import Command, file_setting
from replaystate.rpc.tls import TlsFiles

T = TypeVar("T")

DEFAULT_ADDRESS = "127.0.0.1:50051"


def profiles_option(command: Command) -> Command:
    return file_setting("--profiles", "Adds to or overrides the provider profiles.")(command)


def tls_options(command: Callable[..., T]) -> Callable[..., T]:
    """Add the server's TLS options to a command, which gets them as `tls: TlsFiles | None`."""

    @file_setting("--tls-cert", "The server's PEM certificate chain.")
    @file_setting("--tls-key", "The server's PEM private key.")
    @file_setting("--tls-client-ca", "Require client certificates signed by one of these.")
    @functools.wraps(command)
    def with_files(
        *,
        tls_cert: Path | None,
        tls_key: Path | None,
        tls_client_ca: Path | None,
        **options: object,
    ) -> T:
        if tls_cert and tls_key:
            return command(tls=TlsFiles(tls_cert, tls_key, tls_client_ca), **options)
        if tls_cert or tls_key or tls_client_ca:
            raise click.UsageError("TLS needs both --tls-cert and --tls-key.")
        return command(tls=None, **options)

    return with_files
