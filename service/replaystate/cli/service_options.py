"""The options that `serve` and `doctor` share, and the types of settings."""

import functools
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from replaystate.cli.store_options import setting
from replaystate.rpc.tls import TlsFiles

T = TypeVar("T")

DEFAULT_ADDRESS = "127.0.0.1:50051"


def trimmed(text: str) -> str:
    return text.removeprefix("\ufeff").strip()


def file_path(text: str) -> Path:
    return Path(trimmed(text)).expanduser()


profiles_option = setting(
    "--profiles", "Adds to or overrides the provider profiles.", type=file_path, metavar="FILE"
)


def tls_options(command: Callable[..., T]) -> Callable[..., T]:
    """Add the server's TLS options to a command, which gets them as `tls: TlsFiles | None`."""

    @setting("--tls-cert", "The server's PEM certificate chain.", type=file_path, metavar="FILE")
    @setting("--tls-key", "The server's PEM private key.", type=file_path, metavar="FILE")
    @setting(
        "--tls-client-ca",
        "Require client certificates signed by one of these.",
        type=file_path,
        metavar="FILE",
    )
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
