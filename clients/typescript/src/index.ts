export { Code } from "@connectrpc/connect";
export type { Body } from "./body.js";
export type { CallOptions } from "./caller.js";
export { Client, type ClientOptions, type Prepared, type PrepareInput } from "./client.js";
export {
  AuthenticationError,
  ConfigurationError,
  CorruptStateError,
  DeadlineError,
  InvalidRequestError,
  LimitError,
  RefusedError,
  ReplayStateError,
  UnavailableError,
} from "./errors.js";
export * from "./gen/replaystate/v1/replaystate_pb.js";
export type { BypassCause, HookEvent, Logger, LossCause } from "./hook/events.js";
export { createHook, type FetchOptions, type Hook, type HookOptions } from "./hook/hook.js";
export type { Mode } from "./hook/service.js";
export { currentThread, THREAD_HEADER, withThread } from "./hook/thread.js";
export type { Tls } from "./settings.js";
