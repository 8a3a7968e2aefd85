"""The TypeScript and Go hooks, beyond the scenarios that all three languages share."""

import json
import random

import pytest

from tests.clients.scripted import Conversation, Script, path_of, script_for, whole
from tests.support.conversations import BEDROCK_CLAUDE, CLAUDE, GEMINI, OPENAI, answer

pytestmark = pytest.mark.toolchain


@pytest.fixture(params=["typescript", "go"])
def language(request):
    return request.param


@pytest.fixture
def chat(launch, scripted, thread_id):
    return Conversation(launch().start(), scripted, thread_id)


@pytest.mark.parametrize("provider", [CLAUDE, OPENAI], ids=str)
def test_text_of_any_width_resumes_to_what_a_plain_call_gives(chat, scripted, service, provider):
    url, chance = scripted.url + path_of(provider), random.Random(str(provider))
    target, history = provider.but(url=url, account="").target, ["Hello."]
    hits = service.metric("replaystate_resumes_total", result="hit")

    def text():
        return "".join(chance.choices(chance.choice(["ab", "aé", "a✓\ufeff", "😀", "aé✓😀"]), k=30))

    for number in range(1, 31):
        given = answer(number, text()).but(thought=text())
        request = provider.request(*history, user=text())
        request = json.dumps(request, ensure_ascii=False).encode()
        plain = service.prepare(chat.thread_id, target, request, keep_unknown_state=True)
        response = json.dumps(provider.response(given), ensure_ascii=False).encode()
        play, received = scripted.play(whole(response))
        chat.driver.open(url, request, chat.thread_id, headers=play).read()
        assert received[0].body == plain.request
        history += [chance.choice([given, given.bare]), text()]
        if chance.random() < 0.2:
            history[chance.randrange(0, len(history), 2)] = text()
    assert service.metric("replaystate_resumes_total", result="hit") > hits + 15


@pytest.mark.parametrize("provider", [BEDROCK_CLAUDE, GEMINI], ids=str)
def test_a_large_event_may_span_many_chunks(chat, scripted, provider):
    chat.provider, given = provider, chat.next_answer().but(text='{"é\\' * 300_000)
    script = script_for(provider, given, streamed=True)
    if provider is GEMINI:
        script = Script([json.dumps(GEMINI.events(given), ensure_ascii=False).encode()])
    body = script.body
    script.chunks = [body[at : at + 9973] for at in range(0, len(body), 9973)]
    url = scripted.url + path_of(provider, streamed=True).removesuffix("?alt=sse")
    assert chat.open(script, url=url).read() == body
    chat.keep(given)
    assert chat.step() == [1]


def test_a_request_for_no_compression_reaches_the_provider(chat):
    chat.step(streamed=True, headers={"accept-encoding": "identity"})
    assert chat.received[0].headers["accept-encoding"] == "identity"
