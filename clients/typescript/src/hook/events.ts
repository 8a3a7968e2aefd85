/** Tells the application what a hook did, through its callback and its logger. */

import {
  Action,
  Reason,
  type Repair,
  type Target,
  type TurnOutcome,
  Verdict,
} from "../gen/replaystate/v1/replaystate_pb.js";

export type BypassCause = "no_thread" | "error" | "timeout" | "circuit_open";
export type LossCause = "refused" | "queue_full" | "expired" | "closed" | "unreadable";

/** `threadId` is empty for the bypass `no_thread`. */
export type HookEvent = { threadId: string; target: Target } & (
  | { kind: "prepared"; outcomes: TurnOutcome[]; repairs: Repair[]; observed: boolean }
  | { kind: "bypassed"; cause: BypassCause; error: Error }
  | { kind: "captured"; reasoning: string; ignored: Record<string, number> }
  | { kind: "capture_lost"; cause: LossCause; error?: Error }
  | { kind: "recovered"; verdict: Verdict; rejection: string; advice: string }
);

/** `console`, pino and winston all fit. */
export interface Logger {
  warn(message: string): void;
}

const FALLBACKS = [Action.DEMOTED, Action.DROPPED, Action.STRIPPED];
const BYPASS_WARNING_EVERY_MS = 60_000;

let warnedOfInvokeModel = false;

export class Notifier {
  #logger: Logger;
  #onEvent: ((event: HookEvent) => unknown) | undefined;
  #quietUntil = new Map<BypassCause, number>();

  constructor(logger: Logger, onEvent: ((event: HookEvent) => unknown) | undefined) {
    this.#logger = logger;
    this.#onEvent = onEvent;
  }

  emit(event: HookEvent): void {
    for (const warning of this.#warnings(event)) this.warn(warning, event.threadId);
    (async () => this.#onEvent?.(event))().catch((error) =>
      this.warn(`the onEvent callback failed: ${error}`),
    );
  }

  warn(message: string, threadId = ""): void {
    const thread = threadId && ` (thread ${JSON.stringify(threadId)})`;
    this.#logger.warn(`replaystate: ${message}${thread}`);
  }

  /** Once in a process, for a model call that a hook sees and cannot handle. */
  warnOfInvokeModel(): void {
    if (warnedOfInvokeModel) return;
    warnedOfInvokeModel = true;
    this.warn("Bedrock's InvokeModel is not covered, so its reasoning is not kept: use Converse");
  }

  *#warnings(event: HookEvent): Generator<string> {
    switch (event.kind) {
      case "prepared":
        for (const { action, reason, itemIndex, isNew } of event.outcomes) {
          if (!isNew || !FALLBACKS.includes(action)) continue;
          const verb = event.observed ? "would be" : "was";
          const outcome = `${Action[action]}: ${Reason[reason]}`.toLowerCase();
          yield `the reasoning at item ${itemIndex} ${verb} ${outcome}`;
        }
        break;
      case "bypassed":
        if (performance.now() < (this.#quietUntil.get(event.cause) ?? 0)) break;
        this.#quietUntil.set(event.cause, performance.now() + BYPASS_WARNING_EVERY_MS);
        yield `a request was sent unprepared (${event.cause}): ${event.error.message}`;
        break;
      case "captured":
        if (Object.keys(event.ignored).length === 0) break;
        yield `the provider ignored replayed reasoning: ${JSON.stringify(event.ignored)}`;
        break;
      case "capture_lost":
        yield `an answer was not captured (${event.cause})${event.error ? `: ${event.error.message}` : ""}`;
        break;
      case "recovered":
        if (event.verdict === Verdict.UNRELATED) break;
        yield `the provider rejected reasoning state (${event.rejection}): ${event.advice}`;
    }
  }
}
