"""Spans, as a real OTLP receiver gets them."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from tests.support.conversations import CLAUDE, DEEPSEEK, OPENAI, UNKNOWN_CHAT, answer
from tests.support.service import Service, refusal

TRACE, PARENT = "1f" * 16, "2e" * 8


class Receiver(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.received = b""
        self.spans = []

    def Export(self, request, context):
        self.received += request.SerializeToString()
        for resource in request.resource_spans:
            self.spans += [span for scope in resource.scope_spans for span in scope.spans]
        return trace_service_pb2.ExportTraceServiceResponse()


@pytest.fixture
def receiver():
    receiver, server = Receiver(), grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(receiver, server)
    receiver.url = f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    server.start()
    yield receiver
    server.stop(None)


def attributes(span):
    return {
        each.key: getattr(each.value, each.value.WhichOneof("value")) for each in span.attributes
    }


@pytest.mark.parametrize("with_reasoning", [False, True])
def test_spans_hold_reasoning_only_on_request(receiver, database_url, thread_id, with_reasoning):
    settings = {"OTLP_ENDPOINT": receiver.url, "TRACE_REASONING": str(with_reasoning)}
    env = {f"REPLAYSTATE_{name}": value for name, value in settings.items()}
    thinks_aloud = answer(3, "<think>Private thought 3.</think>Hello.").bare
    answers = {
        CLAUDE: answer(0),
        OPENAI: answer(1),
        DEEPSEEK: answer(2),
        UNKNOWN_CHAT: thinks_aloud,
    }
    with Service(database_url=database_url, env=env) as server:
        token = server.token
        for provider, given in answers.items():
            server.capture(thread_id, provider.target, provider.response(given))
        request = CLAUDE.request("Hi.", answer(0), "More.")
        parent = [("traceparent", f"00-{TRACE}-{PARENT}-01")]
        server.prepare(thread_id, CLAUDE.target, request, metadata=parent)
        refusal(server.prepare, thread_id, CLAUDE.target, b"{", metadata=[("traceparent", "bad")])

    *captures, prepare, failed = receiver.spans
    assert [attributes(span).get("llm.reasoning_content") for span in captures] == [
        f"Private thought {number}." if with_reasoning else None for number in range(4)
    ]
    assert prepare.name == "replaystate.v1.ReplayStateService/Prepare"
    assert (prepare.trace_id.hex(), prepare.parent_span_id.hex()) == (TRACE, PARENT)
    described = {"tenant": "default", "provider": "anthropic", "turns.restored": 1}
    assert all(attributes(prepare)[f"replaystate.{key}"] == described[key] for key in described)
    assert attributes(failed)["replaystate.error_reason"] == "MALFORMED_JSON"
    assert failed.status.code == failed.status.STATUS_CODE_ERROR
    for secret in (answer(0).blob, answer(1).blob, thread_id, token):
        assert secret.encode() not in receiver.received
    assert (b"Private thought" in receiver.received) == with_reasoning
