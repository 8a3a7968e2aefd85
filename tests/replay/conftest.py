import pytest

from tests.replay.support import Thread


@pytest.fixture
def thread(service, thread_id):
    return Thread(service, thread_id)
