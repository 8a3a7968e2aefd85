"""What is particular to Node, its fetch and Connect."""

import json
import subprocess
import time

import grpc
import pytest
import trustme

from tests.clients.driver import NODE, environment
from tests.clients.scripted import Script, whole
from tests.support.conversations import CLAUDE, answer
from tests.support.service import TIMEOUT

pytestmark = pytest.mark.toolchain

PRELUDE = """
import { once } from "node:events";
import { Client, createHook, withThread } from "replaystate-client";
const given = JSON.parse(process.argv[1]);
const { url, thread, init } = given;
const print = (value) => console.log(JSON.stringify(value));
const listen = async (server) => {
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}`;
};
"""
ANSWER = whole(CLAUDE.response(answer(1)))


@pytest.fixture
def node(project, service, scripted, thread_id):
    """Runs a program, to which the provider gives `scripts`, and returns what it printed."""

    def run(program, *scripts, replica=service, **given):
        headers, run.received = scripted.play(*scripts)
        init = {"method": "POST", "headers": headers, "body": json.dumps(CLAUDE.request("Hello."))}
        given |= {"url": f"{scripted.url}/v1/messages", "thread": thread_id, "init": init}
        command = [NODE, "--input-type=module", "-e", PRELUDE + program, json.dumps(given)]
        return json.loads(
            subprocess.check_output(command, cwd=project, env=environment(replica), timeout=TIMEOUT)
        )

    return run


@pytest.mark.parametrize(
    "call",
    [
        "hook.fetch(url, { ...init, headers: { ...init.headers, 'content-type': type } })",
        "hook.fetch(url, { ...init, body: new Blob([init.body], { type }) })",
        "hook.fetch(new Request(url, { ...init, body: new Blob([init.body], { type }) }))",
    ],
    ids=["text", "blob", "request"],
)
def test_a_redirect_is_followed_with_the_body_and_its_type(node, call):
    moved = Script([], status=307, headers={"location": "/moved/v1/messages"})
    program = f"""
        const [hook, type] = [await createHook({{ timeoutMs: 20_000 }}), "application/json"];
        const {{ status, redirected }} = await withThread(thread, () => {call});
        print([status, redirected]);
    """
    assert node(program, moved, ANSWER) == [200, True]
    assert json.loads(node.received[1].body) == CLAUDE.request("Hello.")
    assert node.received[1].headers["content-type"] == "application/json"


def test_a_status_text_need_not_be_latin_1(node):
    program = """
        const { createServer } = await import("node:net");
        const reply = "HTTP/1.1 400 请求错误\\r\\ncontent-length: 2\\r\\n\\r\\n{}";
        const base = await listen(createServer((s) => s.once("data", () => s.end(reply))));
        const hook = await createHook({ timeoutMs: 20_000 });
        const response = await withThread(thread, () => hook.fetch(`${base}/v1/messages`, init));
        print([response.statusText, await response.text()]);
    """
    assert node(program) == ["请求错误", "{}"]


def test_a_queued_capture_gets_a_last_try_at_exit(node, interposer, service, thread_id):
    def recover_when_told(method, _):
        if method == "Redact":
            interposer.fail(None)
        return grpc.StatusCode.UNAVAILABLE if method == "Capture" else None

    interposer.interfere = recover_when_told
    program = """
        const kinds = [];
        const hook = await createHook({ timeoutMs: 20_000, onEvent: (e) => kinds.push(e.kind) });
        await withThread(thread, () => hook.fetch(url, init));
        await new Client().redact({ json: Buffer.from("{}") });
        print(kinds);
    """
    assert node(program, ANSWER, replica=interposer) == ["prepared"]
    assert len(service.inspect(thread_id).turns) == 1


def test_a_capture_that_fails_at_exit_is_reported_and_the_process_ends(node, interposer):
    interposer.fail("Capture")
    program = """
        const onEvent = ({ kind, cause }) => kind === "capture_lost" && print(cause);
        const hook = await createHook({ timeoutMs: 20_000, onEvent });
        await withThread(thread, () => hook.fetch(url, init));
    """
    assert node(program, ANSWER, replica=interposer) == "closed"


def test_a_framework_may_number_its_threads(node, service):
    program = """
        const threads = [];
        const onEvent = ({ threadId }) => threads.push(threadId);
        const hook = await createHook({ timeoutMs: 20_000, threadId: () => 0, onEvent });
        await hook.fetch(url, init);
        print(threads);
    """
    assert node(program, ANSWER) == ["0", "0"]
    assert service.inspect("0").turns


def test_a_field_of_the_wrong_type_is_no_outage(node):
    program = """
        const call = new Client().inspectThread({ threadId: thread, after: -1 });
        print(await call.catch(({ name, message }) => [name, message]));
    """
    name, message = node(program)
    assert name == "InvalidRequestError"
    assert "after" in message


@pytest.mark.parametrize("timeout", ["Infinity", "2 ** 40"])
def test_a_timeout_may_be_endless(node, timeout):
    program = f"print((await new Client({{ timeoutMs: {timeout} }}).checkToken()).tenant)"
    assert node(program) == "default"


@pytest.mark.parametrize(
    ("sdk", "call"),
    [
        ("openai", "responses.create({ model: 'gpt-5.6', input: 'Hello.' })"),
        ("@anthropic-ai/sdk", "messages.create(JSON.parse(init.body))"),
    ],
    ids=["openai", "anthropic"],
)
def test_an_sdk_keeps_a_late_service_as_the_cause(node, interposer, scripted, sdk, call):
    interposer.interfere = lambda method, _: time.sleep(1.5) if method == "Prepare" else None
    program = f"""
        const {{ default: Sdk }} = await import("{sdk}");
        const {{ fetch }} = await createHook({{ mode: "strict", timeoutMs: 1000 }});
        const sdk = new Sdk({{ fetch, apiKey: "ours", baseURL: given.base, maxRetries: 0 }});
        const error = await withThread(thread, () => sdk.{call}.catch((error) => error));
        print([error.constructor.name, error.cause?.name]);
    """
    printed = node(program, replica=interposer, base=scripted.url)
    assert printed == ["APIConnectionError", "DeadlineError"]


@pytest.mark.parametrize("fault", ["no key", "another key", "a path"])
def test_a_client_certificate_that_cannot_work_is_refused_at_once(node, fault):
    ours, theirs = (trustme.CA().issue_cert("client.test") for _ in range(2))
    keys = {"another key": theirs.private_key_pem.bytes().decode(), "a path": "key.pem"}
    tls = {"cert": ours.cert_chain_pems[0].bytes().decode(), "key": keys.get(fault)}
    program = "try { new Client({ tls: given.tls }) } catch (e) { print(`${e}`) }"
    assert node(program, tls=tls).startswith("ConfigurationError")


def test_a_large_reply_need_not_wait_for_round_trips(node):
    program = """
        const { createServer } = await import("node:http2");
        const server = createServer().on("stream", async (stream) => {
          await new Promise((done) => stream.session.ping(done));
          print(stream.session.state.remoteWindowSize);
          process.exit();
        });
        await new Client({ address: await listen(server) }).checkToken();
    """
    assert node(program) == 4 * 2**20
