"""Reduces URLs and model names, as providers and people write them, to one spelling."""

import re
from urllib.parse import unquote, urlsplit

from replaystate.wires.errors import BadInput

MAX_MODEL_LENGTH = 512  # Of a name in a body, which no other limit bounds.
_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_MODEL_IN_PATH = re.compile(
    r"(?>(.*?)/(?:models?|tunedModels|endpoints)/)(.+)(?:/(?:converse|invoke)[a-z-]*|:[A-Za-z]+)"
)
_METHOD = re.compile(
    r"/(?:chat/completions|messages(?:/count_tokens)?"
    r"|responses(?:/compact|/input_tokens|/resp_[^/]+(?:/cancel)?)?)$"
)
# Azure's and Databricks'. It is named by its owner, often after its model.
_DEPLOYMENT = re.compile(
    r"(?<=/openai)/deployments/([^/]+)|(?<=/serving-endpoints)/([^/]+)/invocations$"
)
_API_ROOT = re.compile(
    r"(?:/v\d+(?:(?:alpha|beta)\d*)?)?"
    r"(?:/projects/[^/]+/locations/[^/]+)?(?:/publishers/[^/]+)?(?:/models)?$"
)
_BEDROCK_VENDOR = re.compile(
    r"^(?:[a-z-]+\.)?(?:(?:anthropic|amazon|openai|meta|mistral|moonshot|moonshotai|minimax|qwen"
    r"|zai|google|cohere|xai|nvidia|writer)\.|(deepseek)\.)"
)
_ARNS_THAT_HIDE_THE_MODEL = ("application-inference-profile", "provisioned-model", "prompt-router")
_RESELLER = re.compile(r"^[a-z_-]+?[-:_](?=(?:claude|gemini)-)")
_RELEASE = re.compile(
    r"(?:[-@]20\d\d-?\d\d-?\d\d|-latest)?(?:-v\d+:\d+(?::\w+)?|-\d:\d)?"
    r"(?::(?:free|thinking|nitro|floor|online|exacto|beta))?$"
)


def split_url(url: str) -> tuple[str, str]:
    """The host with any unusual port, and the path."""
    url = url.strip()
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        host, port = (parts.hostname or "").rstrip("."), parts.port
    except ValueError:
        host = ""
    if not host or " " in host:
        raise BadInput("target.url", "must be a URL with a host")
    if port not in (None, _DEFAULT_PORTS.get(parts.scheme)):
        host = f"[{host}]:{port}" if ":" in host else f"{host}:{port}"
    return host, re.sub("/+", "/", unquote(parts.path)).rstrip("/")


def api_root(path: str) -> str:
    """The path without method, model and API version, so that it equals an SDK's base URL's."""
    path = _DEPLOYMENT.sub("", path, count=1)
    found = _MODEL_IN_PATH.fullmatch(path)
    return _API_ROOT.sub("", found[1] if found else _METHOD.sub("", path), count=1)


def model_in_url(url: str) -> str:
    found = _MODEL_IN_PATH.fullmatch(split_url(url)[1])
    return found[2] if found else ""


def deployment_in_url(url: str) -> str:
    found = _DEPLOYMENT.search(split_url(url)[1])
    return found[1] or found[2] if found else ""


def model_name(model: str) -> str:
    """Without the vendor, region, ARN, release date and routing variant."""
    printable = model[-MAX_MODEL_LENGTH:].encode(errors="replace").decode()
    route, _, name = unquote(printable).strip().lower().rstrip("/").rpartition("/")
    if (resource := route.rpartition(":")[2]) in _ARNS_THAT_HIDE_THE_MODEL:
        return f"{resource}-{name}"
    name = _BEDROCK_VENDOR.sub(lambda vendor: f"{vendor[1]}-" if vendor[1] else "", name)
    name = _RESELLER.sub("", name)
    name = _RELEASE.sub("", name, count=1)
    return name.replace(".", "-") if name.startswith("claude") else name
