import pytest

from replaystate_storage import ConfigurationError, keyring
from tests.support.admin_cli import AdminCli
from tests.support.postgres import sql


@pytest.fixture
def cli(database_url, tmp_path):
    AdminCli(keyring_file=tmp_path / "keyring")("keys", "add")
    cli = AdminCli(database_url, keyring_file=tmp_path / "keyring")
    cli("tenant", "create", "a")
    cli("tenant", "create", "b")
    return cli


def test_a_whole_rotation(cli, tmp_path):
    old = cli.json("keys", "list")[0]["id"]
    new = cli("keys", "add")
    cli("keys", "promote", new)
    assert "still in use by 2" in cli.error("keys", "retire", old)
    said = cli.run("keys", "rewrap").stderr
    assert "Rewrapping tenant keys: 1 of 2" in said
    assert f"keys retire {old}" in said
    assert "2 tenant key(s)" in cli("keys", "verify", "--records")
    cli("keys", "retire", old)
    assert cli.json("keys", "list") == [
        {"id": new, "is_primary": True, "tenants": 2, "in_keyring": True}
    ]
    assert old in (tmp_path / "keyring.retired").read_text()
    assert [entry["action"] for entry in cli.json("audit", "--limit", "5")] == [
        f"key.{action}" for action in ("add", "promote", "rewrap", "rewrap", "retire")
    ]


def test_retiring_from_a_read_only_keyring_says_what_is_left_to_do(cli, monkeypatch):
    def read_only(path, text):
        raise ConfigurationError(f"cannot write {path}: Read-only file system")

    spare = cli("keys", "add")
    monkeypatch.setattr(keyring, "write_secret", read_only)
    assert "Remove its line" in cli.run("keys", "retire", spare).stderr


def test_verify_fails_on_damage(cli, database_url):
    sql(database_url, "UPDATE replaystate.tenants SET wrapped_secret = '' WHERE name = 'b'")
    assert "tenant b fails to open" in cli.run("keys", "verify", status=1).stdout
