// The TypeScript driver. tests/clients/driver.py describes the protocol.

import dns from "node:dns/promises";
import { readFileSync, writeFileSync } from "node:fs";
import { syncBuiltinESMExports } from "node:module";
import { createInterface } from "node:readline";
import * as replaystate from "../../../clients/typescript/dist/index.js";
import {
  create,
  fromBinary,
  toBinary,
} from "../../../clients/typescript/node_modules/@bufbuild/protobuf/dist/esm/index.js";

const send = (message) => process.stdout.write(`${JSON.stringify(message)}\n`);
const readers = new Map();
let hook;
let client;

const operations = {
  async start({ mode, timeout_ms, cooldown_ms, failing_callback }) {
    hook = await replaystate.createHook({
      mode,
      timeoutMs: timeout_ms,
      breakerCooldownMs: cooldown_ms,
      logger: { warn: (warning) => send({ warning }) },
      onEvent({ kind, threadId, target, cause = "", reasoning = "" }) {
        send({ event: { kind, thread: threadId, cause, url: target.url, reasoning } });
        if (failing_callback) throw new Error("the callback is broken");
      },
    });
  },
  async open({ stream, method, url, headers, body, thread_id, account, give_up_ms }) {
    const signal = AbortSignal.timeout(give_up_ms);
    const call = () =>
      (hook?.fetchFor({ account }) ?? fetch)(url, { method, headers, body, signal });
    const response = await (thread_id ? replaystate.withThread(thread_id, call) : call());
    readers.set(stream, response.body.getReader());
    return { status: response.status };
  },
  async read({ stream }) {
    const { value = [] } = await readers.get(stream).read();
    return { chunk: Buffer.from(value).toString("base64") };
  },
  async close({ stream }) {
    await readers
      .get(stream)
      .cancel()
      .catch(() => {});
    readers.delete(stream);
  },
  tasks: () => ({ count: process.getActiveResourcesInfo().length }),
  stop: () => hook.close(),

  resolve({ hosts }) {
    dns.lookup = async () => hosts.map((address) => ({ address, family: 4 }));
    syncBuiltinESMExports();
  },
  connect({ timeout_ms, resume_bytes, identity }) {
    const tls = identity && { cert: identity, key: identity };
    client = new replaystate.Client({ timeoutMs: timeout_ms, resumeBytes: resume_bytes, tls });
  },
  async call({ method, file }) {
    const { localName, input, output } = replaystate.ReplayStateService.methods.find(
      ({ name }) => name === method,
    );
    const message = fromBinary(input, new Uint8Array(readFileSync(file)));
    const reply = await (method === "CheckToken"
      ? client.checkToken()
      : client[localName](message));
    writeFileSync(file, toBinary(output, create(output, reply)));
    // The client must not depend on buffers that belong to its caller.
    message.request?.fill(0);
    reply.request?.fill(0);
  },
};

async function answer({ id, op, args }) {
  try {
    send({ id, result: await operations[op](args) });
  } catch ({ name, reason = "", metadata, message }) {
    send({ id, error: { kind: name, reason, metadata, message } });
  }
}

for await (const line of createInterface(process.stdin)) answer(JSON.parse(line));
