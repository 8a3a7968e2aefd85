import sys

import pytest

from tests.clients.python.support import CLIENT, OLDEST, SDKS, environment, run

RESTORED = "restored: 7 times 13 is 91.\n"
BOTH = """
import pickle
import {}.v1.replaystate_pb2, {}.v1.replaystate_pb2
import replaystate.v1.replaystate_pb2 as service, replaystate_client as client

request = service.PrepareRequest(target=client.Target(url="a"))
assert pickle.loads(pickle.dumps(request)).target == service.Target(url="a")
"""
ASYNC = """
import asyncio, replaystate_client
try:
    asyncio.run(replaystate_client.AsyncClient().redact(b"{"))
except replaystate_client.InvalidRequestError as error:
    print(error.reason)
"""


@pytest.mark.parametrize("step", [1, -1])
def test_the_stubs_load_beside_those_of_the_service(step):
    run(
        sys.executable,
        "-W",
        "error",
        "-c",
        BOTH.format(*("replaystate", "replaystate_client")[::step]),
    )


@pytest.mark.toolchain
@pytest.mark.parametrize("python", [OLDEST, SDKS], ids=["oldest", "newest"])
def test_both_ends_of_the_range_of_grpcio_and_protobuf(python, service):
    env = environment(service)
    assert run(python, CLIENT / "examples/plain_client.py", env=env) == RESTORED
    assert run(python, "-c", ASYNC, env=env) == "MALFORMED_JSON\n"
