import { DeadlineError, UnavailableError } from "../errors.js";
import type { CaptureResponse, Target } from "../gen/replaystate/v1/replaystate_pb.js";
import { isOutage } from "./breaker.js";
import type { LossCause } from "./events.js";

const MAX_ANSWERS = 1000;
const MAX_BYTES = 64 * 2 ** 20;
const RETRY_EVERY_MS = 1000;
const RETRY_FOR_MS = 300_000;

/** One model call. It has no receipt after a bypass. */
export interface Step {
  threadId: string;
  target: Target;
  receipt?: Uint8Array;
  /** When the application made the call, by `performance.now()`. */
  askedAt: number;
}

export type Answer = Step & { response?: Uint8Array; events?: Uint8Array[] };

interface Courier {
  send(answer: Answer, deadline: number): Promise<CaptureResponse>;
  delivered(answer: Answer, reply: CaptureResponse): void;
  lost(answer: Answer, cause: LossCause, error?: Error): void;
}

/** The time for each try: in the background, and the last one. */
interface Timeouts {
  retryMs: number;
  closeMs: number;
}

/**
 * Captures that wait for the service to come back, oldest first. They do not keep the process
 * alive, but get a last try when it has nothing else to do.
 */
export class Backlog {
  #expiries = new Map<Answer, number>();
  #bytes = 0;
  #timer: NodeJS.Timeout | undefined;
  #courier: Courier;
  #timeouts: Timeouts;
  #onExit = () => this.close();

  constructor(courier: Courier, timeouts: Timeouts) {
    this.#courier = courier;
    this.#timeouts = timeouts;
  }

  add(answer: Answer): void {
    if (size(answer) > MAX_BYTES) {
      this.#courier.lost(answer, "queue_full");
      return;
    }
    if (this.#expiries.size === 0) process.once("beforeExit", this.#onExit);
    this.#expiries.set(answer, performance.now() + RETRY_FOR_MS);
    this.#bytes += size(answer);
    this.#drop("queue_full", () => this.#expiries.size > MAX_ANSWERS || this.#bytes > MAX_BYTES);
    this.#schedule();
  }

  /** Delivers one thread's Captures. Rejects as soon as the service is unavailable. */
  async flush(threadId: string, deadline: number): Promise<void> {
    for (const answer of this.#expiries.keys()) {
      if (answer.threadId === threadId) await this.#deliver(answer, deadline);
    }
  }

  /** Tries once more, and gives up on the rest. */
  async close(): Promise<void> {
    await this.#flushAll(this.#timeouts.closeMs);
    this.#drop("closed", () => true);
  }

  async #flushAll(timeoutMs: number): Promise<void> {
    for (const answer of this.#expiries.keys()) {
      try {
        await this.#deliver(answer, performance.now() + timeoutMs);
      } catch (error) {
        // The fault may be this answer's alone.
        if (error instanceof DeadlineError) this.#postpone(answer.threadId);
        return;
      }
    }
  }

  async #deliver(answer: Answer, deadline: number): Promise<void> {
    try {
      const reply = await this.#courier.send(answer, deadline);
      if (this.#remove(answer)) this.#courier.delivered(answer, reply);
    } catch (error) {
      if (error instanceof UnavailableError) throw error;
      if (isOutage(error)) return; // One answer that the service fails on holds up no other.
      if (this.#remove(answer)) this.#courier.lost(answer, "refused", error as Error);
    }
  }

  /** Moves a thread's answers to the back, in their order. */
  #postpone(threadId: string): void {
    for (const [answer, expiry] of [...this.#expiries]) {
      if (answer.threadId !== threadId) continue;
      this.#expiries.delete(answer);
      this.#expiries.set(answer, expiry);
    }
  }

  #schedule(): void {
    this.#timer ??= setTimeout(async () => {
      await this.#flushAll(this.#timeouts.retryMs);
      this.#drop("expired", (expiry) => expiry < performance.now());
      this.#timer = undefined;
      if (this.#expiries.size > 0) this.#schedule();
    }, RETRY_EVERY_MS).unref();
  }

  #drop(cause: LossCause, applies: (expiry: number) => boolean): void {
    for (const [answer, expiry] of this.#expiries) {
      if (!applies(expiry)) continue;
      this.#remove(answer);
      this.#courier.lost(answer, cause);
    }
  }

  /** False if another flush was quicker. */
  #remove(answer: Answer): boolean {
    const found = this.#expiries.delete(answer);
    if (found) this.#bytes -= size(answer);
    if (this.#expiries.size === 0) process.off("beforeExit", this.#onExit);
    return found;
  }
}

function size({ response, events = [] }: Answer): number {
  return events.reduce((sum, event) => sum + event.length, response?.length ?? 0);
}
