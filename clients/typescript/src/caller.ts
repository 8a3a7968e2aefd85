/** Delivers a call to some replica before its deadline. */

import { setTimeout as sleep } from "node:timers/promises";
import type { CallOptions as StubOptions } from "@connectrpc/connect";
import { AuthenticationError, DeadlineError, fromRpc, UnavailableError } from "./errors.js";
import type { Replicas, Stub } from "./replicas.js";
import type { Token } from "./settings.js";

const FIRST_PAUSE_MS = 20;
const LONGEST_PAUSE_MS = 500;
// A deadline that passes during a retry would hide why the call was failing.
const LEAST_TIME_TO_RETRY_MS = 50;
// gRPC's timeout header holds eight digits.
const LONGEST_TRY_MS = 99_999_999;

export interface CallOptions {
  /** Overrides the client's. */
  timeoutMs?: number;
  /** Start no new round over unreachable replicas after this long. Defaults to the timeout. */
  retryForMs?: number;
  /** Aborting rejects the call with the signal's reason. */
  signal?: AbortSignal;
}

type Rpc<Reply> = (stub: Stub, options: StubOptions) => Promise<Reply>;

export class Caller {
  #replicas: Replicas;
  #token: Token;
  #timeoutMs: number;

  constructor(replicas: Replicas, token: Token, timeoutMs: number) {
    this.#replicas = replicas;
    this.#token = token;
    this.#timeoutMs = timeoutMs;
  }

  /** Tries each replica, in rounds. Every RPC may repeat. */
  async call<Reply>(
    threadId: string | undefined,
    { timeoutMs = this.#timeoutMs, retryForMs = timeoutMs, signal }: CallOptions = {},
    rpc: Rpc<Reply>,
    began = performance.now(),
  ): Promise<Reply> {
    const deadline = began + timeoutMs;
    const stop = began + Math.min(retryForMs, timeoutMs - LEAST_TIME_TO_RETRY_MS);
    for (let pause = FIRST_PAUSE_MS; ; pause = Math.min(pause * 2, LONGEST_PAUSE_MS)) {
      let failure: unknown;
      // A call that belongs to no thread may go to any replica.
      const replicas = await this.#replicas.ranked(threadId ?? String(began));
      for (const replica of replicas) {
        // A replica that stays silent must leave time for the next.
        const isLast = replica === replicas.at(-1);
        const until = isLast ? deadline : (performance.now() + deadline) / 2;
        try {
          return await this.#ask(replica.stub, rpc, until, signal);
        } catch (error) {
          if (!(error instanceof UnavailableError)) throw error;
          if (!error.reason) replica.shun(); // Otherwise the replica itself is well.
          if (error instanceof DeadlineError && (isLast || performance.now() >= deadline))
            throw error;
          failure = error;
        }
      }
      if (performance.now() + pause > stop) throw failure;
      await sleep((pause * (1 + Math.random())) / 2, undefined, { signal }).catch(() =>
        signal?.throwIfAborted(),
      );
    }
  }

  async #ask<Reply>(stub: Stub, rpc: Rpc<Reply>, deadline: number, signal?: AbortSignal) {
    for (;;) {
      const authorization = this.#token.header;
      const timeoutMs = Math.min(
        Math.max(Math.ceil(deadline - performance.now()), 1),
        LONGEST_TRY_MS,
      );
      try {
        return await rpc(stub, { headers: { authorization }, timeoutMs, signal });
      } catch (failure) {
        signal?.throwIfAborted();
        const error = fromRpc(failure);
        if (error instanceof AuthenticationError) this.#token.reload();
        if (this.#token.header === authorization) throw error;
      }
    }
  }
}
