"""Data that a released version stored. If this fails, mend the code: users have such data."""

import base64
import json

import pytest

from tests.safety.conversation import Conversation, new_answer
from tests.safety.make_stored import STORED, replay
from tests.safety.support import refused
from tests.support.admin_cli import AdminCli
from tests.support.conversations import CLAUDE
from tests.support.service import Service


def finish(service, step):
    conversation = Conversation(CLAUDE, step["token"], step["thread_id"])
    conversation.capture(service, new_answer(), base64.b64decode(step["receipt"]))
    return conversation


@pytest.mark.parametrize("version", sorted(each.name for each in STORED.iterdir()))
def test_data_stored_by_each_version_opens_whole(postgres, database_url, version):
    folder = STORED / version
    keyring, expected = folder / "test-keyring", json.loads((folder / "expected.json").read_text())
    postgres.restore(database_url, (folder / "dump.sql").read_text())
    commands = AdminCli(database_url, keyring_file=keyring)
    commands("migrate")
    assert commands.json("keys", "verify", "--records") == expected["verified"]

    with Service("--keyring-file", keyring, database_url=database_url) as service:
        for case in expected["cases"]:
            assert replay(service, case) == case["expected"], case["name"]
            assert service.inspect(case["thread_id"], token=case["token"]).damaged_records == 0
        assert finish(service, expected["open_step"]).stored_turns(service) == 2
        with refused("FAILED_PRECONDITION", "THREAD_DELETED"):
            finish(service, expected["deleted_step"])
