"""Every scenario in this folder runs once for each language's hook."""

import pytest

from tests.clients.driver import COMMANDS, Driver, environment
from tests.clients.scripted import Conversation


@pytest.fixture(scope="package", params=COMMANDS)
def language(request):
    return request.param


@pytest.fixture(scope="package")
def _drivers(language, service):
    command, env = COMMANDS[language], environment(service)
    with Driver(command, env) as enforcing, Driver(command, env) as strict:
        yield enforcing.start(), strict.start("strict")


@pytest.fixture
def chat(_drivers, scripted, thread_id):
    """A new thread, through a hook in enforce mode."""
    return _fresh(_drivers[0], scripted, thread_id)


@pytest.fixture
def strict_chat(_drivers, scripted, thread_id):
    return _fresh(_drivers[1], scripted, thread_id)


@pytest.fixture
def interposed_chat(interposer, launch, scripted, thread_id):
    """A new thread, through a hook of its own whose calls pass the `interposer`."""
    return Conversation(launch(interposer).start(), scripted, thread_id)


def _fresh(driver, scripted, thread_id):
    driver.events.clear()
    driver.warnings.clear()
    return Conversation(driver, scripted, thread_id)
