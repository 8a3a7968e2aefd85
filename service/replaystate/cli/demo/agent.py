"""A small agent on the Responses wire that keeps no reasoning in its history."""

import json
from contextlib import closing
from dataclasses import dataclass
from http.client import HTTPConnection
from typing import Any
from urllib.parse import urlsplit

from replaystate.cli.demo.service import Service
from replaystate.cli.outcomes import action_and_reason
from replaystate.standins import Reply, StandIn
from replaystate.v1 import replaystate_pb2 as pb

_THREAD = "demo"
_ACCOUNT = "demo"
_SETTINGS = {
    "store": False,
    "reasoning": {"summary": "auto"},
    "tools": [{"type": "function", "name": "forecast", "parameters": {"type": "object"}}],
}


@dataclass(frozen=True)
class Model:
    provider: str
    name: str
    standin: StandIn

    @property
    def target(self) -> pb.Target:
        return pb.Target(
            wire=pb.WIRE_OPENAI_RESPONSES, url=self.standin.url, account=_ACCOUNT, model=self.name
        )

    def post(self, body: bytes) -> tuple[int, bytes]:
        with closing(HTTPConnection(urlsplit(self.standin.url).netloc)) as connection:
            connection.request("POST", "/responses", body, {"Authorization": f"Bearer {_ACCOUNT}"})
            response = connection.getresponse()
            return response.status, response.read()


@dataclass(frozen=True)
class Step:
    speaker: str
    said: str
    outcomes: list[str]
    provider: str
    status: int
    answer: str


class Agent:
    def __init__(self, service: Service | None) -> None:
        self._service = service
        self._history: list[dict[str, Any]] = []

    def ask(self, model: Model, text: str, reply: Reply) -> Step:
        """Send `text`, as the result of the open call if there is one. The model gives `reply`."""
        model.standin.clear_script()
        model.standin.script(reply)
        speaker = self._append(text)
        body = json.dumps({"model": model.name, "input": self._history, **_SETTINGS}).encode()
        prepared = pb.PrepareResponse(request=body)
        if self._service:
            prepared = self._service.prepare(_THREAD, model.target, body)
        status, answer = model.post(prepared.request)
        outcomes = [_explain(number, each) for number, each in enumerate(prepared.outcomes, 1)]
        if status != 200:
            error = json.loads(answer)["error"]["message"]
            return Step(speaker, text, outcomes, model.provider, status, error)
        if self._service:
            self._service.capture(_THREAD, model.target, prepared.receipt, answer)
        self._history += [i for i in json.loads(answer)["output"] if i["type"] != "reasoning"]
        return Step(speaker, text, outcomes, model.provider, status, _gist(self._history[-1]))

    def _append(self, text: str) -> str:
        if self._history and (call_id := self._history[-1].get("call_id")):
            result = {"type": "function_call_output", "call_id": call_id, "output": text}
            self._history.append(result)
            return "tool"
        self._history.append({"role": "user", "content": text})
        return "user"


def _explain(number: int, outcome: pb.TurnOutcome) -> str:
    action, reason = action_and_reason(outcome)
    why = f" ({reason})" if reason else ""
    return f"answer {number}: reasoning {action}{why}"


def _gist(item: dict[str, Any]) -> str:
    if item["type"] == "function_call":
        return f"{item['name']}({item['arguments']})"
    return str(item["content"][0]["text"])
