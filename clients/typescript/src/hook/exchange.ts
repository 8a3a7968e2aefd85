/** One model call: Prepare, send, then Capture or Recover. */

import { InvalidRequestError, ReplayStateError } from "../errors.js";
import type { Step } from "./backlog.js";
import { type Framing, framingOf } from "./framing.js";
import type { Service } from "./service.js";
import { relay, Transcript } from "./stream.js";

/** Statuses that are about the credential, the quota or the clock. */
const NOT_ABOUT_STATE = [401, 402, 403, 407, 408, 429];

export interface Call {
  step: Step;
  body: Uint8Array;
  signed: boolean;
  signal: AbortSignal | undefined;
  send(body: Uint8Array): Promise<Response>;
}

export async function exchange(service: Service, call: Call): Promise<Response> {
  const first = await new Attempt(service, call, true).run();
  return first ?? ((await new Attempt(service, call, false).run()) as Response);
}

/** Its methods give undefined if the request is to be sent again. */
class Attempt {
  #service: Service;
  #call: Call;
  #step: Step;
  #mayRetry: boolean;
  #enforced = false;

  constructor(service: Service, call: Call, mayRetry: boolean) {
    this.#service = service;
    this.#call = call;
    this.#step = { ...call.step };
    this.#mayRetry = mayRetry;
  }

  async run(): Promise<Response | undefined> {
    const response = await this.#call.send(await this.#prepare());
    const { status, body, headers } = response;
    if (!body) return response;
    if (response.ok) {
      const framing = framingOf(this.#step.target.url, headers);
      if (!framing) return this.#whole(response);
      return this.#service.strict
        ? this.#heldStream(response, body, framing)
        : this.#liveStream(response, body, framing);
    }
    if (!this.#enforced || status < 400 || status >= 500 || NOT_ABOUT_STATE.includes(status)) {
      return response;
    }
    const rejection = await bytes(response);
    return (await this.#recover(status, rejection)) ? undefined : withBody(response, rejection);
  }

  async #prepare(): Promise<Uint8Array> {
    const { body, signed, signal } = this.#call;
    if (signed) {
      const error = new InvalidRequestError("a request signed with SigV4 cannot be changed");
      this.#service.bypass(this.#step, "error", error);
      return body;
    }
    const prepared = await this.#service.prepare(this.#step, body, signal);
    this.#step.receipt = prepared?.receipt;
    if (!prepared || prepared.observed) return body;
    this.#enforced = true;
    return prepared.request;
  }

  async #recover(status: number, error: Uint8Array): Promise<boolean> {
    const cured = this.#enforced && (await this.#service.recover(this.#step, status, error));
    return cured && this.#mayRetry;
  }

  async #whole(response: Response): Promise<Response> {
    const answer = { ...this.#step, response: await bytes(response) };
    if (!this.#service.strict) {
      await this.#service.capture(answer);
      return withBody(response, answer.response);
    }
    const { response: clean } = await this.#service.captureOrFail(answer);
    return rewritten(response, clean.length ? clean : await this.#service.redact(answer.response));
  }

  async #liveStream(response: Response, body: ReadableStream<Uint8Array>, framing: Framing) {
    const transcript = new Transcript(framing, this.#step.target.wire);
    const reader = body.getReader();
    // While the application has nothing, an error event can still be answered with a retry.
    const { value: first } = await reader.read();
    if (first) transcript.add(first);
    const failedAtOnce = transcript.error;
    if (failedAtOnce && (await this.#recover(200, failedAtOnce))) {
      await reader.cancel().catch(() => {}); // It may have broken meanwhile.
      return undefined;
    }
    const settle = async () => {
      const { error, failure, events } = transcript;
      if (failedAtOnce) return;
      if (error) await this.#recover(200, error);
      else if (events.length) await this.#service.capture({ ...this.#step, events: [...events] });
      else this.#service.lose(this.#step, "unreadable", failure);
    };
    return withBody(response, relay(first, reader, transcript, settle));
  }

  async #heldStream(response: Response, body: ReadableStream<Uint8Array>, framing: Framing) {
    const { wire } = this.#step.target;
    const transcript = new Transcript(framing, wire);
    for await (const chunk of body) {
      transcript.add(chunk);
      if (transcript.failure) throw transcript.failure;
      if (transcript.error) break;
    }
    transcript.end();

    let { error, events } = transcript;
    if (error && (await this.#recover(200, error))) return undefined;
    if (error) events = [await this.#service.redact(error)];
    else if (events.length)
      ({ events } = await this.#service.captureOrFail({ ...this.#step, events }));
    if (events.length === 0) throw new ReplayStateError("the provider's stream was cut short");
    const texts = events.map((event) => Buffer.from(event).toString());
    return rewritten(response, framing.encode(texts, wire));
  }
}

export async function bytes(message: Request | Response): Promise<Uint8Array> {
  return new Uint8Array(await message.arrayBuffer());
}

function withBody(original: Response, body: Uint8Array | ReadableStream<Uint8Array>): Response {
  return Object.defineProperties(new Response(body, original), {
    url: { value: original.url },
    redirected: { value: original.redirected },
  });
}

function rewritten(original: Response, body: Uint8Array): Response {
  const response = withBody(original, body);
  response.headers.delete("content-encoding");
  response.headers.set("content-length", String(body.length));
  return response;
}
