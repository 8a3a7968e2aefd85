"""The manual's examples, as they are printed, with the package as users install it."""

import json
import subprocess

import pytest

from replaystate.standins import Fate, StandIn
from tests.clients.driver import NODE, ROOT, environment
from tests.docs.pages import blocks
from tests.support.conversations import CLAUDE, answer
from tests.support.service import TIMEOUT

pytestmark = pytest.mark.toolchain

MODULES = ROOT / "clients/typescript/node_modules"
HOOK, CLIENT = blocks("docs/clients-typescript.md", "ts")
[README] = blocks("clients/typescript/README.md", "ts")

HOOK_GIVEN = """
const model = "gpt-5.6";
const input: OpenAI.Responses.ResponseInput = JSON.parse(process.argv[2]);
const tools = [{ type: "function" as const, name: "weather", parameters: {}, strict: false }];
"""
CLIENT_GIVEN = """
const [threadId, body, answer] = process.argv.slice(2);
const send = async (request: string) => (console.log(request), Buffer.from(answer));
"""
SPANS = """
import Anthropic from "@anthropic-ai/sdk";
import { createOpenAI } from "@ai-sdk/openai";
import { getConfig } from "@langchain/langgraph";
import { createHook } from "replaystate-client";

const hook = await createHook({ threadId: () => getConfig()?.configurable?.thread_id });
new Anthropic({ fetch: hook.fetch });
createOpenAI({ fetch: hook.fetch });
"""
PROGRAMS = {
    "hook.ts": HOOK_GIVEN + HOOK,
    "readme.ts": HOOK_GIVEN + README,
    "client.ts": CLIENT_GIVEN + CLIENT,
    "spans.ts": SPANS,
}


@pytest.fixture(scope="module")
def run(project):
    for name, source in PROGRAMS.items():
        (project / name).write_text(source)
    return lambda *arguments, env: subprocess.check_output(
        [NODE, *arguments], cwd=project, env=env, text=True, timeout=TIMEOUT
    )


def test_the_examples_pass_the_type_checker(run, service):
    options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext"]
    options += ["--types", "node", "--typeRoots", MODULES / "@types"]
    assert not run(MODULES / ".bin/tsc", *options, *PROGRAMS, env=environment(service))


@pytest.mark.parametrize("program", ["hook.ts", "readme.ts"])
def test_the_hook_example_restores_reasoning(run, service, thread_id, program):
    history = [{"role": "user", "content": "What is the weather?"}]
    with StandIn() as provider:
        env = environment(service, OPENAI_BASE_URL=provider.url, OPENAI_API_KEY="acme")
        env["REPLAYSTATE_TOKEN"] = service.create_tenant(thread_id)
        run(program, json.dumps(history), env=env)
        _, call = json.loads(provider.exchanges[0].sent)["output"]
        result = {"type": "function_call_output", "call_id": call["call_id"], "output": "Sunny"}
        run(program, json.dumps([*history, call, result]), env=env)
    assert provider.exchanges[1].fates == [Fate.ACCEPTED]


def test_the_client_example_restores_reasoning(run, service, thread_id):
    def step(number, *history):
        bodies = map(json.dumps, [CLAUDE.request(*history), CLAUDE.response(answer(number))])
        return json.loads(run("client.ts", thread_id, *bodies, env=environment(service)))

    step(1, "Hello.")
    sent = step(2, "Hello.", answer(1).bare, "Go on.")
    assert sent == CLAUDE.request("Hello.", answer(1), "Go on.")
