from tests.support.admin_cli import AdminCli


def test_the_log_outlives_a_tenant_and_can_be_paged(database_url, tmp_path):
    cli = AdminCli(database_url, tmp_path)
    cli("tenant", "create", "acme")
    cli.error("tenant", "create", "acme")
    cli("tenant", "update", "acme", "--mode", "observe")
    cli("tenant", "delete", "acme", "--yes")
    entries = cli.json("audit", "--tenant", "acme")
    actions = ["tenant.create", "token.create", "tenant.update", "tenant.delete"]
    assert [entry["action"] for entry in entries] == actions
    assert (entries[2]["detail"], entries[2]["database_role"]) == ("mode=observe", "postgres")
    assert cli.json("audit", "--before", entries[3]["id"], "--limit", "2") == entries[1:3]
