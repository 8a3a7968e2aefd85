import grpc
import pytest
import trustme

from replaystate_client import (
    AuthenticationError,
    Client,
    ConfigurationError,
    Tls,
    UnavailableError,
)
from replaystate_client._settings import addresses
from tests.support.service import Service, free_addresses


@pytest.mark.parametrize(
    ("text", "host", "port", "secure"),
    [
        (None, "127.0.0.1", 50051, False),
        (" localhost:7\r\n", "localhost", 7, False),
        ("[::1]:7", "::1", 7, False),
        ("replay.example", "replay.example", 50051, True),
        ("10.0.0.1:7", "10.0.0.1", 7, True),
        ("http://replay.example:7/", "replay.example", 7, False),
        ("https://localhost", "localhost", 443, True),
    ],
)
def test_only_loopback_or_a_request_gives_plaintext(text, host, port, secure):
    (address,) = addresses(text, None)
    assert (address.host, address.port, bool(address.tls)) == (host, port, secure)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"token": None}, "no token"),
        ({"token": "two words"}, "one word"),
        ({"token": None, "token_file": "/no/such/file"}, "cannot read /no/such/file"),
        ({"address": " , "}, "empty"),
        ({"address": "localhost:port"}, "HOST:PORT"),
        ({"address": "ftp://localhost:7"}, "HOST:PORT"),
        ({"tls": Tls(cert_file="client.pem")}, "both"),
        ({"timeout": 0}, "positive"),
    ],
)
def test_a_wrong_setting_is_named(settings, cause):
    with pytest.raises(ConfigurationError, match=cause):
        Client(**{"token": "any"} | settings)


def test_the_environment_and_a_token_file_as_an_editor_saves_it(service, tmp_path, monkeypatch):
    (tmp_path / "token").write_text(f"{service.token} \r\n", encoding="utf-8-sig")
    monkeypatch.setenv("REPLAYSTATE_ADDRESS", f"{service.address},")
    monkeypatch.setenv("REPLAYSTATE_TOKEN_FILE", str(tmp_path / "token"))
    monkeypatch.setenv("https_proxy", f"http://{free_addresses(1)[0]}")
    monkeypatch.setenv("no_proxy", "")
    with Client() as client:
        assert client.check_token().tenant == "default"


def test_a_rotated_token_file_is_read_again(service, tmp_path):
    file = tmp_path / "token"
    file.write_text("revoked")
    with Client(service.address, token_file=file) as client:
        with pytest.raises(AuthenticationError, match="INVALID_TOKEN"):
            client.check_token()
        file.write_text(service.token)
        assert client.check_token().tenant == "default"


def test_mutual_tls(tmp_path, database_url):
    authority = trustme.CA()
    ca, server, own = (tmp_path / f"{name}.pem" for name in ("ca", "server", "client"))
    authority.cert_pem.write_to_path(ca)
    for file, names in ((server, ("replay.example", "127.0.0.1")), (own, ("agent",))):
        authority.issue_cert(*names).private_key_and_cert_chain_pem.write_to_path(file)
    flags = ("--tls-cert", server, "--tls-key", server, "--tls-client-ca", ca)

    def check(tls):
        with Client(secure.address, token=secure.token, tls=tls, timeout=timeout) as client:
            return client.check_token().tenant

    credentials = grpc.ssl_channel_credentials()
    with Service(*flags, database_url=database_url, credentials=credentials) as secure:
        timeout = 10
        assert check(Tls(ca, own, own)) == check(Tls(ca, own, own, "replay.example")) == "default"
        timeout = 0.2
        for wrong in (None, Tls(ca), Tls(None, own, own), Tls(ca, own, own, "other.example")):
            with pytest.raises(UnavailableError):
                check(wrong)
