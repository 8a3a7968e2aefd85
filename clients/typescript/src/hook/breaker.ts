import { Code } from "@connectrpc/connect";
import { ReplayStateError, UnavailableError } from "../errors.js";

const FAILURES_TO_OPEN = 3;

export class CircuitOpenError extends UnavailableError {}

/** Whether the service failed, as opposed to refusing this one call. */
export function isOutage(error: unknown): error is ReplayStateError {
  return (
    error instanceof UnavailableError ||
    (error instanceof ReplayStateError && error.code === Code.Internal)
  );
}

/** Spares requests the wait for a service that keeps failing. */
export class Breaker {
  #failures = 0;
  #probeAt = 0;
  #cooldownMs: number;

  constructor(cooldownMs: number) {
    this.#cooldownMs = cooldownMs;
  }

  async run<Reply>(call: () => Promise<Reply>): Promise<Reply> {
    if (this.#failures >= FAILURES_TO_OPEN) {
      if (performance.now() < this.#probeAt) {
        throw new CircuitOpenError("the circuit breaker is open");
      }
      this.#probeAt = performance.now() + this.#cooldownMs;
    }
    try {
      const reply = await call();
      this.#failures = 0;
      return reply;
    } catch (error) {
      if (isOutage(error)) {
        this.#failures++;
        this.#probeAt = performance.now() + this.#cooldownMs;
      } else if (error instanceof ReplayStateError) {
        this.#failures = 0;
      }
      throw error;
    }
  }

  reset(): void {
    this.#failures = 0;
  }
}
