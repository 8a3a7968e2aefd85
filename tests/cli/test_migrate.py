from tests.support.admin_cli import AdminCli
from tests.support.postgres import sql


def test_migrate_needs_only_a_url(postgres, database_url):
    cli = AdminCli(database_url)
    role, role_url = postgres.create_role(database_url)
    assert cli("migrate", "--dry-run").startswith("Would migrate the schema from version 0")
    assert cli("migrate").startswith("Migrated the schema from version 0")
    assert "up to date" in cli("migrate", "--service-role", role)
    assert sql(role_url, "TABLE replaystate.threads") == []
