/** Reads and rebuilds the bodies of `fetch`'s requests and responses. */

import type { Body } from "../body.js";

/** A request's body, and how to put another in its place. */
export interface Payload {
  body: Body;
  wrap(body: Body): NonNullable<RequestInit["body"]>;
}

/** Text stays text and bytes stay bytes, as wrappers that log or sign expect. */
export async function payloadOf(given: RequestInit["body"], request?: Request): Promise<Payload> {
  if (typeof given === "string") return { body: given, wrap: (body) => body };
  const message = !given && request ? request : new Response(given);
  const isBytes = given instanceof ArrayBuffer || ArrayBuffer.isView(given);
  const type = message.headers.get("content-type") ?? "";
  // Node 22 can send a blob again after a redirect, but not bytes.
  const wrap = (body: Body) => (isBytes ? body : new Blob([body], { type }));
  return { body: await bytes(message), wrap };
}

export async function bytes(message: Request | Response): Promise<Uint8Array> {
  return new Uint8Array(await message.arrayBuffer());
}

export async function discard(response: Response): Promise<void> {
  await response.body?.cancel().catch(() => {}); // It may have broken meanwhile.
}

export function withBody(original: Response, body: Uint8Array | ReadableStream): Response {
  const { status, headers, statusText, url, redirected, type } = original;
  return Object.defineProperties(new Response(body, { status, headers }), {
    statusText: { value: statusText }, // The constructor refuses some that fetch accepts.
    url: { value: url },
    redirected: { value: redirected },
    type: { value: type },
  });
}

export function rewritten(original: Response, body: Uint8Array): Response {
  const response = withBody(original, body);
  response.headers.delete("content-encoding");
  response.headers.set("content-length", String(body.length));
  return response;
}
