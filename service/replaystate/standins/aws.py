"""What Bedrock's APIs share: the model in the path, the errors and the binary event stream."""

import json
import struct
import zlib
from urllib.parse import unquote

from replaystate.standins.conversation import Json, ProviderError
from replaystate.standins.provider import Provider

_EXCEPTIONS = {
    400: "ValidationException",
    401: "UnrecognizedClientException",
    404: "ResourceNotFoundException",
    429: "ThrottlingException",
}


class OnAws(Provider):
    stream_type = "application/vnd.amazon.eventstream"

    def model_and_streamed(self) -> tuple[str, bool]:
        model, _, method = self.request.path.partition("/model/")[2].rpartition("/")
        return unquote(model), method.endswith("-stream")

    @staticmethod
    def error_body(error: ProviderError) -> Json:
        return {"message": error.message}

    @classmethod
    def error_event(cls, error: ProviderError) -> Json:
        name = _exception(error)
        return {name[0].lower() + name[1:]: cls.error_body(error)}

    @staticmethod
    def error_headers(error: ProviderError) -> dict[str, str]:
        return {"x-amzn-ErrorType": _exception(error)}

    @staticmethod
    def frame(event: Json) -> bytes:
        """One message of AWS's binary event stream."""
        [(name, payload)] = event.items()
        kind = "exception" if name.endswith("Exception") else "event"
        fields = {f":{kind}-type": name, ":content-type": "application/json", ":message-type": kind}
        headers = b"".join(
            struct.pack(f">B{len(k)}sBH{len(v)}s", len(k), k.encode(), 7, len(v), v.encode())
            for k, v in fields.items()  # 7 is the type of a string.
        )
        body = headers + json.dumps(payload).encode()
        prelude = struct.pack(">II", len(body) + 16, len(headers))
        return _with_checksum(_with_checksum(prelude) + body)


def _with_checksum(data: bytes) -> bytes:
    return data + struct.pack(">I", zlib.crc32(data))


def _exception(error: ProviderError) -> str:
    return _EXCEPTIONS.get(error.status, "InternalServerException")
