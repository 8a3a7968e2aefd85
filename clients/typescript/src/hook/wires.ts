/** What a hook knows of each wire: its paths, and how its streams end. */

import { Wire } from "../gen/replaystate/v1/replaystate_pb.js";

const PATHS: [RegExp, Wire][] = [
  [/\/responses(\/compact)?$/, Wire.OPENAI_RESPONSES],
  [/\/chat\/completions$/, Wire.OPENAI_CHAT],
  [
    /\/v1\/messages$|\/publishers\/anthropic\/models\/(?!count-tokens:)[^/]+:(raw|streamRaw)Predict$/,
    Wire.ANTHROPIC_MESSAGES,
  ],
  [/:(generate|streamGenerate)Content$/, Wire.GEMINI],
  [/\/model\/.+\/converse(-stream)?$/, Wire.BEDROCK_CONVERSE],
];

export const INVOKE_MODEL = /\/model\/.+\/invoke(-with-response-stream)?\/?$/;

export function wireOf(path: string): Wire | undefined {
  const plain = path.replace(/%3A/gi, ":").replace(/\/$/, "");
  return PATHS.find(([pattern]) => pattern.test(plain))?.[1];
}

export const DONE = "[DONE]";

/** After `complete` the answer is whole, though more events may follow. */
export type Ending = "terminal" | "complete" | "error";

interface Payload {
  type?: unknown;
  error?: unknown;
  messageStop?: unknown;
  choices?: unknown;
  candidates?: unknown;
}

export function endingOf(wire: Wire, event: string): Ending | undefined {
  if (event === DONE) return "terminal";
  const payload = parseEvent(event);
  if (isFilled(payload.error) || payload.type === "error" || payload.type === "response.failed") {
    return "error";
  }
  switch (wire) {
    case Wire.OPENAI_RESPONSES:
      return payload.type === "response.completed" || payload.type === "response.incomplete"
        ? "terminal"
        : undefined;
    case Wire.OPENAI_CHAT:
      return anyHas(payload.choices, "finish_reason") ? "complete" : undefined;
    case Wire.ANTHROPIC_MESSAGES:
      return payload.type === "message_stop" ? "terminal" : undefined;
    case Wire.GEMINI:
      return anyHas(payload.candidates, "finishReason") ? "terminal" : undefined;
    default:
      if (Object.keys(payload).some((name) => name.endsWith("Exception"))) return "error";
      return payload.messageStop ? "terminal" : undefined;
  }
}

/** An event that is no JSON object is left for the service and the application to judge. */
export function parseEvent(event: string): Payload {
  try {
    return Object(JSON.parse(event));
  } catch {
    return {};
  }
}

/** Some gateways put an empty `error` in every chunk. */
function isFilled(value: unknown): boolean {
  return Boolean(value) && (typeof value !== "object" || Object.keys(Object(value)).length > 0);
}

function anyHas(list: unknown, field: string): boolean {
  return Array.isArray(list) && list.some((item) => item?.[field]);
}
