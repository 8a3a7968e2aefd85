/** The calls that a hook makes, and what it does when they fail. */

import { create } from "@bufbuild/protobuf";
import type { CallOptions, Client, Prepared } from "../client.js";
import {
  AuthenticationError,
  ConfigurationError,
  DeadlineError,
  RefusedError,
  ReplayStateError,
} from "../errors.js";
import * as pb from "../gen/replaystate/v1/replaystate_pb.js";
import { Backlog } from "./backlog.js";
import { Breaker, CircuitOpenError, isOutage } from "./breaker.js";
import type { BypassCause, Notifier } from "./events.js";

export const MODES = ["enforce", "observe", "strict"] as const;
export type Mode = (typeof MODES)[number];

const RETRY_FOR_MS = 250;
const TENANT_OBSERVES = "strict mode cannot work for a tenant in observe mode";
const COUNTERS = {
  no_thread: "bypassedNoThread",
  error: "bypassedError",
  timeout: "bypassedTimeout",
  circuit_open: "bypassedCircuitOpen",
  lost: "lostCaptures",
} as const;

type Counts = Partial<Record<(typeof COUNTERS)[keyof typeof COUNTERS], number>>;

/** One model call. It has no receipt after a bypass. */
export interface Step {
  threadId: string;
  target: pb.Target;
  receipt?: Uint8Array;
}

export type Answer = { response: Uint8Array } | { events: Uint8Array[] };

export class Service {
  readonly strict: boolean;
  #client: Client;
  #mode: Mode;
  #notifier: Notifier;
  #options: CallOptions;
  #neverDemote: boolean;
  #breaker = new Breaker();
  #unreported: Counts = {};
  #backlog = new Backlog(
    (capture) => this.#capture(capture),
    (threadId, error) => this.lose(threadId, error),
  );

  constructor(
    client: Client,
    notifier: Notifier,
    settings: { mode: Mode; timeoutMs: number; neverDemote: boolean },
  ) {
    this.strict = settings.mode === "strict";
    this.#client = client;
    this.#mode = settings.mode;
    this.#notifier = notifier;
    this.#neverDemote = settings.neverDemote;
    this.#options = {
      timeoutMs: settings.timeoutMs,
      retryForMs: this.strict ? undefined : RETRY_FOR_MS,
    };
  }

  async start(): Promise<void> {
    try {
      const { permissions, observe } = await this.#client.checkToken(this.#options);
      if (!permissions.includes("replay")) {
        throw new AuthenticationError("the token lacks the permission replay", {
          reason: "MISSING_PERMISSION",
        });
      }
      if (observe && this.strict) throw new ConfigurationError(TENANT_OBSERVES);
    } catch (error) {
      if (this.strict || !isOutage(error)) throw error;
      this.#notifier.warn(`the service cannot be reached: ${error.message}`);
    }
  }

  /** Undefined for a bypass. */
  async prepare(step: Step, request: Uint8Array, signal?: AbortSignal) {
    const { threadId, target } = step;
    let prepared: Prepared;
    try {
      await this.#backlog.flush(threadId);
      const message = {
        threadId,
        target,
        request,
        keepUnknownState: !this.strict,
        observe: this.#mode === "observe",
        neverDemote: this.#neverDemote,
      };
      prepared = await this.#reporting((clientReport) =>
        this.#client.prepare({ ...message, clientReport }, { ...this.#options, signal }),
      );
    } catch (error) {
      if (!(error instanceof ReplayStateError)) throw error;
      if (error instanceof RefusedError && this.#mode !== "observe") throw error;
      this.bypass(threadId, causeOf(error), error);
      return undefined;
    }
    const { outcomes, repairs, observed } = prepared;
    if (observed && this.strict) throw new ConfigurationError(TENANT_OBSERVES);
    this.#notifier.emit({ kind: "prepared", threadId, outcomes, repairs, observed });
    return prepared;
  }

  /** Notes that a request goes out as it is. Strict mode throws instead. */
  bypass(threadId: string, cause: BypassCause, error: Error): void {
    if (this.strict) throw error;
    this.#count({ [COUNTERS[cause]]: 1 });
    this.#notifier.emit({ kind: "bypassed", threadId, cause, error });
  }

  /** Never fails a paid answer. */
  async capture(step: Step, answer: Answer): Promise<void> {
    const capture = create(pb.CaptureRequestSchema, { ...step, ...answer });
    try {
      await this.#capture(capture);
    } catch (error) {
      if (isOutage(error)) this.#backlog.add(capture);
      else this.lose(step.threadId, error as Error);
    }
  }

  /** Gives the answer without state, or fails. */
  captureStrictly(step: Step, answer: Answer): Promise<pb.CaptureResponse> {
    const returnEvents = "events" in answer;
    return this.#capture(create(pb.CaptureRequestSchema, { ...step, ...answer, returnEvents }));
  }

  lose(threadId: string, error: Error): void {
    this.#count({ [COUNTERS.lost]: 1 });
    this.#notifier.emit({ kind: "capture_lost", threadId, error });
  }

  /** Whether to prepare and send again. */
  async recover(step: Step, httpStatus: number, errorBody: Uint8Array): Promise<boolean> {
    try {
      const { verdict, rejection, advice } = await this.#guarded(() =>
        this.#client.recover({ ...step, httpStatus, errorBody }, this.#options),
      );
      const { threadId } = step;
      this.#notifier.emit({ kind: "recovered", threadId, verdict, rejection, advice });
      return verdict === pb.Verdict.RETRY;
    } catch (error) {
      this.#notifier.warn(`Recover failed: ${(error as Error).message}`, step.threadId);
      return false;
    }
  }

  async redact(json: Uint8Array): Promise<Uint8Array> {
    return (await this.#client.redact({ json }, this.#options)).json;
  }

  close(): Promise<void> {
    this.#breaker.reset();
    return this.#backlog.close();
  }

  async #capture(capture: pb.CaptureRequest): Promise<pb.CaptureResponse> {
    const reply = await this.#reporting((clientReport) =>
      this.#client.capture({ ...capture, clientReport }, this.#options),
    );
    const { reasoning, ignored } = reply;
    this.#notifier.emit({ kind: "captured", threadId: capture.threadId, reasoning, ignored });
    return reply;
  }

  /** Lends the unreported counts to a call, and takes them back if it fails. */
  async #reporting<Reply>(call: (report?: pb.ClientReport) => Promise<Reply>): Promise<Reply> {
    const counts = this.#unreported;
    this.#unreported = {};
    const report = Object.keys(counts).length ? create(pb.ClientReportSchema, counts) : undefined;
    try {
      return await this.#guarded(() => call(report));
    } catch (error) {
      this.#count(counts);
      throw error;
    }
  }

  #guarded<Reply>(call: () => Promise<Reply>): Promise<Reply> {
    return this.strict ? call() : this.#breaker.run(call);
  }

  #count(counts: Counts): void {
    for (const [name, count] of Object.entries(counts) as [keyof Counts, number][]) {
      this.#unreported[name] = (this.#unreported[name] ?? 0) + count;
    }
  }
}

function causeOf(error: ReplayStateError): BypassCause {
  if (error instanceof CircuitOpenError) return "circuit_open";
  return error instanceof DeadlineError ? "timeout" : "error";
}
