/** Remembers each recent thread's last Prepare, so that the next sends only what is new. */

import { LRUCache } from "lru-cache";
import type { PrepareRequest, PrepareResponse } from "./gen/replaystate/v1/replaystate_pb.js";

const ENTRY_OVERHEAD = 1024;

interface Step {
  threadId: string;
  request: Uint8Array;
  prepared: Uint8Array;
  points: { token: Uint8Array; requestOffset: number; preparedOffset: number }[];
}

/** The most recent steps that fit in a number of bytes. */
export class Resumer {
  #steps: LRUCache<string, Step>;

  constructor(budget: number) {
    this.#steps = new LRUCache({
      maxSize: Math.max(budget, 1),
      sizeCalculation: (step) => step.request.length + step.prepared.length + ENTRY_OVERHEAD,
    });
  }

  /** Gives the result of `send(message)`, and sends less if it can. */
  async prepare(
    message: PrepareRequest,
    send: (message: PrepareRequest) => Promise<PrepareResponse>,
  ): Promise<PrepareResponse> {
    const { threadId, target, keepUnknownState, observe, neverDemote, dryRun } = message;
    const key = JSON.stringify([threadId, target, keepUnknownState, observe, neverDemote, dryRun]);
    // The caller may reuse its buffer, and the one that it gets back.
    const request = new Uint8Array(message.request);
    const last = this.#steps.get(key);
    const point = last?.points.findLast(({ requestOffset: end }) =>
      Buffer.from(request.buffer).subarray(0, end).equals(last.request.subarray(0, end)),
    );

    let reply: PrepareResponse | undefined;
    if (last && point) {
      const rest = request.subarray(point.requestOffset);
      reply = await send({ ...message, resume: point.token, request: rest });
      reply.request = Buffer.concat([
        last.prepared.subarray(0, point.preparedOffset),
        reply.request,
      ]);
    }
    if (!reply || reply.resumeMissed) {
      const clientReport = reply ? undefined : message.clientReport; // A miss has counted it too.
      reply = await send({ ...message, request, clientReport });
    }

    const points = reply.resumePoints.map((each) => ({
      token: new Uint8Array(each.token), // A view would keep the whole reply in memory.
      requestOffset: Number(each.requestOffset),
      preparedOffset: Number(each.preparedOffset),
    }));
    if (points.length === 0) this.#steps.delete(key);
    else
      this.#steps.set(key, { threadId, request, prepared: new Uint8Array(reply.request), points });
    return reply;
  }

  forget(threadId: string): void {
    for (const [key, step] of [...this.#steps]) {
      if (step.threadId === threadId) this.#steps.delete(key);
    }
  }
}
