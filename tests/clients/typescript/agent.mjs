// An application on each real SDK. It speaks the drivers' protocol, and keeps nothing between
// commands: `turn` takes a history, asks one question, runs the tool loop and returns the history.

import { createInterface } from "node:readline";
import { createAnthropic } from "@ai-sdk/anthropic";
import { createGoogleGenerativeAI } from "@ai-sdk/google";
import { createOpenAI } from "@ai-sdk/openai";
import Anthropic from "@anthropic-ai/sdk";
import { Annotation, getConfig, MemorySaver, START, StateGraph } from "@langchain/langgraph";
import * as ai from "ai";
import OpenAI from "openai";
import { createHook, withThread } from "replaystate-client";

const send = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);
const name = "get_weather";
const parameters = { type: "object", properties: { city: { type: "string" } } };
const RESULT = "Sunny";

// A history holds questions, as strings, and answers, as {text, calls}. It has no place for state.
const render = (history, answer) =>
  history.flatMap((each) => (each.calls ? answer(each) : { role: "user", content: each }));

async function responses({ model, streamed, history }, options) {
  const { responses } = new OpenAI(options);
  const input = render(history, ({ text, calls }) => [
    ...(text ? [{ role: "assistant", content: text }] : []),
    ...calls.map(({ id, input }) => ({
      type: "function_call",
      call_id: id,
      name,
      arguments: JSON.stringify(input),
    })),
    ...calls.map(({ id }) => ({ type: "function_call_output", call_id: id, output: RESULT })),
  ]);
  const body = { model, input, store: false, tools: [{ type: "function", name, parameters }] };
  const { output } = await (streamed
    ? responses.stream(body).finalResponse()
    : responses.create(body));
  return {
    text: output.find(({ type }) => type === "message")?.content[0].text ?? "",
    calls: output
      .filter(({ type }) => type === "function_call")
      .map((call) => ({ id: call.call_id, input: JSON.parse(call.arguments) })),
  };
}

async function chat({ model, streamed, history }, options) {
  const { completions } = new OpenAI(options).chat;
  const asCall = ({ id, input }) => ({
    id,
    type: "function",
    function: { name, arguments: JSON.stringify(input) },
  });
  const messages = render(history, ({ text, calls }) => [
    { role: "assistant", content: text, tool_calls: calls.length ? calls.map(asCall) : undefined },
    ...calls.map(({ id }) => ({ role: "tool", tool_call_id: id, content: RESULT })),
  ]);
  const body = { model, messages, tools: [{ type: "function", function: { name, parameters } }] };
  const { choices } = await (streamed
    ? completions.stream(body).finalChatCompletion()
    : completions.create(body));
  const { content, tool_calls = [] } = choices[0].message;
  return {
    text: content ?? "",
    calls: tool_calls.map((call) => ({ id: call.id, input: JSON.parse(call.function.arguments) })),
  };
}

async function anthropic({ model, streamed, history }, options) {
  const client = new Anthropic(options);
  const asResult = ({ id }) => ({ type: "tool_result", tool_use_id: id, content: RESULT });
  const messages = render(history, ({ text, calls }) => [
    {
      role: "assistant",
      content: [
        ...(text ? [{ type: "text", text }] : []),
        ...calls.map(({ id, input }) => ({ type: "tool_use", id, name, input })),
      ],
    },
    ...(calls.length ? [{ role: "user", content: calls.map(asResult) }] : []),
  ]);
  const body = { model, messages, max_tokens: 2048, tools: [{ name, input_schema: parameters }] };
  const { content } = await (streamed
    ? client.messages.stream(body).finalMessage()
    : client.messages.create(body));
  return {
    text: content.find(({ type }) => type === "text")?.text ?? "",
    calls: content
      .filter(({ type }) => type === "tool_use")
      .map(({ id, input }) => ({ id, input })),
  };
}

const toolLoop = (ask) => async (turn, options) => {
  const history = [...turn.history, turn.question];
  do history.push(await ask({ ...turn, history }, { ...options, maxRetries: 0 }));
  while (history.at(-1).calls.length);
  return history;
};

// Here the history is the SDK's own. `drop` is what the application does to it before each step.
const DROPS = {
  nothing: (messages) => messages,
  reasoning: (messages) => ai.pruneMessages({ messages, reasoning: "all" }),
  all: (messages) =>
    JSON.parse(JSON.stringify(DROPS.reasoning(messages)), (key, value) =>
      key === "providerOptions" ? undefined : value,
    ),
};

const vercel = (provider) => async (turn, options) => {
  const messages = [...turn.history, { role: "user", content: turn.question }];
  let failure;
  const result = await (turn.streamed ? ai.streamText : ai.generateText)({
    model: provider(options)(turn.model),
    messages,
    tools: { [name]: ai.tool({ inputSchema: ai.jsonSchema(parameters), execute: () => RESULT }) },
    prepareStep: ({ messages }) => ({ messages: DROPS[turn.drop](messages) }),
    stopWhen: ai.stepCountIs(5),
    maxRetries: 0,
    onError: ({ error }) => (failure = error),
  });
  const added = await Promise.resolve(result.responseMessages).finally(() => {
    if (failure) throw failure;
  });
  return [...messages, ...added];
};

const SDKS = {
  responses: toolLoop(responses),
  chat: toolLoop(chat),
  anthropic: toolLoop(anthropic),
  "vercel-openai": vercel(createOpenAI),
  "vercel-anthropic": vercel(createAnthropic),
  "vercel-google": vercel(createGoogleGenerativeAI),
};

function inGraph(thread_id, work) {
  return new StateGraph(Annotation.Root({ history: Annotation() }))
    .addNode("agent", async () => ({ history: await work() }))
    .addEdge(START, "agent")
    .compile({ checkpointer: new MemorySaver() })
    .invoke({ history: [] }, { configurable: { thread_id } })
    .then(({ history }) => history);
}

async function turn(args) {
  const hook = await createHook({
    mode: args.mode,
    timeoutMs: 20_000,
    threadId: () => getConfig()?.configurable?.thread_id,
    logger: { warn: (warning) => send({ warning }) },
    onEvent: ({ kind }) => send({ event: { kind } }),
  });
  const options = { baseURL: args.url, apiKey: args.key, fetch: args.hooked ? hook.fetch : fetch };
  try {
    return await (args.graph ? inGraph : withThread)(args.thread_id, () =>
      SDKS[args.sdk](args, options),
    );
  } finally {
    await hook.close();
  }
}

globalThis.AI_SDK_LOG_WARNINGS = false;
for await (const line of createInterface(process.stdin)) {
  const { id, args } = JSON.parse(line);
  await turn(args).then(
    (result) => send({ id, result }),
    ({ name, message }) => send({ id, error: { kind: name, reason: "", message } }),
  );
}
