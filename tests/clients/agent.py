"""A tool-using application that keeps no state, and sends its requests through a driver."""

import json

from replaystate import standins
from tests.clients.scripted import path_of
from tests.support import conversations
from tests.support.conversations import Answer, Call, result

GPT = conversations.OPENAI.but(model="gpt-5.6")
CLAUDE = conversations.BINDING_CLAUDE
DEEPSEEK = conversations.DEEPSEEK
GEMINI = conversations.GEMINI
BEDROCK = conversations.BEDROCK_CLAUDE


class RejectedError(Exception):
    pass


class Agent:
    def __init__(self, thread_id, streamed):
        self.thread_id, self.streamed = thread_id, streamed
        self.history = []

    def ask(self, driver, standin, provider, key="ours"):
        """One question, one tool call, one answer. Return the last request's exchange."""
        self.history.append(f"Question {len(self.history)}?")
        standin.clear_script()
        standin.script(standins.Reply(calls=[standins.Call("look_up")]), standins.Reply(calls=[]))
        for _ in range(2):
            in_body = {"stream": self.streamed} if "model" in provider.settings() else {}
            response = driver.open(
                standin.url + path_of(provider, self.streamed),
                provider.request(*self.history, **in_body),
                self.thread_id,
                headers={"authorization": f"Bearer {key}"},
            )
            body, exchange = response.read(), standin.exchanges[-1]
            assert body == exchange.sent
            if exchange.rejection:
                raise RejectedError(exchange.rejection.message)
            given = exchange.answer
            calls = [Call(c.id or None, c.name, json.loads(c.arguments)) for c in given.calls]
            self.history += [Answer(None, given.text, (*calls,), None, None), *map(result, calls)]
        return exchange
