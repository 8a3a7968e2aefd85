import { AsyncLocalStorage } from "node:async_hooks";

/** A request header that names the thread. A hook removes it before sending. */
export const THREAD_HEADER = "x-replaystate-thread";

const storage = new AsyncLocalStorage<string>();

/** Runs `work`. The model calls that it starts, also after an `await`, belong to this thread. */
export function withThread<Result>(threadId: string, work: () => Result): Result {
  return storage.run(threadId, work);
}

/** The id given to the innermost `withThread`. */
export function currentThread(): string | undefined {
  return storage.getStore();
}
