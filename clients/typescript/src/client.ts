/** Every RPC, delivered to some replica before its deadline. */

import { setTimeout as sleep } from "node:timers/promises";
import { create, type MessageInitShape as Init } from "@bufbuild/protobuf";
import type { CallOptions as StubOptions } from "@connectrpc/connect";
import {
  AuthenticationError,
  ConfigurationError,
  DeadlineError,
  fromRpc,
  UnavailableError,
} from "./errors.js";
import * as pb from "./gen/replaystate/v1/replaystate_pb.js";
import { Replicas, type Stub } from "./replicas.js";
import { Resumer } from "./resume.js";
import { addresses, type Tls, Token } from "./settings.js";

const FIRST_PAUSE_MS = 20;
const LONGEST_PAUSE_MS = 500;
// A deadline that passes during a retry would hide why the call was failing.
const LEAST_TIME_TO_RETRY_MS = 50;

export interface ClientOptions {
  /**
   * `HOST:PORT`, a list of them, or a comma-separated string. A DNS name may stand for several
   * replicas. TLS is used unless the host is a loopback address or the address starts with
   * `http://`. Defaults to `REPLAYSTATE_ADDRESS`, then `127.0.0.1:50051`.
   */
  address?: string | readonly string[];
  /** The tenant token. Defaults to `REPLAYSTATE_TOKEN`. */
  token?: string;
  /** A file that holds it. Defaults to `REPLAYSTATE_TOKEN_FILE`. */
  tokenFile?: string;
  /** Private authorities, or a client certificate. `ca` defaults to `REPLAYSTATE_CA_FILE`'s. */
  tls?: Tls;
  /** The time that a call may take, retries included. Defaults to 10 s. */
  timeoutMs?: number;
  /**
   * The memory for recent requests, which lets `prepare` send only what is new. It holds restored
   * state. Defaults to 128 MiB; zero turns it off.
   */
  resumeBytes?: number;
}

export interface CallOptions {
  /** Overrides the client's. */
  timeoutMs?: number;
  /** Start no new round over unreachable replicas after this long. Defaults to the timeout. */
  retryForMs?: number;
  /** Aborting rejects the call with the signal's reason. */
  signal?: AbortSignal;
}

/** The result of `prepare`. `request` is always the whole body. */
export type Prepared = Pick<
  pb.PrepareResponse,
  "request" | "receipt" | "outcomes" | "repairs" | "observed"
>;

type Rpc<Reply> = (stub: Stub, options: StubOptions) => Promise<Reply>;

/** Connects lazily, and keeps no idle process alive. Calls reject with a `ReplayStateError`. */
export class Client {
  /** The time that a call may take, unless its options say otherwise. */
  readonly timeoutMs: number;
  #token: Token;
  #resumer: Resumer;
  #replicas: Replicas;

  constructor(options: ClientOptions = {}) {
    const { timeoutMs = 10_000, resumeBytes = 128 * 2 ** 20 } = options;
    if (!(timeoutMs > 0 && Number.isSafeInteger(resumeBytes) && resumeBytes >= 0)) {
      throw new ConfigurationError("timeoutMs must be positive, and resumeBytes a count of bytes");
    }
    this.timeoutMs = timeoutMs;
    this.#token = new Token(options.token, options.tokenFile);
    this.#resumer = new Resumer(resumeBytes);
    this.#replicas = new Replicas(addresses(options.address, options.tls));
  }

  /**
   * Call before each model call, with the provider request's body. Only the part that differs from
   * the thread's last request travels, if the replica can resume. The result is the same either way.
   */
  async prepare(
    input: Omit<Init<typeof pb.PrepareRequestSchema>, "$typeName" | "resume">,
    options?: CallOptions,
  ): Promise<Prepared> {
    const began = performance.now();
    const { request, receipt, outcomes, repairs, observed } = await this.#resumer.prepare(
      create(pb.PrepareRequestSchema, input),
      (message) => this.#call(input.threadId, options, (s, o) => s.prepare(message, o), began),
    );
    return { request, receipt, outcomes, repairs, observed };
  }

  /**
   * Call after each model call, with the answer's body or a stream's JSON payloads. Without a
   * receipt, give `ageMs`, which is kept current while the call is retried.
   */
  capture(input: Init<typeof pb.CaptureRequestSchema>, options?: CallOptions) {
    const began = performance.now();
    return this.#call(input.threadId, options, (s, o) => {
      const ageMs = input.ageMs ? input.ageMs + Math.floor(performance.now() - began) : 0;
      return s.capture({ ...input, ageMs }, o);
    });
  }

  /** Call when the provider rejects a prepared request. On `Verdict.RETRY`, prepare again. */
  recover(input: Init<typeof pb.RecoverRequestSchema>, options?: CallOptions) {
    return this.#call(input.threadId, options, (s, o) => s.recover(input, o));
  }

  /** Says which candidate must continue an open tool loop, if `pinned` is set. */
  route(input: Init<typeof pb.RouteRequestSchema>, options?: CallOptions) {
    return this.#call(input.threadId, options, (s, o) => s.route(input, o));
  }

  /** Builds the items to append after a text answer where a tool call was required. */
  correct(input: Init<typeof pb.CorrectRequestSchema>, options?: CallOptions) {
    return this.#call(undefined, options, (s, o) => s.correct(input, o));
  }

  /** Lists a thread's cures and up to 1,000 turns numbered above `after`, without state. */
  inspectThread(input: Init<typeof pb.InspectThreadRequestSchema>, options?: CallOptions) {
    return this.#call(input.threadId, options, (s, o) => s.inspectThread(input, o));
  }

  /** Erases a thread, in the service and in this client's memory. */
  deleteThread(input: Init<typeof pb.DeleteThreadRequestSchema>, options?: CallOptions) {
    this.#resumer.forget(input.threadId ?? "");
    return this.#call(input.threadId, options, (s, o) => s.deleteThread(input, o));
  }

  /** Removes opaque state from any provider JSON, so that it can be logged. */
  redact(input: Init<typeof pb.RedactRequestSchema>, options?: CallOptions) {
    return this.#call(undefined, options, (s, o) => s.redact(input, o));
  }

  /** Describes the token: its tenant and permissions. */
  checkToken(options?: CallOptions) {
    return this.#call(undefined, options, (s, o) => s.checkToken({}, o));
  }

  /** Closes the connections. */
  close(): void {
    this.#replicas.close();
  }

  /** Tries each replica, in rounds. Every RPC may repeat. */
  async #call<Reply>(
    threadId: string | undefined,
    { timeoutMs = this.timeoutMs, retryForMs = timeoutMs, signal }: CallOptions = {},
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
      const timeoutMs = Math.max(Math.ceil(deadline - performance.now()), 1);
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
