/** A `fetch` for provider SDKs that makes the Prepare, Capture and Recover calls. */

import { create } from "@bufbuild/protobuf";
import { Client } from "../client.js";
import { ConfigurationError } from "../errors.js";
import { TargetSchema } from "../gen/replaystate/v1/replaystate_pb.js";
import { type HookEvent, type Logger, Notifier } from "./events.js";
import { Exchange } from "./exchange.js";
import { payloadOf } from "./messages.js";
import { MODES, type Mode, Service } from "./service.js";
import { currentThread, THREAD_HEADER } from "./thread.js";
import { INVOKE_MODEL, wireOf } from "./wires.js";

type Fetch = typeof globalThis.fetch;

export interface FetchOptions {
  /** A stable label for the credential's owner, never the key. */
  account?: string;
  /** Sends the requests. Defaults to the global `fetch`. */
  fetch?: Fetch;
}

export interface HookOptions extends FetchOptions {
  /** Defaults to a client set up from the environment, which closes with the hook. */
  client?: Client;
  /** Defaults to `enforce`. */
  mode?: Mode;
  /** The time that each call to the service may take. Defaults to 2 s. */
  timeoutMs?: number;
  /** The time between trials of a service that has been failing. Defaults to 5 s. */
  breakerCooldownMs?: number;
  /** Drop reasoning that cannot be restored, instead of demoting it to text. */
  neverDemote?: boolean;
  /** Asks a framework for the thread, if neither the header nor `withThread` names one. */
  threadId?: () => string | number | undefined;
  /** Is not awaited. What it throws is logged. */
  onEvent?: (event: HookEvent) => unknown;
  /** Defaults to `console`. */
  logger?: Logger;
}

export interface Hook {
  /** Give this to the provider's SDK. */
  readonly fetch: Fetch;
  /** A `fetch` with another account label or transport, for a second provider client. */
  fetchFor(options: FetchOptions): Fetch;
  /** Delivers the Captures that are still queued, if it can. */
  close(): Promise<void>;
}

/** Checks the token. An unreachable service is a warning, and in strict mode an error. */
export async function createHook(options: HookOptions = {}): Promise<Hook> {
  const { mode = "enforce", timeoutMs = 2000, neverDemote = false } = options;
  const { breakerCooldownMs = 5000, logger = console } = options;
  if (!MODES.includes(mode))
    throw new ConfigurationError(`mode must be one of ${MODES.join(", ")}`);
  if (!(timeoutMs > 0)) throw new ConfigurationError("timeoutMs must be positive");
  const client = options.client ?? new Client();
  const notifier = new Notifier(logger, options.onEvent);
  const service = new Service(client, notifier, {
    mode,
    timeoutMs,
    breakerCooldownMs,
    neverDemote,
  });
  await service.start();
  return {
    fetch: hookedFetch(service, notifier, options),
    fetchFor: (overrides) => hookedFetch(service, notifier, { ...options, ...overrides }),
    async close() {
      await service.close();
      if (!options.client) client.close();
    },
  };
}

function hookedFetch(service: Service, notifier: Notifier, options: HookOptions): Fetch {
  // Taken now, so that the hook itself can replace the global one.
  const { account, fetch = globalThis.fetch } = options;
  return async (input, init) => {
    const request = typeof input === "object" && "url" in input ? input : undefined;
    const headers = new Headers(init?.headers ?? request?.headers);
    const named = headers.get(THREAD_HEADER);
    const authorization = headers.get("authorization") ?? "";
    // An AWS signature lists the headers that it covers, and fails without one of them.
    if (named !== null && !authorization.includes(THREAD_HEADER)) {
      headers.delete(THREAD_HEADER);
      init = { ...init, headers };
    }
    const url = URL.parse(request?.url ?? String(input));
    const method = init?.method ?? request?.method;
    if (!url || method?.toUpperCase() !== "POST") return fetch(input, init);
    if (INVOKE_MODEL.test(url.pathname)) notifier.warnOfInvokeModel();
    const wire = wireOf(url.pathname);
    if (!wire) return fetch(input, init);

    const threadId = named || currentThread() || String(options.threadId?.() ?? "");
    const target = create(TargetSchema, { wire, url: url.origin + url.pathname, account });
    if (!threadId) {
      const advice = `no thread id: use withThread, or the header ${THREAD_HEADER}`;
      service.bypass({ threadId: "", target }, "no_thread", new ConfigurationError(advice));
      return fetch(input, init);
    }

    const step = { threadId, target, askedAt: performance.now() };
    const { body, wrap } = await payloadOf(init?.body, request);
    headers.delete("content-length");
    return new Exchange(service, {
      step,
      body,
      signed: authorization.startsWith("AWS4-"),
      signal: init?.signal ?? request?.signal,
      send: (sent) => fetch(input, { ...init, headers, body: wrap(sent) }),
    }).run();
  };
}
