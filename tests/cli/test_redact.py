import gzip
import json
import subprocess

import pytest

from replaystate.wires.state import OPAQUE_KEYS
from tests.support.admin_cli import AdminCli
from tests.support.conversations import CLAUDE, EACH_WIRE, answer, call
from tests.support.service import COMMAND

ANSWER = answer(1, "Grüße.", call(1))
BODY = CLAUDE.response(ANSWER)


@pytest.fixture
def redact(tmp_path):
    def run(data, status=0):
        (tmp_path / "log").write_bytes(data if isinstance(data, bytes) else data.encode())
        return AdminCli().run("redact", tmp_path / "log", status=status)

    return run


def without_state(text):
    return text.replace(ANSWER.blob, "[redacted]")


@pytest.mark.parametrize("provider", EACH_WIRE, ids=str)
@pytest.mark.parametrize("layout", [{"indent": 2}, {"separators": (",", ":")}])
def test_only_opaque_values_change(redact, provider, layout):
    text = json.dumps(provider.response(ANSWER), ensure_ascii=False, **layout) + "\n"
    assert ANSWER.blob in text
    assert redact(text).stdout == without_state(text)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_any_unicode_encoding_is_read(redact, encoding):
    text = json.dumps(BODY, indent="\t", ensure_ascii=False).replace("\n", "\r\n")
    assert json.loads(redact(text.encode(encoding)).stdout) == json.loads(without_state(text))


def test_a_mixed_log_keeps_all_but_the_state(redact):
    compact = json.dumps(BODY, separators=(",", ":"), ensure_ascii=False)
    lines = [
        "[main] starting {\r\n",
        f"data: {compact}\r\n",
        "\n",
        f"12:00 INFO reply={compact} took=3ms\n",
        f"12:01 DEBUG {BODY!r}\n",
        compact[: compact.index(ANSWER.blob) + len(ANSWER.blob)] + '",\n',
        '{"n": 1.0,  "big": 123456789012345678901234567890, "odd": "\\ud800"}\n',
        json.dumps({"message": compact}, separators=(",", ":"), ensure_ascii=False),
    ]
    log = "".join(lines)
    latin = b"caf\xe9\n"
    assert redact(latin + log.encode()).stdout_bytes == latin + without_state(log).encode()


@pytest.mark.parametrize(
    "line",
    [
        "level=info thought_signature=STATE next=1",
        "{Type:reasoning EncryptedContent:STATE}",
        'llm.Call{ThoughtSignature:"STATE"}',
        "{Type:redacted_thinking Data:STATE}",
        "{Data:STATE Type:redacted_thinking}",
        'anthropic.RedactedThinkingBlock{Data:"STATE", Type:"redacted_thinking"}',
        "map[data:STATE type:reasoning.encrypted]",
        """Request(data=b'{"type":"redacted_thinking","data":"STATE","n":1}')""",
        "{Thinking:Hm Signature:STATE}",
        "{ThoughtSignatures:[STATE STATE] Next:a_long_value_that_stays}",
        'llm.Fields{ThoughtSignatures:[]string{"STATE", "STATE"}, Next:"a_long_value_that_stays"}',
        "{'thought_signatures': ['STATE', 'STATE'], 'a_long_key_that_stays': 1}",
    ],
)
def test_state_is_found_as_loggers_print_it(redact, line):
    assert redact(line.replace("STATE", ANSWER.blob)).stdout == line.replace("STATE", "[redacted]")


@pytest.mark.parametrize("key", ["thought_signature", "redactedContent"])
@pytest.mark.parametrize("raw", [bytes(range(256)), b"\x00'\\" * 9], ids=["all", "one quote"])
def test_state_is_found_as_pythons_sdks_print_it(redact, key, raw):
    line, quote = f"Part({key}={raw!r}, text='Hi')", repr(raw)[-1]
    expected = f"Part({key}=b{quote}[redacted]{quote}, text='Hi')"
    assert redact(line).stdout == expected
    assert json.loads(redact(json.dumps({"message": line})).stdout) == {"message": expected}


RAW = bytes(range(255, -1, -1)) + b"', \x88\\"
GO_QUOTED = "".join(f"\\x{byte:02x}" for byte in RAW) + '\\"A'


@pytest.mark.parametrize(
    ("line", "state"),
    [
        ("{Thought:true ThoughtSignature:[STATE] Text:Hi}", " ".join(map(str, RAW))),
        ("&genai.Part{ThoughtSignature:[]uint8{STATE}, Text:1}", ", ".join(map(hex, RAW))),
        ('map[string][]uint8{"signature":[]byte{STATE}}', ", ".join(map(hex, RAW))),
        ('level=INFO thought_signature="STATE" next="1"', GO_QUOTED),
        ("Block(signature=bytearray(b'STATE'), text='Hi')", repr(RAW)[2:-1]),
        ("{'thought_signatures': [b'STATE', None, b'STATE'], 'n': 1}", repr(RAW)[2:-1]),
        ("'Part(thought_signature=b\\'STATE\\', text=\\'Hi\\')'", repr(repr(RAW))[4:-3]),
    ],
    ids=["%+v", "%#v", "map", "slog", "bytearray", "list", "repr of a repr"],
)
def test_decoded_state_is_found(redact, line, state):
    assert redact(line.replace("STATE", state)).stdout == line.replace("STATE", "[redacted]")


@pytest.mark.parametrize("key", sorted(OPAQUE_KEYS - {"data"}))
def test_each_key_is_found_in_each_spelling(redact, key):
    in_go = "".join(word[0].upper() + word[1:] for word in key.split("_"))
    forms = [f"{key}=STATE", f"{key}='STATE'", f"{{{in_go}:STATE}}", f'T{{{in_go}:"STATE"}}']
    log = "\n".join(forms)
    assert redact(log.replace("STATE", ANSWER.blob)).stdout == log.replace("STATE", "[redacted]")


@pytest.mark.parametrize(
    "text",
    [
        "function signature:very_long_function_name_for_this",
        "Signature: computeSha256DigestOfTheHTTPRequest",
        "signature=DEFAULT_SIGNATURE_FOR_OUTGOING_MAIL",
        "call(signature='very_long_function_name', data='reports/latest_quarter.csv')",
        f"{{Type:base64 Data:{ANSWER.blob}}}",
        "Signature:[1 2 3]",
    ],
)
def test_public_text_under_an_everyday_key_stays(redact, text):
    log = f"{text}\n{json.dumps({'content': text})}\n"
    assert redact(log).stdout == log


def test_a_pretty_value_is_read_whole(redact):
    value = {"thought_signatures": ["short", ANSWER.blob], "image": {"data": "A" * 40}}
    redacted = redact(f"reply: {json.dumps(value, indent=4)}\nnext\n").stdout
    expected = value | {"thought_signatures": ["[redacted]"] * 2}
    assert redacted == f"reply: {json.dumps(expected, indent=2)}\nnext\n"


def test_a_compressed_file_is_refused(redact):
    refused = redact(gzip.compress(json.dumps(BODY).encode()), status=1)
    assert (refused.stdout, "decompress it first" in refused.stderr) == ("", True)


def test_a_line_is_written_before_the_next_arrives():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "redact"], text=True, **pipes) as process:
        print(json.dumps(BODY), file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline()) == json.loads(without_state(json.dumps(BODY)))
