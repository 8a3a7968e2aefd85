import json
import subprocess

import pytest

from tests.clients.driver import NODE, environment
from tests.clients.scripted import whole
from tests.support.conversations import CLAUDE, answer
from tests.support.service import TIMEOUT

pytestmark = pytest.mark.toolchain


def test_the_hook_stands_in_for_the_global_fetch(project, service, scripted, thread_id):
    url = f"{scripted.url}/v1/messages"
    service.capture(thread_id, CLAUDE.but(url=url, account="").target, CLAUDE.response(answer(1)))
    script = whole(CLAUDE.response(answer(2)))
    script.headers["request-id"] = "req_1"
    headers, received = scripted.play(*[script] * 4)
    body = json.dumps(CLAUDE.request("Grüß Gott.", answer(1).bare, "Go on."), ensure_ascii=False)
    call = json.dumps({"url": url, "body": body, "headers": headers, "thread": thread_id})

    # The hook is never closed, and the process still exits.
    printed = subprocess.check_output(
        [NODE, project / "fetch.mjs", call], env=environment(service), text=True, timeout=TIMEOUT
    )
    assert printed == f"{url} req_1 message\n" * 4
    for request in received:
        assert json.loads(request.body) == CLAUDE.request("Grüß Gott.", answer(1), "Go on.")
        assert "x-replaystate-thread" not in request.headers
