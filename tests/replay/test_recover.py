"""Recover classifies a rejection, and stores the one cure that the next Prepare applies."""

import json

import pytest

from tests.replay.support import FIRST, LOOP, RESTORED, Thread, bare, cases, either, fallback, on
from tests.support.conversations import (
    AZURE,
    BEDROCK_CLAUDE,
    BEDROCK_GPT,
    BEDROCK_MINIMAX,
    BINDING_CLAUDE,
    CLAUDE,
    DEEPSEEK,
    GEMINI,
    GEMINI_CHAT,
    GLM,
    LITELLM_CLAUDE,
    LITELLM_GEMINI,
    OPENAI,
    OPENROUTER,
    SENTINEL,
    UNKNOWN_CHAT,
    VERTEX,
    VLLM,
    XAI,
    Chat,
    Gemini,
    GeminiChat,
    PlaintextResponses,
    Responses,
    answer,
    call,
    result,
)

ITEM = OPENAI.reasoning(FIRST)["id"]

BAD_SIGNATURE = "messages.1.content.0: Invalid `signature` in `thinking` block"
BAD_CIPHERTEXT = f"The encrypted content for item {ITEM} could not be verified."
CORRUPTED = "Corrupted thought signature."
PASS_IT_BACK = "The reasoning_content in the thinking mode must be passed back to the API."
UNSUPPORTED = "'messages.1' : property 'reasoning_content' is unsupported"
EXTRA_INPUT = "Extra inputs are not permitted"
REJECTIONS = {
    OPENAI: BAD_CIPHERTEXT,
    CLAUDE: BAD_SIGNATURE,
    GEMINI: CORRUPTED,
    BEDROCK_CLAUDE: BAD_SIGNATURE,
    OPENROUTER: BAD_SIGNATURE,
    LITELLM_CLAUDE: BAD_SIGNATURE,
    GEMINI_CHAT: CORRUPTED,
    LITELLM_GEMINI: CORRUPTED,
}
on_each_signer = on(*REJECTIONS)


def error(message):
    return {"error": {"type": "invalid_request_error", "message": message}}


def escaped(message):
    """Some JSON writers escape punctuation, and so hide it from a search of the raw bytes."""
    text = json.dumps(error(message))
    return "".join(f"\\u{ord(char):04x}" if char in "'`=" else char for char in text)


def through_openrouter(message):
    metadata = {"raw": escaped(message), "provider_name": "Upstream"}
    return {"error": {"code": 400, "message": "Provider returned error", "metadata": metadata}}


WRAPPINGS = {
    "plain": lambda status, message: (status, error(message)),
    "not_json": lambda status, message: (status, message.encode()),
    "escaped": lambda status, message: (status, escaped(message).encode()),
    "openrouter": lambda status, message: (status, through_openrouter(message)),
    "litellm": lambda status, message: (
        status,
        error(
            f"litellm.BadRequestError: ProviderException - {json.dumps(error(message)).encode()}"
        ),
    ),
    "stream_error": lambda _, message: (200, {"type": "error"} | error(message)),
    "stream_failed": lambda _, message: (
        200,
        {"type": "response.failed", "response": error(message)},
    ),
    "stream_frame": lambda _, message: (
        200,
        f"event: error\ndata: {escaped(message)}\n\n".encode(),
    ),
}


def wrapped(thread, status, message):
    """Yield a new thread for each way in which an error can arrive."""
    for name, wrap in WRAPPINGS.items():
        code, body = wrap(status, message)
        yield Thread(thread.service, f"{thread.id}/{name}"), body, code


CURED_BY_DROPPING = {
    "prefix": (
        BINDING_CLAUDE,
        400,
        f"{BAD_SIGNATURE}. The block is bound to a different conversation.",
    ),
    "signature": (CLAUDE, 400, BAD_SIGNATURE),
    "signature_on_converse": (BEDROCK_CLAUDE, 400, BAD_SIGNATURE),
    "signature_on_a_gateway": (OPENROUTER, 400, BAD_SIGNATURE),
    "redacted": (CLAUDE, 400, "messages.1.content.0: Invalid `data` in `redacted_thinking` block"),
    "modified": (
        CLAUDE,
        400,
        "`thinking` blocks in the latest assistant message cannot be modified.",
    ),
    "empty_thinking": (
        CLAUDE,
        400,
        "messages.1.content.0.thinking: each thinking block must contain thinking",
    ),
    "final_block": (CLAUDE, 400, "The final block in an assistant message cannot be `thinking`."),
    "organisation": (
        OPENAI,
        400,
        "Encrypted content organization_id did not match the target organization.",
    ),
    "item_id": (OPENAI, 400, "Encrypted content item_id did not match the target item id."),
    "code_only": (OPENAI, 400, "invalid_encrypted_content"),
    "unverified": (OPENAI, 400, BAD_CIPHERTEXT),
    "undecryptable": (XAI, 400, "Could not decrypt the provided encrypted_content."),
    "resource": (AZURE, 400, "The item was created under a different Azure OpenAI resource."),
    "account": (BEDROCK_GPT, 400, "The reasoning was created for a different account or model."),
    "region": (
        BEDROCK_GPT,
        400,
        "It cannot be used in a different region from the one that made it.",
    ),
    "unrecognised": (OPENAI, 400, "encrypted content missing recognized prefix"),
    "no_follower": (
        OPENAI,
        400,
        f"Item '{ITEM}' was provided without its required following item.",
    ),
    "no_reasoning": (
        OPENAI,
        400,
        "Item 'fc_1' was provided without its required 'reasoning' item.",
    ),
    "not_stored": (OPENAI, 404, "Items are not persisted when `store` is set to false."),
    "plaintext": (
        PlaintextResponses("https://relay.example.com/v1", "house-model"),
        400,
        "Invalid 'input[1].content': array too long. Expected an array with maximum length 0.",
    ),
    "corrupted": (GEMINI, 400, CORRUPTED),
    "invalid": (VERTEX, 400, "Invalid thought signature."),
    "not_valid": (GEMINI_CHAT, 400, "Thought signature is not valid."),
    "not_base64": (
        GEMINI,
        400,
        "Invalid value at 'parts[0].thought_signature' (TYPE_BYTES), Base64 decoding failed",
    ),
    "extra_input": (UNKNOWN_CHAT, 400, f"{EXTRA_INPUT}, field: 'messages[1].reasoning_content'"),
    "extra_reasoning": (VLLM, 400, f"{EXTRA_INPUT}, field: 'messages[1].reasoning', value: 'x'"),
    "unsupported": (UNKNOWN_CHAT, 400, UNSUPPORTED),
    "forbidden": (UNKNOWN_CHAT, 422, "extra_forbidden at body.messages.1.reasoning_content"),
    "no_blocks": (BEDROCK_MINIMAX, 400, "User messages cannot contain reasoning content."),
    "no_field": (BEDROCK_MINIMAX, 400, "This model doesn't support the reasoningContent field."),
}


@cases(("provider", "status", "message"), CURED_BY_DROPPING)
@either("captured")
def test_rejected_state_is_left_out_of_one_retry(thread, provider, status, message, captured):
    for each, body, code in wrapped(thread, status, message):
        if captured:
            each.play(provider, *LOOP)
        rejected = each.prepare(provider, *LOOP, keep_unknown_state=True)
        assert rejected.is_(*LOOP)
        assert each.recover(rejected, body, code) == "retry", each.id
        retry = each.prepare(provider, *LOOP, keep_unknown_state=True)
        assert FIRST.blob not in retry
        assert retry.count(FIRST.thought) == retry.spoken.count(FIRST.thought)
        assert not (provider in (OPENAI, AZURE) and "_68a1f0c2" in retry)
        assert (SENTINEL in retry) == ("gemini" in provider.model)
        assert each.recover(retry, body, code) == "give_up", each.id
        assert each.recover(rejected, body, code) == "retry", each.id


UNKNOWN_GEMINI = Gemini("https://relay.example.com/v1beta", "house-model")
UNSIGNED_CALL = "Function call is missing a thought_signature in functionCall parts."
SPACED = FIRST.bare.but(thought=" ")

CURED_BY_A_REPAIR = {
    "sentinel": (UNKNOWN_GEMINI, UNSIGNED_CALL, FIRST.bare.but(blob=SENTINEL)),
    "sentinel_in_chat": (
        GeminiChat(UNKNOWN_CHAT.url, "house-model"),
        UNSIGNED_CALL,
        FIRST.bare.but(blob=SENTINEL),
    ),
    "pass_it_back": (UNKNOWN_CHAT, PASS_IT_BACK, SPACED),
    "missing_field": (UNKNOWN_CHAT, "Missing `reasoning_content` field at index 1.", SPACED),
    "is_missing": (UNKNOWN_CHAT, "thinking is enabled but reasoning_content is missing", SPACED),
    "item_ids": (
        Responses("https://relay.example.com/v1", "house-model"),
        "Item 'fc_1' was provided without its required 'reasoning' item.",
        FIRST.plain,
    ),
}


@cases(("provider", "message", "repaired"), CURED_BY_A_REPAIR)
def test_a_repair_is_learned_for_one_target_and_thread(thread, provider, message, repaired):
    for each, body, code in wrapped(thread, 400, message):
        rejected = each.prepare(provider, *bare(*LOOP))
        assert rejected.is_(*bare(*LOOP))
        assert each.recover(rejected, body, code) == "retry", each.id
        retry = each.prepare(provider, *bare(*LOOP))
        assert retry.is_("Go.", repaired, result(call(1)))
        assert each.recover(retry, body, code) == "give_up", each.id
        assert each.prepare(provider.but(model="other-model"), *bare(*LOOP)).repairs == []


@cases(
    ("provider", "status", "body"),
    {
        "vertex_list": (VERTEX, 400, [error(CORRUPTED)]),
        "converse_event": (
            BEDROCK_CLAUDE,
            200,
            {"validationException": {"message": BAD_SIGNATURE}},
        ),
        "responses_event": (OPENAI, 200, {"type": "error", "code": "invalid_encrypted_content"}),
        "in_a_choice": (OPENROUTER, 200, {"choices": [{"delta": {}} | error(BAD_SIGNATURE)]}),
        "a_gateways_500": (LITELLM_CLAUDE, 500, BAD_SIGNATURE),
        "pydantic": (
            UNKNOWN_CHAT,
            422,
            {"detail": [{"type": "extra_forbidden", "loc": ["reasoning_content"]}]},
        ),
    },
)
def test_each_providers_own_error_shape_is_read(thread, provider, status, body):
    thread.play(provider, *LOOP)
    assert thread.recover(thread.prepare(provider, *LOOP), body, status) == "retry"


@cases(
    "wording",
    {
        "unsupported": "'messages.1' : property '{}' is unsupported",
        "fireworks": EXTRA_INPUT + ", field: 'messages[1].{}', value: 'It could not be verified.'",
        "second": f"{EXTRA_INPUT}, field: 'a', value: 1; {EXTRA_INPUT}: 'messages[1].{{}}'",
        "pydantic": "messages.1.{}: " + EXTRA_INPUT,
        "openai": "Unknown parameter: 'messages[1].{}'.",
    },
)
@cases(
    ("provider", "field"),
    {
        "reasoning_content": (UNKNOWN_CHAT, "reasoning_content"),
        "reasoning": (VLLM, "reasoning"),
        "details": (OPENROUTER, "reasoning_details"),
        "blocks": (LITELLM_CLAUDE, "thinking_blocks"),
    },
)
def test_an_unknown_state_field_is_left_out_of_one_retry(thread, provider, field, wording):
    thread.play(provider, *LOOP)
    rejected = thread.prepare(provider, *LOOP)
    assert field in rejected.items[1]
    assert thread.recover(rejected, error(wording.format(field)), 400) == "retry"
    assert field not in thread.prepare(provider, *LOOP).items[1]


INCURABLE = {
    "compaction": (OPENAI, "The encrypted content for item cmp_0123abcd could not be verified."),
    "compaction_blob": (XAI, "Could not decode the compaction blob."),
    "function_output": (OPENAI, "Encrypted function output content could not be verified."),
    "deferred_tools": (OPENROUTER, "deferred_tools_state_missing"),
    "thinking_expected": (CLAUDE, "Expected `thinking` or `redacted_thinking`, but found `text`."),
    "beta_missing": (BINDING_CLAUDE, "thinking.block_binding: Extra inputs are not permitted"),
    "already_signed": (GEMINI, UNSIGNED_CALL),
    "already_passed_back": (DEEPSEEK, PASS_IT_BACK),
    "nothing_to_pass_back_on": (Chat(GLM.url, GLM.model), PASS_IT_BACK),
    "field_was_not_sent": (VLLM, UNSUPPORTED),
}


@cases(("provider", "message"), INCURABLE)
def test_no_retry_is_granted_where_nothing_would_help(thread, provider, message):
    thread.play(provider, *LOOP)
    rejected = thread.prepare(provider, *LOOP)
    for wrap in WRAPPINGS.values():
        status, body = wrap(400, message)
        assert thread.recover(rejected, body, status) == "give_up"
    assert thread.prepare(provider, *LOOP).body == rejected.body
    assert not thread.inspect().cures


@on_each_signer
def test_a_request_that_held_no_state_cannot_be_cured_of_it(thread, provider):
    rejected = thread.prepare(provider, "Go.", FIRST.plain, result(call(1)))
    assert thread.recover(rejected, REJECTIONS[provider]) == "give_up"


@cases(
    ("status", "body"),
    {
        "rate_limit": (429, "Rate limit reached."),
        "overloaded": (529, "Overloaded"),
        "bad_key": (401, "The API key could not be verified."),
        "aws_signature": (403, "The request signature we calculated does not match."),
        "too_long": (400, "prompt is too long: 210000 tokens > 200000 maximum"),
        "unverified": (400, "Your organization must be verified to generate reasoning summaries."),
        "thinking_budget": (400, "`max_tokens` must be greater than `thinking.budget_tokens`."),
        "another_field": (422, "extra_forbidden at body.stream_options"),
        "a_parameter": (400, f"{EXTRA_INPUT}, field: 'reasoning_effort'"),
        "written_by_the_model": (200, OPENAI.response(answer(2, BAD_CIPHERTEXT))),
        "another_array": (400, "Invalid 'tools': Expected an array with maximum length 0."),
        "something_else_missing": (400, "Tool look_up is missing a description."),
        "tls": (502, "The upstream's certificate could not be verified."),
        "echoed": (400, f"{EXTRA_INPUT}, field: 'user', value: '{BAD_CIPHERTEXT}'"),
        "echoed_messages": (400, f"Unknown parameter: 'top_k'. Got {OPENROUTER.items(FIRST)}"),
        "the_requests_own_parameter": (400, f"body.reasoning: {EXTRA_INPUT}"),
        "html": (502, b"<html>Bad gateway</html>"),
        "binary": (500, b"\x1f\x8b\xff\x00"),
        "empty": (400, b""),
        "deeply_nested": (400, b"[" * 50_000),
    },
)
def test_an_unrelated_error_changes_nothing(thread, status, body):
    thread.play(OPENAI, *LOOP)
    assert thread.recover(thread.prepare(OPENAI, *LOOP), body, status) == "unrelated"
    assert thread.prepare(OPENAI, *LOOP).outcomes == [RESTORED]
    assert not thread.inspect().cures


@on_each_signer
@either("keep")
def test_a_quarantine_covers_earlier_turns_and_later_ones_replay(thread, provider, keep):
    def prepare(*history):
        return thread.prepare(provider, *history, keep_unknown_state=keep)

    thread.play(provider, *LOOP)
    assert thread.recover(prepare(*LOOP), REJECTIONS[provider]) == "retry"
    second = answer(2, call(2))
    thread.capture(provider, second, receipt=prepare(*LOOP).receipt)
    later = prepare(*LOOP, second, result(call(2)))
    fell = fallback(provider, "quarantined") if provider.has_thought else "dropped: quarantined"
    assert later.outcomes == [fell, RESTORED]
    assert [turn.quarantined for turn in thread.inspect().turns] == [True, False]

    assert thread.recover(later, REJECTIONS[provider]) == "retry"
    assert prepare(*LOOP, second, result(call(2))).outcomes == [fell, fell]


def test_a_quarantine_covers_a_turn_whose_capture_came_late(thread):
    receipt = thread.prepare(CLAUDE, "Go.").receipt
    rejected = thread.prepare(CLAUDE, *LOOP, keep_unknown_state=True)
    assert thread.recover(rejected, BAD_SIGNATURE) == "retry"
    thread.capture(CLAUDE, FIRST, receipt=receipt)
    assert thread.prepare(CLAUDE, *LOOP).outcomes == ["dropped: quarantined"]


def test_a_late_quarantine_spares_turns_that_were_prepared_after_the_rejected_request(thread):
    thread.play(CLAUDE, *LOOP)
    rejected = thread.prepare(CLAUDE, *LOOP)
    thread.step(CLAUDE, LOOP, answer(2))
    assert thread.recover(rejected, BAD_SIGNATURE) == "retry"
    prepared = thread.prepare(CLAUDE, *LOOP, answer(2), "Next.")
    assert prepared.outcomes == ["dropped: quarantined", RESTORED]


def test_a_quarantine_covers_turns_captured_without_receipts(thread):
    thread.play(CLAUDE, *LOOP, receipts=False)
    assert thread.recover(thread.prepare(CLAUDE, *LOOP), BAD_SIGNATURE) == "retry"
    thread.capture(CLAUDE, answer(2))
    prepared = thread.prepare(CLAUDE, *LOOP, answer(2), "Next.")
    assert prepared.outcomes == ["dropped: quarantined", RESTORED]


def test_a_quarantine_is_for_one_issuer(thread):
    thread.play(OPENAI, *LOOP)
    wrong = thread.prepare(AZURE, "Go.", answer(2), "Next.", keep_unknown_state=True)
    assert thread.recover(wrong, BAD_CIPHERTEXT) == "retry"
    prepared = thread.prepare(OPENAI, *LOOP, answer(2), "Next.", keep_unknown_state=True)
    assert prepared.outcomes == [RESTORED, "kept: unknown_state"]


def test_a_quarantine_leaves_unknown_state_alone_if_none_was_sent(thread):
    thread.play(CLAUDE, *LOOP)
    assert thread.recover(thread.prepare(CLAUDE, *LOOP), BAD_SIGNATURE) == "retry"
    prepared = thread.prepare(CLAUDE, *LOOP, answer(2), "Next.", keep_unknown_state=True)
    assert prepared.outcomes == ["dropped: quarantined", "kept: unknown_state"]


def test_repeating_a_recover_stores_one_cure(thread):
    thread.play(CLAUDE, *LOOP)
    rejected = thread.prepare(CLAUDE, *LOOP)
    assert {thread.recover(rejected, BAD_SIGNATURE) for _ in range(3)} == {"retry"}
    assert [cure.cure for cure in thread.inspect().cures] == ["quarantine"]


def test_an_observed_request_gets_no_retry_because_it_would_be_sent_unchanged(thread):
    thread.play(CLAUDE, *LOOP)
    assert thread.recover(thread.prepare(CLAUDE, *LOOP, observe=True), BAD_SIGNATURE) == "give_up"


def test_the_reply_names_the_class_and_never_quotes_the_error(thread):
    thread.play(OPENAI, *LOOP)
    receipt = thread.prepare(OPENAI, *LOOP).receipt
    body = error(f"The encrypted content {FIRST.blob} could not be verified.")
    reply = thread.service.recover(thread.id, OPENAI.target, receipt, 400, body)
    assert reply.rejection == "wrong_issuer"
    assert reply.advice
    assert FIRST.blob[4:20] not in reply.advice


@pytest.mark.parametrize("messages", [(PASS_IT_BACK, UNSUPPORTED), (UNSUPPORTED, PASS_IT_BACK)])
def test_opposite_rejections_do_not_retry_for_ever(thread, messages):
    history = (*LOOP, answer(2).bare, "Next.")
    verdicts = [thread.recover(thread.prepare(UNKNOWN_CHAT, *history), m) for m in messages * 2]
    assert verdicts[0] == "retry"
    assert verdicts[2:] == ["give_up"] * 2
