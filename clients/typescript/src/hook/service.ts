/** The calls that a hook makes, and what it does when they fail. */

import { create } from "@bufbuild/protobuf";
import { type Body, decode } from "../body.js";
import type { CallOptions } from "../caller.js";
import type { Client, Prepared } from "../client.js";
import {
  AuthenticationError,
  ConfigurationError,
  DeadlineError,
  RefusedError,
  ReplayStateError,
} from "../errors.js";
import * as pb from "../gen/replaystate/v1/replaystate_pb.js";
import { type Answer, Backlog, type Step } from "./backlog.js";
import { Breaker, CircuitOpenError, isOutage } from "./breaker.js";
import type { BypassCause, LossCause, Notifier } from "./events.js";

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

export interface Settings {
  mode: Mode;
  timeoutMs: number;
  breakerCooldownMs: number;
  neverDemote: boolean;
}

export class Service {
  readonly strict: boolean;
  #client: Client;
  #notifier: Notifier;
  #settings: Settings;
  #breaker: Breaker;
  #unreported: Counts = {};
  #backlog: Backlog;

  constructor(client: Client, notifier: Notifier, settings: Settings) {
    this.strict = settings.mode === "strict";
    this.#client = client;
    this.#notifier = notifier;
    this.#settings = settings;
    this.#breaker = new Breaker(this.strict ? 0 : settings.breakerCooldownMs);
    this.#backlog = new Backlog(
      {
        send: (answer, deadline) => this.#send(answer, deadline),
        delivered: (answer, reply) => this.#captured(answer, reply),
        lost: (answer, cause, error) => this.lose(answer, cause, error),
      },
      // No request waits for the queue, so a large answer may take longer there.
      { retryMs: Math.max(settings.timeoutMs, client.timeoutMs), closeMs: settings.timeoutMs },
    );
  }

  async start(): Promise<void> {
    try {
      const { permissions, observe } = await this.#client.checkToken(this.#options());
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
  async prepare({ threadId, target }: Step, request: Body, signal?: AbortSignal) {
    const { mode, neverDemote, timeoutMs } = this.#settings;
    const deadline = performance.now() + timeoutMs;
    const message = {
      threadId,
      target,
      request,
      keepUnknownState: !this.strict,
      observe: mode === "observe",
      neverDemote,
    };
    let prepared: Prepared;
    try {
      prepared = await this.#breaker.run(async () => {
        await this.#backlog.flush(threadId, deadline);
        const options = { ...this.#options(deadline), signal };
        return this.#reporting((clientReport) =>
          this.#client.prepare({ ...message, clientReport }, options),
        );
      });
    } catch (error) {
      if (!(error instanceof ReplayStateError)) throw error;
      if (error instanceof RefusedError && mode !== "observe") throw error;
      this.bypass({ threadId, target }, causeOf(error), error);
      return undefined;
    }
    const { outcomes, repairs, observed } = prepared;
    if (observed && this.strict) throw new ConfigurationError(TENANT_OBSERVES);
    this.#notifier.emit({ kind: "prepared", threadId, target, outcomes, repairs, observed });
    return prepared;
  }

  /** Notes that a request goes out as it is. Strict mode throws instead. */
  bypass(
    { threadId, target }: Pick<Step, "threadId" | "target">,
    cause: BypassCause,
    error: Error,
  ): void {
    if (this.strict) throw error;
    this.#count({ [COUNTERS[cause]]: 1 });
    this.#notifier.emit({ kind: "bypassed", threadId, target, cause, error });
  }

  /** Never fails a paid answer. */
  async capture(answer: Answer): Promise<void> {
    try {
      await this.captureOrFail(answer);
    } catch (error) {
      if (isOutage(error)) this.#backlog.add(answer);
      else this.lose(answer, "refused", error as Error);
    }
  }

  async captureOrFail(answer: Answer): Promise<pb.CaptureResponse> {
    const reply = await this.#breaker.run(() => this.#send(answer));
    this.#captured(answer, reply);
    return reply;
  }

  lose({ threadId, target }: Step, cause: LossCause, error?: Error): void {
    // The application asked for that.
    if (error instanceof ReplayStateError && error.reason === "THREAD_DELETED") return;
    this.#count({ [COUNTERS.lost]: 1 });
    this.#notifier.emit({ kind: "capture_lost", threadId, target, cause, error });
  }

  /** Whether to prepare and send again. */
  async recover(step: Step, httpStatus: number, errorBody: Uint8Array): Promise<boolean> {
    try {
      const { verdict, rejection, advice } = await this.#breaker.run(() =>
        this.#client.recover({ ...step, httpStatus, errorBody }, this.#options()),
      );
      const { threadId, target } = step;
      this.#notifier.emit({ kind: "recovered", threadId, target, verdict, rejection, advice });
      return verdict === pb.Verdict.RETRY;
    } catch (error) {
      this.#notifier.warn(`Recover failed: ${(error as Error).message}`, step.threadId);
      return false;
    }
  }

  async redact(json: Uint8Array): Promise<Uint8Array> {
    return (await this.#client.redact({ json }, this.#options())).json;
  }

  /** An error may echo the request, and need not be JSON. Redact reads both in a string. */
  async redactError(body: Uint8Array): Promise<Uint8Array> {
    const quoted = await this.redact(Buffer.from(JSON.stringify(decode(body))));
    return Buffer.from(JSON.parse(decode(quoted)));
  }

  close(): Promise<void> {
    return this.#backlog.close();
  }

  #options(deadline = performance.now() + this.#settings.timeoutMs): CallOptions {
    const timeoutMs = deadline - performance.now();
    return { timeoutMs, retryForMs: this.strict ? timeoutMs : RETRY_FOR_MS };
  }

  #send(answer: Answer, deadline?: number): Promise<pb.CaptureResponse> {
    const returnEvents = this.strict && Boolean(answer.events);
    const ageMs = answer.receipt ? 0 : Math.max(Math.floor(performance.now() - answer.askedAt), 1);
    return this.#reporting((clientReport) =>
      this.#client.capture(
        { ...answer, ageMs, returnEvents, clientReport },
        this.#options(deadline),
      ),
    );
  }

  #captured({ threadId, target }: Step, { reasoning, ignored }: pb.CaptureResponse): void {
    this.#breaker.reset();
    this.#notifier.emit({ kind: "captured", threadId, target, reasoning, ignored });
  }

  /** Lends the unreported counts to a call, and takes them back if it fails. */
  async #reporting<Reply>(call: (report?: pb.ClientReport) => Promise<Reply>): Promise<Reply> {
    const counts = this.#unreported;
    this.#unreported = {};
    const report = Object.keys(counts).length ? create(pb.ClientReportSchema, counts) : undefined;
    try {
      return await call(report);
    } catch (error) {
      this.#count(counts);
      throw error;
    }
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
