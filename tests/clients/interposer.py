"""A replica that passes calls on to the real service, unless a test interferes."""

from concurrent.futures import ThreadPoolExecutor

import grpc

from replaystate.v1 import replaystate_pb2 as pb
from tests.support.service import TIMEOUT


class Interposer(grpc.GenericRpcHandler):
    """`interfere(method, request)` may wait, or return a status code for the call to fail with."""

    def __init__(self, service):
        self.interfere = lambda method, request: None
        self.answered = []
        self.token, self._channel = service.token, service.channel
        self._pool = ThreadPoolExecutor(8)
        self._server = grpc.server(self._pool, [self])
        self.address = f"127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(None).wait()
        self._pool.shutdown()

    def fail(self, failing, code=grpc.StatusCode.UNAVAILABLE):
        """Fails every call of one method from now on, or none. Returns the list that gets them."""
        requests = []

        def interfere(method, request):
            if method != failing:
                return None
            requests.append(request)
            return code

        self.interfere = interfere
        return requests

    def service(self, details):
        method = details.method.rpartition("/")[2]

        def handle(body, context):
            if code := self.interfere(method, getattr(pb, f"{method}Request").FromString(body)):
                context.abort(code, "the test said so")
            try:
                forward = self._channel.unary_unary(details.method)
                return forward(body, TIMEOUT, [("authorization", f"Bearer {self.token}")])
            except grpc.RpcError as error:
                context.set_trailing_metadata(error.trailing_metadata())
                context.abort(error.code(), error.details())
            finally:
                self.answered.append(method)

        return grpc.unary_unary_rpc_method_handler(handle)
