import pytest

from tests.replay.support import Thread
from tests.support.service import Service


@pytest.fixture
def thread(service, thread_id):
    return Thread(service, thread_id)


@pytest.fixture(scope="session")
def own_service(postgres, tmp_path_factory):
    """A server that may be killed, with a known database, a scope split and every log line."""
    profiles = tmp_path_factory.mktemp("profiles") / "profiles.toml"
    profiles.write_text('[[profile]]\nmodels = ["claude-opus-4-8"]\nscope = "apart"\n')
    options = ("--profiles", profiles, "--log-level", "debug")
    with Service(*options, database_url=postgres.create_database()) as running:
        yield running


@pytest.fixture
def own_thread(own_service, thread_id):
    return Thread(own_service, thread_id)
