/** Reads a provider's stream, and captures it on its way to the application. */

import { LimitError } from "../errors.js";
import type { Wire } from "../gen/replaystate/v1/replaystate_pb.js";
import { MAX_MESSAGE_BYTES } from "../replicas.js";
import type { Framing } from "./framing.js";
import { DONE, type Ending, endingOf } from "./wires.js";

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
 * Passes on each chunk as it arrives, starting with `first`, which `transcript` already holds.
 * `settle` runs before the application has a chunk that ends the answer.
 */
export function relay(
  first: Uint8Array | undefined,
  reader: ReadableStreamDefaultReader<Uint8Array>,
  transcript: Transcript,
  settle: () => Promise<unknown>,
): ReadableStream<Uint8Array> {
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
