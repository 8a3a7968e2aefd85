"""TLS and mutual TLS in the TypeScript and Go clients."""

import codecs

import grpc
import pytest
import trustme

from tests.clients.driver import DriverError
from tests.support.service import Service

pytestmark = [pytest.mark.toolchain, pytest.mark.parametrize("language", ["typescript", "go"])]

AUTHORITY = trustme.CA()


def identity_from(authority):
    return authority.issue_cert("client.test").private_key_and_cert_chain_pem.bytes().decode()


@pytest.fixture(scope="module")
def ca_file(tmp_path_factory):
    """As an editor on Windows saves it."""
    file = tmp_path_factory.mktemp("tls") / "ca.pem"
    file.write_bytes(codecs.BOM_UTF8 + AUTHORITY.cert_pem.bytes().replace(b"\n", b"\r\n"))
    return file


def serve(postgres, ca_file, *flags):
    pem = ca_file.with_name("server.pem")
    AUTHORITY.issue_cert("replicas.test").private_key_and_cert_chain_pem.write_to_path(pem)
    return Service(
        *("--tls-cert", pem, "--tls-key", pem, *flags),
        database_url=postgres.create_database(),
        credentials=grpc.ssl_channel_credentials(AUTHORITY.cert_pem.bytes()),
    )


@pytest.fixture(scope="module")
def secure(postgres, ca_file):
    with serve(postgres, ca_file) as service:
        yield service


@pytest.fixture(scope="module")
def mutual(postgres, ca_file):
    with serve(postgres, ca_file, "--tls-client-ca", ca_file) as service:
        yield service


@pytest.fixture
def check(launch, ca_file):
    def connect(service, works, name="replicas.test", trusted=True, identity=None):
        client = launch(
            service,
            REPLAYSTATE_ADDRESS=service.address.replace("127.0.0.1", name),
            REPLAYSTATE_CA_FILE=str(ca_file) if trusted else "",
        ).connect(timeout_ms=20_000 if works else 700, hosts=["127.0.0.1"] * 2, identity=identity)
        if works:
            assert client.call("CheckToken").tenant == "default"
        else:
            with pytest.raises(DriverError, match=r"^UnavailableError"):
                client.call("CheckToken")

    return connect


@pytest.mark.parametrize(
    ("name", "trusted", "works"),
    [("replicas.test", True, True), ("replicas.test", False, False), ("other.test", True, False)],
)
def test_a_name_gets_tls_and_is_verified(check, secure, name, trusted, works):
    check(secure, works, name, trusted)


@pytest.mark.parametrize("issuer", [AUTHORITY, trustme.CA(), None], ids=["ours", "other", "none"])
def test_mutual_tls_needs_a_certificate_from_the_authority(check, mutual, issuer):
    check(mutual, works=issuer is AUTHORITY, identity=issuer and identity_from(issuer))
