import pytest

from tests.support.admin_cli import AdminCli


@pytest.fixture
def cli(database_url, tmp_path):
    cli = AdminCli(database_url, tmp_path)
    cli("tenant", "create", "acme")
    return cli


def test_tokens_are_created_rotated_and_revoked_and_never_shown_again(cli):
    plain = cli("token", "create", "acme")
    support = cli(
        *("token", "create", "acme", "--permission", "inspect"),
        *("--expires-in", "90d", "--label", "[bold]support"),
    )
    successor = cli("token", "rotate", support.split("_")[1], "--overlap", "0s")
    cli("token", "revoke", f"{plain}\r\n")
    tokens = cli.json("token", "list", "acme")
    assert [(t["permissions"], t["status"], bool(t["expires_at"])) for t in tokens] == [
        (["delete", "inspect", "replay"], "active", False),
        (["replay"], "revoked", False),
        (["inspect"], "expired", True),
        (["inspect"], "active", True),
    ]
    shown = cli("token", "list") + cli("audit")
    assert shown.count("[bold]support") == 2
    for token in (plain, support, successor):
        _, token_id, secret = token.split("_")
        assert token_id in shown
        assert secret not in shown


def test_bad_input_is_explained_without_quoting_a_token(cli):
    token = cli("token", "create", "acme")
    assert token[-20:-1] not in cli.error("token", "revoke", token[:-1])
    assert "no token 000000000000" in cli.error("token", "revoke", "0" * 12)
    assert "no tenant" in cli.error("token", "list", "typo")
    assert "printable" in cli.error("token", "create", "acme", "--label", "a\x1bb")
    assert "such as" in cli.error("token", "create", "acme", "--expires-in", "soon", status=2)
    cli("token", "revoke", token)
    assert "is revoked" in cli.error("token", "rotate", token)
