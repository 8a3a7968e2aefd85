"""Bedrock InvokeModel, for Claude: Anthropic's bodies with AWS's paths, errors and streams."""

import base64
import json

from replaystate.standins.anthropic import Anthropic
from replaystate.standins.aws import OnAws
from replaystate.standins.conversation import Conversation, Json, ProviderError


class InvokeModel(OnAws, Anthropic):
    def read(self) -> Conversation:
        if "anthropic_version" not in self.body:
            raise ProviderError("anthropic_version: Field required")
        if extra := self.body.keys() & {"model", "stream"}:
            raise ProviderError(f"{min(extra)}: Extra inputs are not permitted")
        return super().read()

    def betas(self) -> str:
        return ",".join(self.body.get("anthropic_beta", []))

    def stream(self, response: Json) -> tuple[list[Json], list[Json]]:
        events, closing = super().stream(response)
        return list(map(_chunk, events)), list(map(_chunk, closing))


def _chunk(event: Json) -> Json:
    return {"chunk": {"bytes": base64.b64encode(json.dumps(event).encode()).decode()}}
