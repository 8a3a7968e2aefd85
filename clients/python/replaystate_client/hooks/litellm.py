"""The LiteLLM plugin, for `acompletion` and `aresponses`.

It works on LiteLLM's arguments and results, after the router has chosen a deployment.
"""

import json
import os
import uuid
import weakref
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import litellm
from litellm.exceptions import BadRequestError
from litellm.integrations.custom_logger import CustomLogger
from litellm.litellm_core_utils.redact_messages import should_redact_message_logging
from litellm.responses.main import will_bridge_to_chat_completions
from litellm.responses.utils import ResponsesAPIRequestUtils
from litellm.types.utils import CallTypes
from pydantic import BaseModel

from .._io import ASYNCIO
from ..errors import ConfigurationError, ReplayStateError
from ..v1 import replaystate_pb2 as pb
from .context import THREAD_HEADER, current_thread
from .events import warn_uncovered
from .exchange import Exchange, is_rejection
from .service import Service
from .wires import Signal, public_url, signal_of

Arguments = Mapping[str, Any]

_WIRES = {
    CallTypes.acompletion: pb.WIRE_OPENAI_CHAT,
    CallTypes.aresponses: pb.WIRE_OPENAI_RESPONSES,
}
_HISTORY = {pb.WIRE_OPENAI_CHAT: "messages", pb.WIRE_OPENAI_RESPONSES: "input"}
# The arguments that bear on replay. The others hold keys, clients and LiteLLM's own records.
_OPTIONS = (
    *("tools", "instructions", "text", "thinking", "reasoning", "reasoning_effort", "include"),
    *("store", "previous_response_id", "conversation", "safety_identifier"),
)
_PLACES = ("aws_region_name", "vertex_project", "vertex_location")
_DEFAULT_URLS = {
    "openai": "https://api.openai.com/v1",
    "anthropic": "https://api.anthropic.com",
    "gemini": "https://generativelanguage.googleapis.com",
}
# A positional argument, a value that is not JSON, or a model that LiteLLM does not know.
_UNREADABLE = (KeyError, TypeError, BadRequestError)
_ATTEMPT = "replaystate_attempt"
_COVERED = "replaystate_covered"
_UNCOVERED = {
    "completion": "acompletion",
    "responses": "aresponses",
    "anthropic_messages": "acompletion",
}


@dataclass
class _Attempt:
    exchange: Exchange
    streamed: bool
    request_hash: int
    events: list[bytes] = field(default_factory=list)


class Plugin(CustomLogger):
    def __init__(self, service: Service, account: str) -> None:
        if service.strict:
            raise ConfigurationError(
                "LiteLLM lets no plugin hold a stream back, as strict mode must"
            )
        super().__init__()
        self._service = service
        self._account = account
        # An attempt lives as long as its call's logging object, however the call ends.
        self._owned: weakref.WeakKeyDictionary[Any, _Attempt] = weakref.WeakKeyDictionary()
        self._threads: weakref.WeakKeyDictionary[Any, str] = weakref.WeakKeyDictionary()
        self._attempts: weakref.WeakValueDictionary[str, _Attempt] = weakref.WeakValueDictionary()
        self._last_stream: weakref.WeakValueDictionary[str, Any] = weakref.WeakValueDictionary()
        # Hashes of the requests that the provider rejected as prepared, and never saw as they were.
        self._rejected: deque[int] = deque(maxlen=256)

    async def async_filter_deployments(
        self,
        model: str,
        healthy_deployments: list[Any],
        messages: Any,
        request_kwargs: dict[str, Any] | None = None,
        parent_otel_span: Any = None,
    ) -> list[Any]:
        """Keeps an open tool loop with the deployment that made the call."""
        arguments = {**(request_kwargs or {}), "messages": messages}
        wire = pb.WIRE_OPENAI_CHAT if messages else pb.WIRE_OPENAI_RESPONSES
        thread_id = _thread_id(arguments)
        if len(healthy_deployments) < 2 or not thread_id or not arguments.get(_HISTORY[wire]):
            return healthy_deployments
        try:
            body = _body(wire, arguments)
            targets = [
                self._target(wire, {**each["litellm_params"], "model_info": each.get("model_info")})
                for each in healthy_deployments
            ]
        except _UNREADABLE:
            return healthy_deployments
        await self._await_capture(thread_id)
        reply = await self._service.route(ASYNCIO, thread_id, wire, body, targets)
        if reply is None:
            return healthy_deployments
        usable = [target for target, fit in zip(targets, reply.fits, strict=True) if fit.usable]
        chosen = [targets[reply.pinned]] if reply.HasField("pinned") else usable or targets
        return [
            d for d, target in zip(healthy_deployments, targets, strict=True) if target in chosen
        ]

    async def async_pre_call_deployment_hook(
        self, kwargs: dict[str, Any], call_type: CallTypes | None
    ) -> dict[str, Any] | None:
        """A call that LiteLLM bridges to its other API comes by twice. The second counts."""
        call, thread_id = kwargs.get("litellm_logging_obj"), _thread_id(kwargs)
        kwargs = kwargs | {
            key: {name: value for name, value in headers.items() if name.lower() != THREAD_HEADER}
            for key in ("extra_headers", "headers")
            if (headers := kwargs.get(key))
        }
        if call_type not in _WIRES or call is None:
            return kwargs
        wire, call.model_call_details[_COVERED] = _WIRES[call_type], True
        thread_id = self._threads.setdefault(call, thread_id)
        try:
            target, body = self._target(wire, kwargs), _body(wire, kwargs)
        except _UNREADABLE:
            unreadable = "the plugin needs a known model and a history in JSON, both by keyword"
            exchange = Exchange(self._service, ASYNCIO, thread_id, pb.Target(wire=wire))
            exchange.bypass(ConfigurationError(unreadable))
            return kwargs
        if target.wire != wire:
            return kwargs

        exchange = Exchange(self._service, ASYNCIO, thread_id, target)
        await self._await_capture(thread_id)
        request_hash = hash((thread_id, target.SerializeToString(), body))
        if request_hash in self._rejected:
            self._rejected.remove(request_hash)
            exchange.bypass(ReplayStateError("the provider rejected the prepared request"))
            prepared = body
        else:
            prepared = await exchange.prepare(body)
        if thread_id:
            key = call.model_call_details[_ATTEMPT] = uuid.uuid4().hex
            attempt = _Attempt(exchange, bool(kwargs.get("stream")), request_hash)
            self._owned[call] = self._attempts[key] = attempt
            if kwargs.get("stream"):
                self._last_stream[thread_id] = call
        return kwargs if prepared == body else kwargs | json.loads(prepared)

    async def async_post_call_success_deployment_hook(
        self, request_data: dict[str, Any], response: Any, call_type: CallTypes | None
    ) -> None:
        if (attempt := self._attempt(request_data, call_type)) and not attempt.streamed:
            await attempt.exchange.capture(_unwrapped(response))

    async def async_post_call_streaming_deployment_hook(
        self, request_data: dict[str, Any], response_chunk: Any, call_type: CallTypes | None
    ) -> None:
        """LiteLLM shows every event of a Responses stream here, but not those of a Chat stream."""
        if attempt := self._attempt(request_data.get("litellm_params") or {}, CallTypes.aresponses):
            attempt.events.append(event := _unwrapped(response_chunk))
            if signal_of(event) is Signal.TERMINAL:
                await attempt.exchange.capture_events(attempt.events)

    async def async_logging_hook(
        self, kwargs: dict[str, Any], result: Any, call_type: str
    ) -> tuple[dict[str, Any], Any]:
        """Gets a Chat stream's assembled answer, in a task that starts when the stream ends."""
        attempt = self._attempt(kwargs, CallTypes.acompletion)
        if attempt and attempt.streamed and not kwargs.get("cache_hit"):
            if should_redact_message_logging(kwargs):
                attempt.exchange.lose("unreadable")
            else:
                await attempt.exchange.capture(_unwrapped(result))
        return kwargs, result

    async def async_post_call_failure_deployment_hook(
        self,
        request_data: Arguments,
        exception: Exception,
        call_type: CallTypes | None,
        fallback_depth: int | None = None,
    ) -> None:
        """A plugin cannot retry. The next call gets the cure, or else goes out as it is."""
        status = getattr(exception, "status_code", 0)
        if (attempt := self._attempt(request_data, call_type)) and is_rejection(status):
            cured = await attempt.exchange.recover(status, str(exception).encode(errors="replace"))
            if not cured and attempt.exchange.fall_back():
                self._rejected.append(attempt.request_hash)

    def log_pre_api_call(self, model: str, messages: Any, kwargs: Arguments) -> None:
        """Every call comes by here, also one that the plugin had no chance to prepare."""
        name = kwargs.get("call_type", "")
        if name in _UNCOVERED and not kwargs.get(_COVERED):
            warn_uncovered(f"LiteLLM's {name}", _UNCOVERED[name])

    def reads_messages_before_masking(self, call_type: str) -> bool:
        """An answer that a guardrail has masked must not be captured as the real one."""
        return call_type == CallTypes.acompletion.value

    def _attempt(self, data: Arguments, call_type: CallTypes | None) -> _Attempt | None:
        call = data.get("litellm_logging_obj")
        attempt = self._owned.get(call) if call else self._attempts.get(data.get(_ATTEMPT, ""))
        wire = _WIRES.get(call_type) if call_type else None
        return attempt if attempt and attempt.exchange.target.wire == wire else None

    async def _await_capture(self, thread_id: str) -> None:
        if call := self._last_stream.get(thread_id):
            await call.stream_success_logged()

    def _target(self, wire: pb.Wire.ValueType, arguments: Arguments) -> pb.Target:
        model, provider, _, known_url = litellm.get_llm_provider(
            arguments["model"], arguments.get("custom_llm_provider"), arguments.get("api_base")
        )
        places = "/".join(str(arguments[key]) for key in _PLACES if arguments.get(key))
        # LiteLLM names no URL for some providers. An issuer needs only a stable one.
        url = (
            arguments.get("api_base")
            or arguments.get("base_url")
            or known_url
            or os.environ.get(f"{provider.upper()}_API_BASE")
            or os.environ.get(f"{provider.upper()}_BASE_URL")
            or _DEFAULT_URLS.get(provider)
            or f"https://{provider.replace('_', '-')}.litellm.invalid/{places}"
        )
        if wire == pb.WIRE_OPENAI_RESPONSES and will_bridge_to_chat_completions(
            model,
            provider,
            bool(arguments.get("use_chat_completions_api")),
            arguments.get("model_info"),
            arguments.get("api_base"),
        ):
            wire = pb.WIRE_OPENAI_CHAT
        account = (arguments.get("model_info") or {}).get("replaystate_account", self._account)
        return pb.Target(wire=wire, url=public_url(url), account=str(account), model=model)


def _thread_id(arguments: Arguments) -> str:
    received = (arguments.get("proxy_server_request") or {}).get("headers")
    for headers in (arguments.get("extra_headers"), arguments.get("headers"), received):
        for name, value in (headers or {}).items():
            if name.lower() == THREAD_HEADER and str(value).strip():
                return str(value).strip()
    return current_thread()


def _body(wire: pb.Wire.ValueType, arguments: Arguments) -> bytes:
    # The history comes last, so that Prepare can resume within it.
    options = {key: arguments[key] for key in _OPTIONS if arguments.get(key) is not None}
    return _unwrapped(options | {_HISTORY[wire]: arguments[_HISTORY[wire]]})


def _unwrapped(value: Any) -> bytes:
    """As JSON, without the deployment's id that LiteLLM wraps around item ids and ciphertext."""
    plain = json.loads(json.dumps(value, default=_fields))
    answer = plain.get("response") or plain
    for items in (plain.get("input"), answer.get("output"), [plain.get("item")]):
        ResponsesAPIRequestUtils.restore_encrypted_content_item_ids_in_input(items)
    return json.dumps(plain).encode()


def _fields(value: Any) -> Any:
    if not isinstance(value, BaseModel):
        raise TypeError
    return value.model_dump(exclude_none=True, warnings=False)
