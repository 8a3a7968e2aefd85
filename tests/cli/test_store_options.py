from pathlib import Path

import click
from click.testing import CliRunner

from replaystate.cli.store_options import store_options
from replaystate_storage import StoreSettings
from tests.support.admin_cli import AdminCli
from tests.support.postgres import free_port


def test_flags_win_over_variables_and_stray_whitespace_is_ignored():
    command = click.command()(store_options(lambda store: store))
    environment = {
        "REPLAYSTATE_DATABASE_URL": "\ufeffpostgresql://db/name\r\n",
        "REPLAYSTATE_KEYRING_FILE": "~/keyring ",
        "REPLAYSTATE_DATA_DIR": "/loses",
        "REPLAYSTATE_PGBOUNCER": "true",
    }
    result = CliRunner(env=environment).invoke(command, ["--data-dir=wins"], standalone_mode=False)
    assert result.return_value == StoreSettings(
        data_dir=Path.cwd() / "wins",
        database_url="postgresql://db/name",
        keyring_file=Path.home() / "keyring",
        pgbouncer=True,
    )


def test_an_absent_database_is_one_line_with_no_password(tmp_path):
    cli = AdminCli(f"postgresql://user:secret@127.0.0.1:{free_port()}/name", tmp_path)
    assert cli.error("tenant", "list") == "Error: cannot reach Postgres: Connection refused\n"
