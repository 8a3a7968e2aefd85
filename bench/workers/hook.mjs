// Posts a file's text, through the TypeScript hook if a thread is named, and times the answer.

import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";
import { createHook, withThread } from "../../clients/typescript/dist/index.js";

const hook = await createHook({ logger: { warn() {} } });
const headers = { "content-type": "application/json" };

for await (const line of createInterface(process.stdin)) {
  const { url, file, thread } = JSON.parse(line);
  // A string, as the SDKs pass it.
  const options = { method: "POST", headers, body: readFileSync(file, "utf8") };
  const started = performance.now();
  const elapsed = () => (performance.now() - started) / 1000;
  const response = await (thread
    ? withThread(thread, () => hook.fetch(url, options))
    : fetch(url, options));
  const chunks = [];
  let first;
  for await (const chunk of response.body) {
    first ??= elapsed();
    chunks.push(chunk);
  }
  const total = elapsed();
  console.log(JSON.stringify({ first, total, answer: Buffer.concat(chunks).toString() }));
}
await hook.close();
process.exit();
