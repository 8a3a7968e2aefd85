/** One model call: Prepare, send, then Capture or Recover. */

import { buffer } from "node:stream/consumers";
import { type Body, decode, isSame } from "../body.js";
import { InvalidRequestError, ReplayStateError } from "../errors.js";
import type { Step } from "./backlog.js";
import { type Framing, framingOf } from "./framing.js";
import { bytes, discard, rewritten, withBody } from "./messages.js";
import type { Service } from "./service.js";
import { chunksFrom, type Reader, readHead, relay, Transcript } from "./stream.js";

/** Statuses that are about the credential, the quota or the clock. */
const NOT_ABOUT_STATE = [401, 402, 403, 407, 408, 429];

export interface Call {
  step: Step;
  body: Body;
  signed: boolean;
  signal: AbortSignal | undefined;
  send(body: Body): Promise<Response>;
}

interface Outcome {
  response: Response;
  /** The body of a rejection, or an error event that came while the application had nothing. */
  rejection?: Uint8Array;
}

export class Exchange {
  #service: Service;
  #call: Call;
  #step: Step;
  #enforced = false;
  #originalSent = false;
  #fallingBack = false;

  constructor(service: Service, call: Call) {
    this.#service = service;
    this.#call = call;
    this.#step = call.step;
  }

  async run(): Promise<Response> {
    const response = await this.#answer();
    if (!this.#service.strict || response.ok || !response.body) return response;
    return rewritten(response, await this.#service.redactError(await bytes(response)));
  }

  async #answer(): Promise<Response> {
    for (let retried = false; ; retried = true) {
      const { response, rejection } = await this.#attempt(await this.#prepare());
      if (!rejection) return response;
      if (!(await this.#recover(response.status, rejection)) || retried) {
        return this.#service.strict || this.#originalSent ? response : this.#fallBack(response);
      }
      await discard(response);
    }
  }

  /** Sends the original request, which may fare better than the prepared one. */
  async #fallBack(rejected: Response): Promise<Response> {
    this.#step = this.#call.step;
    this.#enforced = false;
    this.#fallingBack = true;
    try {
      const { response, rejection } = await this.#attempt(this.#call.body);
      const helped = response.ok && !rejection;
      await discard(helped ? rejected : response);
      return helped ? response : rejected;
    } catch {
      this.#call.signal?.throwIfAborted();
      return rejected;
    }
  }

  /** A fallback counts as a bypass only if it helped. */
  #noteAccepted(): void {
    if (!this.#fallingBack) return;
    const error = new ReplayStateError("the provider rejected the prepared request");
    this.#service.bypass(this.#step, "error", error);
  }

  async #prepare(): Promise<Body> {
    const { step, body, signed, signal } = this.#call;
    if (signed) {
      const error = new InvalidRequestError("a request signed with SigV4 cannot be changed");
      this.#service.bypass(step, "error", error);
      return body;
    }
    const prepared = await this.#service.prepare(step, body, signal);
    this.#step = { ...step, receipt: prepared?.receipt };
    this.#enforced = prepared?.observed === false;
    return prepared && this.#enforced ? prepared.request : body;
  }

  async #attempt(request: Body): Promise<Outcome> {
    this.#originalSent ||= isSame(request, this.#call.body);
    const response = await this.#call.send(request);
    const { ok, status, body, headers } = response;
    if (!body) return { response };
    if (!ok) {
      if (status < 400 || status >= 500 || NOT_ABOUT_STATE.includes(status)) return { response };
      const rejection = await bytes(response);
      return { response: withBody(response, rejection), rejection };
    }
    const framing = framingOf(this.#step.target.url, headers);
    if (!framing) return this.#whole(response, await bytes(response));
    const reader = body.getReader();
    const { head, isJson } = await readHead(reader);
    if (isJson) return this.#whole(response, await buffer(chunksFrom(head, reader)));
    return this.#service.strict
      ? this.#heldStream(response, chunksFrom(head, reader), framing)
      : this.#liveStream(response, head, reader, framing);
  }

  /** Whether a cure was stored. */
  async #recover(status: number, error: Uint8Array): Promise<boolean> {
    return this.#enforced && this.#service.recover(this.#step, status, error);
  }

  async #whole(response: Response, body: Uint8Array): Promise<Outcome> {
    const answer = { ...this.#step, response: body };
    if (!this.#service.strict) {
      this.#noteAccepted();
      await this.#service.capture(answer);
      return { response: withBody(response, body) };
    }
    const { response: clean } = await this.#service.captureOrFail(answer);
    return {
      response: rewritten(response, clean.length ? clean : await this.#service.redact(body)),
    };
  }

  #liveStream(response: Response, head: Uint8Array, reader: Reader, framing: Framing): Outcome {
    const transcript = new Transcript(framing, this.#step.target.wire);
    transcript.add(head);
    const rejection = transcript.error;
    if (!rejection) this.#noteAccepted();
    const settle = async () => {
      const { error, failure, events } = transcript;
      if (rejection) return;
      if (error) await this.#recover(200, error);
      else if (events.length) await this.#service.capture({ ...this.#step, events: [...events] });
      else this.#service.lose(this.#step, "unreadable", failure);
    };
    return { response: withBody(response, relay(head, reader, transcript, settle)), rejection };
  }

  async #heldStream(response: Response, chunks: AsyncIterable<Uint8Array>, framing: Framing) {
    const { wire } = this.#step.target;
    const transcript = new Transcript(framing, wire);
    for await (const chunk of chunks) {
      transcript.add(chunk);
      if (transcript.failure) throw transcript.failure;
      if (transcript.error) break;
    }
    transcript.end();

    let { error, events } = transcript;
    if (error) events = [await this.#service.redact(error)];
    else if (events.length)
      ({ events } = await this.#service.captureOrFail({ ...this.#step, events }));
    if (events.length === 0) throw new ReplayStateError("the provider's stream was cut short");
    const texts = events.map((event) => decode(event));
    return { response: rewritten(response, framing.encode(texts, wire)), rejection: error };
  }
}
