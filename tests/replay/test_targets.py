"""URLs and model names, as people write them, reach one issuer and the right profile."""

import pytest

from replaystate.replay import BadInput, ProfileBook, Target

BOOK = ProfileBook()
VERTEX = "https://us-central1-aiplatform.googleapis.com"
BEDROCK = "https://bedrock-runtime.us-east-1.amazonaws.com"
ARN = "arn:aws:bedrock:us-east-1:123456789012:inference-profile/us.anthropic.claude-opus-5-6-v1:0"

ONE_ISSUER_EACH = [
    [
        "https://api.openai.com",
        "https://API.OpenAI.com:443/v1/",
        " api.openai.com/v1\n",
        "https://user:secret@api.openai.com./v1//responses?key=secret#top",
        "https://api.openai.com/v1/responses/compact",
        "https://api.openai.com/v1/chat/completions",
    ],
    ["https://api.anthropic.com/", "https://api.anthropic.com/v1/messages?beta=true"],
    [
        "https://generativelanguage.googleapis.com/",
        "https://generativelanguage.googleapis.com/v1beta/models/gemini-3-pro:generateContent",
        "https://generativelanguage.googleapis.com/v1beta/openai/chat/completions",
    ],
    [
        VERTEX,
        f"{VERTEX}/v1/projects/p/locations/us/publishers/google/models/m:streamGenerateContent",
    ],
    [BEDROCK, f"{BEDROCK}/model/{ARN}/converse-stream"],
    [
        "https://one.openai.azure.com",
        "https://one.openai.azure.com/openai/v1/responses",
        "https://one.openai.azure.com/openai/deployments/d/chat/completions?api-version=1",
    ],
    ["https://two.openai.azure.com/openai/v1"],
    ["https://api.z.ai/api/paas/v4/", "https://api.z.ai/api/paas/v4/chat/completions"],
    [
        "http://gateway.test:80/a",
        "http://gateway.test/a/v1/messages",
        "http://gateway.test/a/v1beta/models/gemini-3-pro:generateContent",
        "http://gateway.test/a/model/arn%3Aaws%3Abedrock%2Fm%3A0/converse",
    ],
    ["http://gateway.test/b/v1"],
    ["http://gateway.test:8080/a"],
    ["http://[::1]:8080/v1", "http://[::1]:8080/v1/responses"],
]


def test_spellings_of_a_url_are_one_issuer_and_other_urls_are_not():
    groups = [
        {BOOK.locate(Target("openai_chat", url, "team", "m")).issuer for url in urls}
        for urls in ONE_ISSUER_EACH
    ]
    assert [len(group) for group in groups] == [1] * len(groups)
    assert len(set.union(*groups)) == len(groups)
    assert "secret" not in repr(groups)


@pytest.mark.parametrize("url", ["", "  ", "https://", "http://host:port", "http://[::1", "a b"])
def test_a_url_without_a_host_is_refused(url):
    with pytest.raises(BadInput, match=r"^target\.url"):
        BOOK.locate(Target("openai_chat", url, "", "m"))


@pytest.mark.parametrize(
    ("written", "name"),
    [
        ("GPT-5 ", "gpt-5"),
        ("gpt-5-2025-08-07", "gpt-5"),
        ("openai/gpt-5.6-sol", "gpt-5.6-sol"),
        ("openai.gpt-oss-120b-1:0", "gpt-oss-120b"),
        ("models/gemini-3-pro-preview", "gemini-3-pro-preview"),
        ("openrouter/anthropic/claude-opus-5.6:thinking", "claude-opus-5-6"),
        ("claude-sonnet-4-5@20250929", "claude-sonnet-4-5"),
        ("us-gov.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5"),
        (ARN, "claude-opus-5-6"),
        ("us.deepseek.r1-v1:0", "deepseek-r1"),
        ("global.amazon.nova-2-lite-v1:0", "nova-2-lite"),
        ("databricks-claude-opus-5-6", "claude-opus-5-6"),
        ("anthropic--claude-4.5-sonnet", "claude-4-5-sonnet"),
        ("qwen3:0.6b", "qwen3:0.6b"),
    ],
)
def test_a_model_has_one_name(written, name):
    assert BOOK.locate(Target("openai_chat", "https://h.test", "", written)).origin.model == name


@pytest.mark.parametrize(
    ("model", "binding"),
    [
        ("claude-3-5-sonnet-20241022", "recorded"),
        ("claude-sonnet-4-5-20250929", "recorded"),
        ("claude-fable-5", "recorded"),
        ("claude-opus-5-20260601", "recorded"),
        ("claude-fable-5-1", "checked"),
        ("claude-mythos-5-2", "checked"),
        ("anthropic/claude-haiku-5.5", "checked"),
        (ARN, "checked"),
        ("gpt-5.6", "none"),
    ],
)
def test_only_the_newer_claude_models_bind_to_the_prefix(model, binding):
    assert BOOK.locate(Target("anthropic_messages", BEDROCK, "", model)).profile.binding == binding
