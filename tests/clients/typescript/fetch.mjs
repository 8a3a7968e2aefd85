// Calls the hook in each of the ways that fetch can be called, and prints what it got.

import { createHook, THREAD_HEADER } from "replaystate-client";

const { url, body, headers, thread } = JSON.parse(process.argv[2]);
const init = { method: "post", headers: { ...headers, [THREAD_HEADER]: thread }, body };
const sized = { ...init.headers, "content-length": String(Buffer.byteLength(body)) };

globalThis.fetch = (await createHook({ timeoutMs: 20_000 })).fetch;
for (const call of [
  () => fetch(new URL(url), { ...init, headers: Object.entries(sized) }),
  () => fetch(new Request(url, init)),
  () => fetch(new Request(url, { ...init, body: "{}" }), { body: Buffer.from(body) }),
  () => fetch(url, { ...init, body: new Blob([body]).stream(), duplex: "half" }),
]) {
  const response = await call();
  console.log(response.url, response.headers.get("request-id"), (await response.json()).type);
}
