/**
 * Remembers each recent thread's last Prepare, so that the next sends only what is new.
 *
 * Bodies are held as strings, which SDKs give and expect back. A string cannot change, so it is
 * kept without a copy, and only the part that travels is ever encoded or decoded.
 */

import { LRUCache } from "lru-cache";
import { type Body, decode, type Encoding } from "./body.js";
import type { PrepareRequest, PrepareResponse } from "./gen/replaystate/v1/replaystate_pb.js";

const ENTRY_OVERHEAD = 1024;

/** A body or its start, with its size on the wire. */
interface Piece {
  text: string;
  bytes: number;
}

interface Point {
  token: Uint8Array;
  request: Piece;
  prepared: Piece;
}

interface Step {
  threadId: string;
  points: Point[];
}

const NOTHING = { text: "", bytes: 0 };
const START: Point = { token: new Uint8Array(), request: NOTHING, prepared: NOTHING };

/** The most recent steps that fit in a number of bytes. */
export class Resumer {
  #steps: LRUCache<string, Step>;

  constructor(budget: number) {
    this.#steps = new LRUCache({ maxSize: Math.max(budget, 1) });
  }

  /** Sends `message` with as little of `body` as it can. The whole result has the type of `body`. */
  async prepare(
    message: PrepareRequest,
    body: Body,
    send: (message: PrepareRequest) => Promise<PrepareResponse>,
  ): Promise<Omit<PrepareResponse, "request"> & { request: Body }> {
    const isText = typeof body === "string";
    const encoding = isText ? "utf8" : "latin1";
    const text = isText ? body : decode(body, encoding);
    const { threadId, target, keepUnknownState, observe, neverDemote, dryRun } = message;
    const settings = [target, keepUnknownState, observe, neverDemote, dryRun, encoding];
    const key = JSON.stringify([threadId, settings]);

    const sendFrom = async (point: Point, clientReport?: PrepareRequest["clientReport"]) => {
      const rest = Buffer.from(text.slice(point.request.text.length), encoding);
      const reply = await send({ ...message, resume: point.token, request: rest, clientReport });
      const request = { text, bytes: point.request.bytes + rest.length };
      const prepared = {
        text: point.prepared.text + decode(reply.request, encoding),
        bytes: point.prepared.bytes + reply.request.length,
      };
      return { reply, request, prepared };
    };

    // This is a memcmp, where startsWith would go character by character.
    const isShared = ({ request }: Point) => text.slice(0, request.text.length) === request.text;
    const point = this.#steps.get(key)?.points.findLast(isShared) ?? START;
    const first = await sendFrom(point, message.clientReport);
    // A miss has counted the report too.
    const { reply, request, prepared } = first.reply.resumeMissed ? await sendFrom(START) : first;

    const points = reply.resumePoints.map((each) => ({
      token: new Uint8Array(each.token), // A view would keep the whole reply in memory.
      request: startOf(request, Number(each.requestOffset), encoding),
      prepared: startOf(prepared, Number(each.preparedOffset), encoding),
    }));
    const size = memoryOf(request) + memoryOf(prepared) + ENTRY_OVERHEAD;
    if (points.length === 0) this.#steps.delete(key);
    else this.#steps.set(key, { threadId, points }, { size });
    return { ...reply, request: isText ? prepared.text : Buffer.from(prepared.text, encoding) };
  }

  forget(threadId: string): void {
    for (const [key, step] of [...this.#steps]) {
      if (step.threadId === threadId) this.#steps.delete(key);
    }
  }
}

/** Resume points lie near the end, so characters are counted from there. */
function startOf(whole: Piece, bytes: number, encoding: Encoding): Piece {
  let rest = whole.bytes - bytes;
  if (rest > 0 && whole.text.length !== whole.bytes) {
    // That many characters make at least that many bytes.
    rest = decode(Buffer.from(whole.text.slice(-rest), encoding).subarray(-rest), encoding).length;
  }
  return { text: whole.text.slice(0, whole.text.length - rest), bytes };
}

/** One character outside Latin-1 gives the whole string two bytes for each. */
function memoryOf({ text, bytes }: Piece): number {
  return text.length === bytes ? bytes : 2 * text.length;
}
