/** A method for every RPC. */

import { getHeapStatistics } from "node:v8";
import { create, type MessageInitShape as Init } from "@bufbuild/protobuf";
import type { Body } from "./body.js";
import { Caller, type CallOptions } from "./caller.js";
import { ConfigurationError } from "./errors.js";
import * as pb from "./gen/replaystate/v1/replaystate_pb.js";
import { Replicas } from "./replicas.js";
import { Resumer } from "./resume.js";
import { addresses, type Tls, Token } from "./settings.js";

const RESUME_BYTES = Math.min(128 * 2 ** 20, Math.floor(getHeapStatistics().heap_size_limit / 8));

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
   * state. Defaults to 128 MiB, and at most an eighth of the heap's limit. Zero turns it off.
   */
  resumeBytes?: number;
}

/** The input of `prepare`. `request` is the provider request's whole body. */
export type PrepareInput<Request extends Body> = Omit<
  Init<typeof pb.PrepareRequestSchema>,
  "$typeName" | "request" | "resume"
> & { request: Request };

/** The result of `prepare`. `request` is the whole body to send. */
export type Prepared<Request extends Body = Body> = Pick<
  pb.PrepareResponse,
  "receipt" | "outcomes" | "repairs" | "observed"
> & { request: Request };

/** Connects lazily, and keeps no idle process alive. Calls reject with a `ReplayStateError`. */
export class Client {
  /** The time that a call may take, unless its options say otherwise. */
  readonly timeoutMs: number;
  #resumer: Resumer;
  #replicas: Replicas;
  #caller: Caller;

  constructor(options: ClientOptions = {}) {
    const { timeoutMs = 10_000, resumeBytes = RESUME_BYTES } = options;
    if (!(timeoutMs > 0 && Number.isSafeInteger(resumeBytes) && resumeBytes >= 0)) {
      throw new ConfigurationError("timeoutMs must be positive, and resumeBytes a count of bytes");
    }
    this.timeoutMs = timeoutMs;
    const token = new Token(options.token, options.tokenFile);
    this.#resumer = new Resumer(resumeBytes);
    this.#replicas = new Replicas(addresses(options.address, options.tls));
    this.#caller = new Caller(this.#replicas, token, timeoutMs);
  }

  /**
   * Call before each model call, with the provider request's body. A string comes back as a string,
   * and bytes as bytes. Only the part that differs from the thread's last request travels, if the
   * replica can resume. The result is the same either way.
   */
  prepare(input: PrepareInput<string>, options?: CallOptions): Promise<Prepared<string>>;
  prepare(input: PrepareInput<Uint8Array>, options?: CallOptions): Promise<Prepared<Uint8Array>>;
  prepare(input: PrepareInput<Body>, options?: CallOptions): Promise<Prepared>;
  async prepare({ request: body, ...input }: PrepareInput<Body>, options?: CallOptions) {
    const began = performance.now();
    const { request, receipt, outcomes, repairs, observed } = await this.#resumer.prepare(
      create(pb.PrepareRequestSchema, input),
      body ?? "",
      (message) =>
        this.#caller.call(input.threadId, options, (s, o) => s.prepare(message, o), began),
    );
    return { request, receipt, outcomes, repairs, observed };
  }

  /**
   * Call after each model call, with the answer's body or a stream's JSON payloads. Without a
   * receipt, give `ageMs`. The time that this call spends on retries is added to it.
   */
  capture(input: Init<typeof pb.CaptureRequestSchema>, options?: CallOptions) {
    const began = performance.now();
    return this.#caller.call(input.threadId, options, (s, o) => {
      const ageMs = Math.floor((input.ageMs ?? 0) + performance.now() - began);
      return s.capture({ ...input, ageMs }, o);
    });
  }

  /** Call when the provider rejects a prepared request. On `Verdict.RETRY`, prepare again. */
  recover(input: Init<typeof pb.RecoverRequestSchema>, options?: CallOptions) {
    return this.#caller.call(input.threadId, options, (s, o) => s.recover(input, o));
  }

  /** Says which candidate must continue an open tool loop, if `pinned` is set. */
  route(input: Init<typeof pb.RouteRequestSchema>, options?: CallOptions) {
    return this.#caller.call(input.threadId, options, (s, o) => s.route(input, o));
  }

  /** Builds the items to append after a text answer where a tool call was required. */
  correct(input: Init<typeof pb.CorrectRequestSchema>, options?: CallOptions) {
    return this.#caller.call(undefined, options, (s, o) => s.correct(input, o));
  }

  /** Lists a thread's cures and up to 1,000 turns numbered above `after`, without state. */
  inspectThread(input: Init<typeof pb.InspectThreadRequestSchema>, options?: CallOptions) {
    return this.#caller.call(input.threadId, options, (s, o) => s.inspectThread(input, o));
  }

  /** Erases a thread, in the service and in this client's memory. */
  deleteThread(input: Init<typeof pb.DeleteThreadRequestSchema>, options?: CallOptions) {
    this.#resumer.forget(input.threadId ?? "");
    return this.#caller.call(input.threadId, options, (s, o) => s.deleteThread(input, o));
  }

  /** Removes opaque state from any provider JSON, so that it can be logged. */
  redact(input: Init<typeof pb.RedactRequestSchema>, options?: CallOptions) {
    return this.#caller.call(undefined, options, (s, o) => s.redact(input, o));
  }

  /** Describes the token: its tenant and permissions. */
  checkToken(options?: CallOptions) {
    return this.#caller.call(undefined, options, (s, o) => s.checkToken({}, o));
  }

  /** Closes the connections. */
  close(): void {
    this.#replicas.close();
  }
}
