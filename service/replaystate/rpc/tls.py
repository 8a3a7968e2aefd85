"""TLS and mutual TLS, from files that may be replaced while the service runs."""

import codecs
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import grpc
import structlog
from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_pem_private_key

from replaystate.rpc import metrics
from replaystate.rpc.addresses import StartupError

log = structlog.get_logger(__name__)


class Pems(NamedTuple):
    chain: bytes
    key: bytes
    client_ca: bytes | None


@dataclass(frozen=True)
class TlsFiles:
    certificate: Path
    key: Path
    client_ca: Path | None = None

    def read(self) -> Pems:
        client_ca = None if self.client_ca is None else read_pem(self.client_ca)
        return Pems(read_pem(self.certificate), read_pem(self.key), client_ca)

    def check(self, pems: Pems) -> datetime:
        """Return when the certificate expires, or raise `StartupError` if it cannot be served."""
        leaf = _certificates(pems.chain, self.certificate)[0]
        if pems.client_ca is not None:
            _certificates(pems.client_ca, self.client_ca)
        try:
            key = load_pem_private_key(pems.key, password=None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            raise StartupError(f"{self.key} holds no unencrypted PEM private key") from None
        if key.public_key() != leaf.public_key():
            raise StartupError(f"{self.key} is not the key of {self.certificate}")
        return leaf.not_valid_after_utc


class ReloadingCredentials:
    """Serves the last set of files that was valid, so a half-done renewal breaks nothing."""

    def __init__(self, files: TlsFiles) -> None:
        self._files = files
        self._seen = files.read()
        self._current = self._load(self._seen)
        self._offered = self._current
        self._problem = ""
        self.credentials = grpc.dynamic_ssl_server_credentials(
            self._current,
            self._fetch,  # type: ignore[arg-type]
            require_client_authentication=files.client_ca is not None,
        )

    def reload(self) -> None:
        try:
            pems = self._files.read()
            if pems != self._seen:
                self._current, self._seen = self._load(pems), pems
                log.info("tls_reloaded")
            self._problem = ""
        except StartupError as error:
            if str(error) != self._problem:
                self._problem = str(error)
                log.warning("tls_reload_failed", cause=self._problem)

    def _load(self, pems: Pems) -> grpc.ServerCertificateConfiguration:
        metrics.TLS_EXPIRY.set(self._files.check(pems).timestamp())
        return grpc.ssl_server_certificate_configuration([(pems.key, pems.chain)], pems.client_ca)

    def _fetch(self) -> grpc.ServerCertificateConfiguration | None:
        """gRPC calls this before each handshake, on a thread of its own. None means no change."""
        current = self._current
        if current is self._offered:
            return None
        self._offered = current
        return current


def read_pem(path: Path) -> bytes:
    try:
        return path.read_bytes().removeprefix(codecs.BOM_UTF8)
    except OSError as error:
        raise StartupError(f"cannot read {path}: {error.strerror}") from None


def _certificates(pem: bytes, path: Path | None) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        raise StartupError(f"{path} holds no PEM certificate") from None
