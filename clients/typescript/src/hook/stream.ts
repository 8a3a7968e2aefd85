/** Reads a provider's stream, and captures it on its way to the application. */

import { LimitError } from "../errors.js";
import type { Wire } from "../gen/replaystate/v1/replaystate_pb.js";
import { MAX_MESSAGE_BYTES } from "../replicas.js";
import type { Framing } from "./framing.js";
import { DONE, type Ending, endingOf } from "./wires.js";

export type Reader = ReadableStreamDefaultReader<Uint8Array>;

// With the bytes of a byte order mark.
const BLANK = Buffer.from(" \t\r\n\ufeff");

/** Reads to the first chunk that is not blank. No stream starts with a brace, as JSON does. */
export async function readHead(reader: Reader): Promise<{ head: Uint8Array; isJson: boolean }> {
  const chunks: Uint8Array[] = [];
  let first: number | undefined;
  while (first === undefined) {
    const { value } = await reader.read();
    if (!value) break;
    chunks.push(value);
    first = value.find((byte) => !BLANK.includes(byte));
  }
  return { head: Buffer.concat(chunks), isJson: first === "{".charCodeAt(0) };
}

/** Gives `head`, then the other chunks. Leaving early cancels the stream. */
export async function* chunksFrom(head: Uint8Array, reader: Reader): AsyncGenerator<Uint8Array> {
  try {
    for (let chunk: Uint8Array | undefined = head; chunk; chunk = (await reader.read()).value) {
      yield chunk;
    }
  } finally {
    await reader.cancel().catch(() => {}); // It may have broken meanwhile.
  }
}

/** The payloads of one stream so far. */
export class Transcript {
  events: Uint8Array[] = [];
  ending: Ending | undefined;
  /** Why the stream cannot be captured. */
  failure: Error | undefined;
  /** Counts the times that the stream seemed over. Each of Gemini's candidates has its own end. */
  ends = 0;
  #bytes = 0;
  #decode: (chunk: Uint8Array) => void;

  constructor(framing: Framing, wire: Wire) {
    this.#decode = framing.decoder((event) => {
      if (this.error || (this.ends && event === DONE)) return;
      this.events.push(Buffer.from(event));
      const ending = endingOf(wire, event);
      this.ending = ending ?? this.ending;
      if (ending && ending !== "complete") this.ends++;
    });
  }

  get error(): Uint8Array | undefined {
    return this.ending === "error" ? this.events.at(-1) : undefined;
  }

  add(chunk: Uint8Array): void {
    if (this.failure || this.error) return;
    this.#bytes += chunk.length;
    try {
      if (this.#bytes > MAX_MESSAGE_BYTES) throw new LimitError("the stream is over 64 MiB");
      this.#decode(chunk);
    } catch (error) {
      this.failure = error as Error;
      this.events = [];
      this.ends++;
    }
  }

  end(): void {
    this.add(Buffer.from("\n\n")); // The last event may lack its blank line.
    this.ends ||= 1;
  }

  abandon(): void {
    if (this.ending === "complete") this.ends ||= 1;
  }
}

/**
 * Passes on each chunk as it arrives, starting with `head`, which `transcript` already holds.
 * `settle` runs before the application has a chunk that ends the answer.
 */
export function relay(
  head: Uint8Array,
  reader: Reader,
  transcript: Transcript,
  settle: () => Promise<unknown>,
): ReadableStream<Uint8Array> {
  let first = head.length ? head : undefined;
  let settling: Promise<unknown> | undefined;
  let settled = 0;
  let cancelled = false;
  const settleIfDue = () => {
    if (settled < transcript.ends) [settled, settling] = [transcript.ends, settle()];
    return settling;
  };
  const salvage = () => {
    transcript.abandon();
    return settleIfDue();
  };
  // An aborted request fails the reader even if the application never reads again.
  reader.closed.catch(salvage);

  async function next(): Promise<Uint8Array | undefined> {
    const { value } = await reader.read().catch(async (error) => {
      await salvage();
      throw error;
    });
    if (value) transcript.add(value);
    return value;
  }

  return new ReadableStream(
    {
      async pull(controller) {
        const chunk = first ?? (await next());
        first = undefined;
        if (cancelled) return;
        if (!chunk) transcript.end();
        await settleIfDue();
        if (chunk) controller.enqueue(chunk);
        else controller.close();
      },
      async cancel(reason) {
        cancelled = true;
        await reader.cancel(reason).finally(salvage);
      },
    },
    { highWaterMark: 0 },
  );
}
