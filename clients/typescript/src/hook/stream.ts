/** Reads a provider's stream, and captures it on its way to the application. */

import { LimitError } from "../errors.js";
import type { Wire } from "../gen/replaystate/v1/replaystate_pb.js";
import { MAX_MESSAGE_BYTES } from "../replicas.js";
import type { Framing } from "./framing.js";
import { type Ending, endingOf } from "./wires.js";

/** The payloads of one stream so far. */
export class Transcript {
  events: Uint8Array[] = [];
  ending: Ending | undefined;
  /** Why the stream cannot be captured. */
  failure: Error | undefined;
  #bytes = 0;
  #decode: (chunk: Uint8Array) => void;

  constructor(framing: Framing, wire: Wire) {
    this.#decode = framing.decoder((event) => {
      if (this.ending === "error") return; // So the error is the last event.
      this.events.push(Buffer.from(event));
      this.ending = endingOf(wire, event) ?? this.ending;
    });
  }

  get error(): Uint8Array | undefined {
    return this.ending === "error" ? this.events.at(-1) : undefined;
  }

  /** Whether later chunks cannot matter to Capture. */
  get settled(): boolean {
    return Boolean(this.failure) || this.ending === "terminal" || this.ending === "error";
  }

  add(chunk: Uint8Array): void {
    this.#bytes += chunk.length;
    try {
      if (this.#bytes > MAX_MESSAGE_BYTES) throw new LimitError("the stream is over 64 MiB");
      this.#decode(chunk);
    } catch (error) {
      this.failure = error as Error;
      this.events = [];
    }
  }

  /** Ends an event that the stream left without its blank line. */
  end(): void {
    if (!this.settled) this.add(Buffer.from("\n\n"));
  }
}

/**
 * Passes on each chunk as it arrives, starting with `first`, which `transcript` already holds.
 * `settle` runs at most once, and before the application has the chunk that ends the answer.
 */
export function relay(
  first: Uint8Array | undefined,
  reader: ReadableStreamDefaultReader<Uint8Array>,
  transcript: Transcript,
  settle: () => Promise<unknown>,
): ReadableStream<Uint8Array> {
  let settling: Promise<unknown> | undefined;
  let cancelled = false;
  const settleOnce = () => (settling ??= settle());
  const salvage = async () => {
    if (transcript.settled || transcript.ending) await settleOnce();
  };
  // An aborted request fails the reader even if the application never reads again.
  reader.closed.catch(salvage);

  async function next(): Promise<Uint8Array | undefined> {
    const { value } = await reader.read().catch(async (error) => {
      await salvage();
      throw error;
    });
    if (value && !transcript.settled) transcript.add(value);
    return value;
  }

  return new ReadableStream(
    {
      async pull(controller) {
        const chunk = first ?? (await next());
        first = undefined;
        if (cancelled) return;
        if (!chunk) transcript.end();
        if (!chunk || transcript.settled) await settleOnce();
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
