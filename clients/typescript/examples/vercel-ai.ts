// A Vercel AI SDK agent that moves from OpenAI to Claude and back, and stores no reasoning.
//
// It needs REPLAYSTATE_TOKEN, OPENAI_API_KEY and ANTHROPIC_API_KEY. OPENAI_BASE_URL and
// ANTHROPIC_BASE_URL name other endpoints.

import { createAnthropic } from "@ai-sdk/anthropic";
import { createOpenAI } from "@ai-sdk/openai";
import { generateText, type ModelMessage, pruneMessages, stepCountIs, tool } from "ai";
import { Action, createHook, withThread } from "replaystate-client";
import { z } from "zod";

const hook = await createHook({
  onEvent(event) {
    if (event.kind !== "prepared") return;
    const restored = event.outcomes.filter(({ action }) => action === Action.RESTORED);
    console.log(`  restored ${restored.length} of ${event.outcomes.length} turns`);
  },
});
const gpt = createOpenAI({ fetch: hook.fetch })("gpt-5.6");
const claude = createAnthropic({ fetch: hook.fetch })("claude-opus-5-5");

const weather = tool({
  inputSchema: z.object({ city: z.string() }),
  execute: ({ city }) => `It is sunny in ${city}.`,
});

await withThread(`trip-${crypto.randomUUID()}`, async () => {
  const messages: ModelMessage[] = [];
  for (const [model, city] of [
    [gpt, "Paris"],
    [claude, "Rome"],
    [gpt, "Oslo"],
  ] as const) {
    console.log(model.modelId);
    messages.push({ role: "user", content: `What is the weather in ${city}?` });
    const result = await generateText({
      model,
      messages,
      tools: { weather },
      stopWhen: stepCountIs(5),
    });
    messages.push(...pruneMessages({ messages: result.responseMessages, reasoning: "all" }));
    console.log(`  ${result.text}`);
  }
});
await hook.close();
