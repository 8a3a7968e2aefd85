"""Administrative commands, run in this process on a new database."""

import json

from click.testing import CliRunner

from replaystate.cli.main import main


class AdminCli:
    def __init__(self, database_url=None, data_dir=None, keyring_file=None):
        settings = {
            "DATABASE_URL": database_url,
            "DATA_DIR": data_dir,
            "KEYRING_FILE": keyring_file,
        }
        environment = {
            f"REPLAYSTATE_{name}": value and str(value) for name, value in settings.items()
        }
        self._runner = CliRunner(env=environment, catch_exceptions=False)

    def run(self, *args, status=0, input=None):
        result = self._runner.invoke(main, [str(arg) for arg in args], input=input)
        assert result.exit_code == status, result.output
        return result

    def __call__(self, *args):
        return self.run(*args).stdout.strip()

    def json(self, *args):
        return json.loads(self(*args, "--json"))

    def error(self, *args, status=1):
        result = self.run(*args, status=status)
        assert result.stdout == ""
        return result.stderr
