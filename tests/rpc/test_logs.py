import json
import subprocess
import sys

FAULTY_SERVICE = """
import asyncio, logging
from replaystate.rpc import errors, logs

def fail(payload):
    try:
        int(payload)
    except ValueError as error:
        raise KeyError(payload) from error

async def main():
    loop = asyncio.get_running_loop()
    loop.set_exception_handler(logs.report_loop_error)
    loop.call_soon(fail, "MARKER")
    await asyncio.sleep(0)
    logging.getLogger("library").debug("received %s", "MARKER")
    try:
        fail("MARKER")
    except KeyError as error:
        logging.getLogger("library").exception("it failed")
        print(errors.to_refusal(error, "prepare", "acme").status())

logs.configure("debug", "json")
asyncio.run(main())
"""


def test_a_fault_is_logged_by_type_and_place_and_never_by_message():
    done = subprocess.run([sys.executable, "-c", FAULTY_SERVICE], capture_output=True, text=True)
    assert "StatusCode.INTERNAL" in done.stdout
    assert "MARKER" not in done.stdout + done.stderr
    events = [json.loads(line) for line in done.stderr.splitlines()]
    assert [event["event"] for event in events] == ["task_failed", "it failed", "internal_error"]
    for event in events:
        assert [error["type"] for error in event["exception"]] == ["KeyError", "ValueError"]
        assert event["exception"][0]["stack"][-1] == "__main__.fail:9"
