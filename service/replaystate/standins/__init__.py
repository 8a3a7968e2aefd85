"""Strict local stand-ins for providers, for the demo and the tests.

They mint state bound to account, model and, for newer models, prefix and chain, and they reject or
ignore what the real providers are documented or reported to. They share no code with the service.

    with StandIn() as provider:
        client = OpenAI(base_url=f"{provider.url}/v1", api_key="any-account")
        provider.script(Reply(calls=[Call("weather", {"city": "Oslo"})]))  # Optional.
        ...
        assert provider.count(Fate.ACCEPTED) and not provider.count(Fate.WITHHELD)
        assert [exchange.status for exchange in provider.exchanges] == [200, 200]

| The path ends in                               | Models                                     |
| ---------------------------------------------- | ------------------------------------------ |
| `/responses`, `/responses/compact`             | `gpt-5*` and later, `deepseek-*`           |
| `/chat/completions`                            | `deepseek-*`                               |
| `/messages`                                    | `claude-*`                                 |
| `:generateContent`, `:streamGenerateContent`   | `gemini-*`                                 |
| `/model/ID/converse`, `.../converse-stream`    | Bedrock's ids                              |

The credential is the account. Unscripted, the model calls the first tool that it is offered, and
answers in text after the result.
"""

from replaystate.standins.audit import Fate, Finding
from replaystate.standins.conversation import ProviderError
from replaystate.standins.exchange import Exchange
from replaystate.standins.script import Call, Reply
from replaystate.standins.server import StandIn

__all__ = ["Call", "Exchange", "Fate", "Finding", "ProviderError", "Reply", "StandIn"]
