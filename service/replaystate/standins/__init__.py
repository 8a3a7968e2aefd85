"""Strict local providers for trying things out and for tests. They share no logic with the service.

    with StandIn() as provider:
        client = anthropic.Anthropic(base_url=provider.url, api_key="acme")
        provider.script(Reply(calls=[Call("weather", {"city": "Oslo"}), Call("time")]))
        ...
        assert provider.exchanges[-1].fates == [Fate.ACCEPTED]
        assert (provider.tally.rejected, provider.tally.withheld) == (0, 0)

A `StandIn` is one endpoint, which knows only the state that it issued; start one for each
provider. The credential (API key, bearer token or AWS access key id) is the account. The end of
the path and the model's name choose the rules, so a base URL may have `/v1` or any other prefix:

    Path ends in             Models               Rejected
    /responses[/compact]     gpt-5.6, gpt-6.2...  another account's state, unpaired or lost ids
    /responses               deepseek-*           a call without reasoning before it
    /chat/completions        deepseek-*           with tools, a message without reasoning
    /messages                claude-*             unknown or edited blocks; a tool loop without
                                                  thinking, if `thinking.type` is `enabled`; above
                                                  version 5.0, a changed prefix or a broken chain
    :generateContent and     gemini-*             another account's signature; from Gemini 3, an
    :streamGenerateContent                        unsigned call in the open turn
    /model/ID/converse and   *.claude-*           as on /messages
    .../converse-stream      deepseek.r1, Nova    any reasoning
                             openai.gpt-5*        all but its own `redactedContent`
                             any other            a signature
    /model/ID/invoke and     *.claude-*           as on /messages
    .../invoke-with-response-stream

Where a real provider loses reasoning without an error, so does a stand-in, and it records the
`Fate` of each turn's state, missing state included, in `Exchange.findings` and `StandIn.tally`.

Unscripted, a model calls the first tool on offer (strings are "Paris", numbers are 1), and after
a result answers in text that is unique. It always reasons unless the request turns that off. As
with the real ones, the reasoning is readable only on request for OpenAI (`reasoning.summary`),
Gemini (`includeThoughts`) and Claude from version 5 (`thinking.display: "summarized"`).
`Reply` scripts texts, parallel calls, errors, cut streams and pauses.
"""

from replaystate.standins.audit import Fate, Finding
from replaystate.standins.conversation import ProviderError
from replaystate.standins.exchange import Exchange
from replaystate.standins.ledger import Answer
from replaystate.standins.script import Call, Reply
from replaystate.standins.server import StandIn, Tally

__all__ = [
    "Answer",
    "Call",
    "Exchange",
    "Fate",
    "Finding",
    "ProviderError",
    "Reply",
    "StandIn",
    "Tally",
]
