import type { CaptureRequest } from "../gen/replaystate/v1/replaystate_pb.js";
import { isOutage } from "./breaker.js";

const MAX_ANSWERS = 1000;
const MAX_BYTES = 64 * 2 ** 20;
const RETRY_EVERY_MS = 1000;
const RETRY_FOR_MS = 300_000;

/** Captures that wait for the service to come back, oldest first. */
export class Backlog {
  #expiries = new Map<CaptureRequest, number>();
  #sending = new Map<CaptureRequest, Promise<void>>();
  #bytes = 0;
  #timer: NodeJS.Timeout | undefined;
  #send: (capture: CaptureRequest) => Promise<unknown>;
  #lose: (threadId: string, error: Error) => void;

  constructor(
    send: (capture: CaptureRequest) => Promise<unknown>,
    lose: (threadId: string, error: Error) => void,
  ) {
    this.#send = send;
    this.#lose = lose;
  }

  add(capture: CaptureRequest): void {
    this.#expiries.set(capture, performance.now() + RETRY_FOR_MS);
    this.#bytes += size(capture);
    this.#drop(
      () => this.#expiries.size > MAX_ANSWERS || this.#bytes > MAX_BYTES,
      "the queue is full",
    );
    this.#schedule();
  }

  /** Delivers one thread's Captures, or all. Rejects at the first outage. */
  async flush(threadId?: string): Promise<void> {
    for (const capture of this.#expiries.keys()) {
      if (threadId !== undefined && capture.threadId !== threadId) continue;
      const sending = this.#sending.get(capture) ?? this.#deliver(capture);
      this.#sending.set(capture, sending);
      await sending;
    }
  }

  /** Tries once more, and gives up on the rest. */
  async close(): Promise<void> {
    await this.flush().catch(() => {});
    this.#drop(() => true, "the hook closed while the service was down");
    clearTimeout(this.#timer);
  }

  #deliver(capture: CaptureRequest): Promise<void> {
    return this.#send(capture)
      .then(
        () => void this.#remove(capture),
        (error) => {
          if (isOutage(error)) throw error;
          if (this.#remove(capture)) this.#lose(capture.threadId, error);
        },
      )
      .finally(() => this.#sending.delete(capture));
  }

  #schedule(): void {
    this.#timer ??= setTimeout(async () => {
      await this.flush().catch(() => {}); // The rest waits for the next round.
      this.#drop((expiry) => expiry < performance.now(), "the service stayed down");
      this.#timer = undefined;
      if (this.#expiries.size > 0) this.#schedule();
    }, RETRY_EVERY_MS).unref();
  }

  #drop(applies: (expiry: number) => boolean, why: string): void {
    for (const [capture, expiry] of this.#expiries) {
      if (!applies(expiry)) return;
      this.#remove(capture);
      this.#lose(capture.threadId, new Error(why));
    }
  }

  #remove(capture: CaptureRequest): boolean {
    const found = this.#expiries.delete(capture);
    if (found) this.#bytes -= size(capture);
    return found;
  }
}

function size({ response, events }: CaptureRequest): number {
  return events.reduce((sum, event) => sum + event.length, response.length);
}
