/** The three ways in which providers frame a stream's JSON payloads. */

import { EventStreamCodec, type Message } from "@smithy/core/event-streams";
import { createParser } from "eventsource-parser";
import { decode } from "../body.js";
import { Wire } from "../gen/replaystate/v1/replaystate_pb.js";
import { DONE, parseEvent } from "./wires.js";

export interface Framing {
  /** Makes a function that takes a stream's chunks in order, and emits each finished payload. */
  decoder(emit: (event: string) => void): (chunk: Uint8Array) => void;
  encode(events: string[], wire: Wire): Uint8Array;
}

/** Undefined for an answer that is not streamed. */
export function framingOf(url: string, headers: Headers): Framing | undefined {
  const type = headers.get("content-type")?.toLowerCase() ?? "";
  if (type.includes("amazon.eventstream")) return awsEventStream;
  if (!type.includes("json")) return serverSentEvents; // Not every stream names its type.
  return /streamGenerateContent\/?$/.test(url) ? jsonArray : undefined;
}

const serverSentEvents: Framing = {
  decoder(emit) {
    const text = new TextDecoder();
    const parser = createParser({ onEvent: ({ data }) => data.trim() && emit(data.trim()) });
    return (chunk) => parser.feed(text.decode(chunk, { stream: true }));
  },
  encode(events, wire) {
    if (wire === Wire.OPENAI_CHAT && events.at(-1) !== DONE) events = [...events, DONE];
    const frames = events.map((event) => {
      const { type } = parseEvent(event);
      const name = typeof type === "string" && /^[\w.]+$/.test(type) ? `event: ${type}\n` : "";
      return `${name}data: ${event.replace(/\r\n?|\n/g, "\ndata: ")}\n\n`;
    });
    return Buffer.from(frames.join(""));
  },
};

/** Gemini without `alt=sse`. Payloads are cut out, since parsing would round big integers. */
const jsonArray: Framing = {
  decoder(emit) {
    const text = new TextDecoder();
    let [begun, depth, quoted, escaped] = ["", 0, false, false];
    return (chunk) => {
      const piece = text.decode(chunk, { stream: true });
      let start = 0;
      for (let at = 0; at < piece.length; at++) {
        const char = piece[at];
        if (depth === 0 && char !== "{") start = at + 1;
        else if (escaped) escaped = false;
        else if (char === "\\") escaped = true;
        else if (char === '"') quoted = !quoted;
        else if (!quoted && char === "{") depth++;
        else if (!quoted && char === "}" && --depth === 0) {
          emit(begun + piece.slice(start, at + 1));
          [begun, start] = ["", at + 1];
        }
      }
      begun += piece.slice(start);
    };
  },
  encode: (events) => Buffer.from(`[${events.join(",")}]`),
};

const codec = new EventStreamCodec(
  (bytes: Uint8Array | string) => Buffer.from(bytes).toString(),
  (text) => Buffer.from(text),
);

const LENGTH_BYTES = 4;

/** The service reads and writes each message as `{"<event type>": <payload>}`. */
function bedrockEvent({ headers, body }: Message): string {
  const name = (headers[":event-type"] ?? headers[":exception-type"])?.value;
  if (name) return `{${JSON.stringify(name)}:${decode(body) || "{}"}}`;
  // An error that the API does not model has no payload.
  const [code, text] = [":error-code", ":error-message"].map((key) => headers[key]?.value ?? "");
  return JSON.stringify({ unknownException: { message: `${code}: ${text}` } });
}

const awsEventStream: Framing = {
  decoder(emit) {
    let chunks: Uint8Array[] = [];
    let [held, needed] = [0, LENGTH_BYTES];
    return (chunk) => {
      chunks.push(new Uint8Array(chunk)); // The application owns the original.
      held += chunk.length;
      if (held < needed) return;
      let rest = Buffer.concat(chunks);
      for (;;) {
        needed = rest.length < LENGTH_BYTES ? LENGTH_BYTES : rest.readUInt32BE();
        if (rest.length < needed) break;
        emit(bedrockEvent(codec.decode(rest.subarray(0, needed))));
        rest = rest.subarray(needed);
      }
      [chunks, held] = [[rest], rest.length];
    };
  },
  encode(events) {
    const frames = events.map((event) => {
      const [name = ""] = Object.keys(parseEvent(event));
      const kind = name.endsWith("Exception") ? "exception" : "event";
      return codec.encode({
        headers: {
          ":message-type": { type: "string", value: kind },
          [`:${kind}-type`]: { type: "string", value: name },
          ":content-type": { type: "string", value: "application/json" },
        },
        body: Buffer.from(event.slice(event.indexOf(":") + 1, event.lastIndexOf("}"))),
      });
    });
    return Buffer.concat(frames);
  },
};
