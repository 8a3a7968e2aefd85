"""Addresses, tokens and TLS, from arguments or the environment."""

import ipaddress
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import grpc

from .errors import ConfigurationError

DEFAULT_PORT = 50051
FilePath = str | os.PathLike[str]


@dataclass(frozen=True)
class Tls:
    """PEM files for a TLS connection.

    Attributes:
        ca_file: The authorities to trust, instead of the public ones.
        cert_file: The client's certificate chain, for mutual TLS.
        key_file: The key of that certificate.
        server_name: The name in the service's certificate, if it is not the address's host.
    """

    ca_file: FilePath | None = None
    cert_file: FilePath | None = None
    key_file: FilePath | None = None
    server_name: str | None = None

    def credentials(self) -> grpc.ChannelCredentials:
        if bool(self.cert_file) != bool(self.key_file):
            raise ConfigurationError("mutual TLS needs both cert_file and key_file")
        files = (self.ca_file, self.key_file, self.cert_file)
        return grpc.ssl_channel_credentials(*(_read(file) if file else None for file in files))


@dataclass(frozen=True)
class Address:
    """One configured address. Its host may stand for several replicas."""

    host: str
    port: int
    tls: Tls | None

    def join(self, host: str) -> str:
        return f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"


def addresses(given: str | Sequence[str] | None, tls: Tls | None) -> list[Address]:
    if given is None:
        given = _environment("ADDRESS") or f"127.0.0.1:{DEFAULT_PORT}"
    if tls is None and (ca_file := _environment("CA_FILE")):
        tls = Tls(ca_file)
    texts = [text.strip() for text in (given.split(",") if isinstance(given, str) else given)]
    if not any(texts):
        raise ConfigurationError("the list of addresses is empty")
    return [_address(text, tls) for text in texts if text]


def _address(text: str, tls: Tls | None) -> Address:
    wrong = ConfigurationError(
        f"an address is HOST:PORT, http://HOST:PORT or https://HOST:PORT, not {text!r}"
    )
    try:
        url = urlsplit(text if "://" in text else f"//{text}")
        host, port = url.hostname, url.port or (443 if url.scheme == "https" else DEFAULT_PORT)
    except ValueError:
        raise wrong from None
    if not host or url.scheme not in ("", "http", "https") or url.path.strip("/"):
        raise wrong
    # The token and restored state leave the machine in the clear only on request.
    plain = url.scheme == "http" or (not url.scheme and tls is None and _is_loopback(host))
    return Address(host, port, None if plain else tls or Tls())


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Token:
    """The tenant token, as call metadata."""

    def __init__(self, token: str | None, file: FilePath | None) -> None:
        if token is None and file is None:
            token, file = _environment("TOKEN"), _environment("TOKEN_FILE")
        self._file = None if token else file
        if not token and not file:
            raise ConfigurationError(
                "no token: pass token or token_file, or set REPLAYSTATE_TOKEN or"
                " REPLAYSTATE_TOKEN_FILE"
            )
        self.metadata = _bearer(token) if token else ()
        self.reload()

    def reload(self) -> None:
        """Reads the file again, since a mounted secret changes when the token is rotated."""
        if self._file:
            self.metadata = _bearer(_read(self._file).decode(errors="replace"))


def _bearer(token: str) -> tuple[tuple[str, str], ...]:
    token = token.removeprefix("\ufeff").strip()
    if not re.fullmatch(r"[!-~]+", token):
        raise ConfigurationError("the token must be one word of printable ASCII")
    return (("authorization", f"Bearer {token}"),)


def _environment(name: str) -> str | None:
    return os.environ.get(f"REPLAYSTATE_{name}", "").strip() or None


def _read(file: FilePath) -> bytes:
    try:
        return Path(file).expanduser().read_bytes()
    except OSError as error:
        raise ConfigurationError(f"cannot read {file}: {error.strerror}") from None
