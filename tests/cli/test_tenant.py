import re

import pytest

from tests.support.admin_cli import AdminCli


@pytest.fixture
def cli(database_url, tmp_path):
    return AdminCli(database_url, tmp_path)


def test_create_prints_only_a_token_and_refuses_a_second_time(cli):
    result = cli.run("tenant", "create", " acme ")
    assert re.fullmatch(r"rs_\w+\n", result.output)
    assert "already exists" in cli.error("tenant", "create", "acme")
    acme, default = cli.json("tenant", "list")
    assert (acme["name"], acme["mode"], acme["retention_days"]) == ("acme", "enforce", 30)
    assert default["name"] == "default"
    assert re.search(r"^acme +enforce +30 +0 B +100 GiB", cli("tenant", "list"), re.M)


def test_update_changes_only_what_is_named(cli):
    cli(
        "tenant", "create", "acme", "--mode", "observe", "--max-calls", "5", "--max-stored-mib", "1"
    )
    cli("tenant", "update", "acme", "--retention-days", "none", "--max-in-flight-mib", "2")
    cli("tenant", "update", "acme", "--max-calls", "default")
    expected = {
        "mode": "observe",
        "retention_days": None,
        "max_calls": None,
        "max_in_flight_bytes": 2 << 20,
        "max_stored_bytes": 1 << 20,
    }
    assert cli.json("tenant", "list")[0].items() >= expected.items()


def test_bad_input_is_explained(cli):
    for name in ("", "two words", "a\x1b[2J", "é", "x" * 64):
        assert "a tenant's name is" in cli.error("tenant", "create", name)
    for days in ("0", "-1", "1.5", "9" * 5000):
        refusal = cli.error("tenant", "update", "default", f"--retention-days={days}", status=2)
        assert "whole number" in refusal
    assert "at least one" in cli.error("tenant", "update", "default", status=2)
    assert "no tenant 'typo'" in cli.error("tenant", "update", "typo", "--mode", "observe")


def test_delete_asks_first(cli):
    cli("tenant", "create", "acme")
    cli.run("tenant", "delete", "acme", input="n\n", status=1)
    assert len(cli.json("tenant", "list")) == 2
    cli.run("tenant", "delete", "acme", input="y\n")
    cli("tenant", "delete", "default", "--yes")
    assert cli.json("tenant", "list") == []
