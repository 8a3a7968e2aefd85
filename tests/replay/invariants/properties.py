"""The invariants, each as a check of one step of a story. Each returns how often it had something
to judge, so that a test can tell a property that holds from one that never applied."""

from dataclasses import replace

from replaystate.v1 import replaystate_pb2 as pb
from tests.replay.invariants.exact import dump, parse
from tests.replay.invariants.model import Said, fits, looks
from tests.replay.invariants.oracle import Oracle, holds, of_kind, public
from tests.replay.invariants.reading import atoms, unknown_fields
from tests.replay.invariants.writing import WRITERS


def _issued(turn):
    return atoms(WRITERS[turn.provider.wire].answer_items(turn))


def _nameless(value):
    """A reasoning item may lose its id along with those of its turn."""
    return {k: v for k, v in value.items() if k != "id"} if isinstance(value, dict) else value


def nothing_foreign(story, step):
    oracle, withheld = Oracle(step), 0
    for at, slot in enumerate(oracle.slots):
        for value in map(_nameless, of_kind("state", slot.sent)):
            owner = next((turn for turn in step.turns if holds(value, turn)), None)
            assert owner, f"made up: {value}"
            if owner in step.captured:
                assert value in map(_nameless, of_kind("state", _issued(owner))), "altered state"
                assert oracle.is_home(owner), f"turn {owner.number} went to a stranger"
                assert isinstance(slot.entry, Said), "a user has state"
                assert fits(slot.entry, owner), f"turn {owner.number} is on another carrier"
                assert owner not in step.quarantined, f"turn {owner.number} was rejected before"
                if step.provider.binds and owner.has_receipt:
                    assert oracle.keeps_prefix(at, owner), f"turn {owner.number} has a new prefix"
            else:
                assert owner is slot.turn, f"the state of turn {owner.number} moved"
                is_opaque = any(blob in dump(value).decode() for blob in owner.blobs)
                assert step.options["keep_unknown_state"] or not is_opaque, "unknown state stayed"
        if step.provider.family == "claude" or step.options["never_demote"]:
            assert not of_kind("demoted", slot.sent), "reasoning was demoted"
        if "gemini" not in step.provider.model:
            assert not of_kind("sentinel", slot.sent), "a sentinel went to another model"
    for turn in step.captured:
        if not oracle.is_home(turn):
            withheld += any(slot.turn is turn for slot in oracle.slots)
            for blob in turn.blobs:
                assert blob[4:].encode() not in step.reply.request, f"turn {turn.number} leaked"
    return withheld


def _placed_state(found, *, exact):
    """Each piece of state, with the count of the public atoms before it."""
    placed, count = [], 0
    for atom in found:
        count += atom.kind in ("call", "novel") or (exact and atom.kind == "letter")
        if atom.kind == "state":
            placed.append((count, atom.value))
    return placed


def nothing_lost(story, step):
    oracle, restored = Oracle(step), 0
    given, prepared = parse(step.request), dict(step.prepared)
    assert unknown_fields(prepared) == unknown_fields(given), "an unknown field changed"
    for body in (given, prepared):
        del body[step.writer.history]
    assert prepared.pop("include", None) in (None, ["reasoning.encrypted_content"])
    assert prepared == given
    for at, slot in enumerate(oracle.slots):
        regrouped = sorted(public(slot.given), key=lambda atom: atom.kind == "result")
        assert public(slot.sent) in (public(slot.given), regrouped), f"entry {at} changed"
        in_ids = [value for value in of_kind("state", slot.sent) if isinstance(value, str)]
        assert of_kind("signed result", slot.sent) == in_ids, "a result lost its call"
        if slot.turn not in step.captured and not oracle.outcomes(slot):
            assert of_kind("folded", slot.sent) == of_kind("folded", slot.given)
        if oracle.is_certain(at) and oracle.reasons(at) == {pb.REASON_UNSPECIFIED}:
            style = slot.entry.style
            exact = not style.merged and not style.strings
            expected = _placed_state(_issued(slot.turn), exact=exact)
            actual = _placed_state(slot.sent, exact=exact)
            if style.merged or not style.item_ids:
                expected, actual = ([(n, _nameless(v)) for n, v in s] for s in (expected, actual))
            assert actual == expected, f"entry {at}, turn {slot.turn.number}, is not restored"
            restored += bool(expected)
    return restored


def same_answer_either_way(story, step):
    oracle = Oracle(step)
    held = [at for at, slot in enumerate(oracle.slots) if slot.turn in step.captured]
    if not all(oracle.is_certain(at, by_state=False) for at in held):
        return 0

    def written(inline):
        history = list(step.history)
        for at in held:
            style = replace(history[at].style, inline=inline, folded=False)
            in_blocks = any(piece.place == "block" for piece in history[at].turn.pieces)
            # Content that holds state is a list, and stays one when the state is taken out.
            if in_blocks and step.provider.wire == "anthropic_messages":
                style = replace(style, strings=False)
            if in_blocks and step.provider.wire == "openai_chat":
                style = replace(style, strings=False, respelled=True)
            history[at] = replace(history[at], style=style)
        return step.sent_to(story.backend, history=tuple(history))

    with_state, without = written(inline=True), written(inline=False)
    assert with_state.prepared == without.prepared, "inline state changed the prepared request"
    if not any(oracle.is_set_apart_by_state(at) for at in range(len(step.history))):
        _assert_prepared_is_final(story, step)
    return with_state.request != without.request


def _assert_prepared_is_final(story, step):
    again = story.backend.prepare(step.provider, step.reply.request, **step.options)
    assert parse(again.request) == step.prepared, "a prepared request changed"


def _assert_extends(longer, shorter, problem):
    head, whole = shorter.prepared_items, longer.prepared_items
    oracle, cut = Oracle(longer), len(shorter.history)
    if any(map(oracle.is_muddled, range(cut))):
        return
    if cut < len(longer.history) and oracle.slots[cut] in oracle.blur(cut - 1):
        # To the service this completes a split turn, whose call then needs a placeholder.
        head, whole = (
            [item for item in items if [a.kind for a in atoms([item])] != ["placeholder"]]
            for items in (head, whole)
        )
    assert dump(whole[: len(head)]) == dump(head), problem


def _ambiguous(step):
    """A look-alike that is refused is ambiguous, unless its state is unknown."""
    reasons = pb.REASON_AMBIGUOUS, pb.REASON_UNKNOWN_STATE
    return {o.item_index for o in step.reply.outcomes if o.reason in reasons}


def _has_twin(turn):
    earlier = [entry for entry in turn.step.history if isinstance(entry, Said)]
    return any(looks(entry.parts) == looks(turn.parts) for entry in earlier)


def stable_prefix(story, step):
    cut = step.number % len(step.history) + 1
    shorter = step.sent_to(story.backend, history=step.history[:cut])
    _assert_extends(step, shorter, f"what follows entry {cut - 1} changed what precedes it")
    if not step.number:
        return 0
    last = story.steps[step.number - 1]
    same = (last.provider, last.tools, last.upsets) == (step.provider, step.tools, step.upsets)
    if not same or step.history[: len(last.history)] != last.history:
        return 0
    answer = story.turns[len(last.turns) :][:1]
    if any(not turn.has_receipt and _has_twin(turn) for turn in answer):
        return 0  # It may as well be the late Capture of that twin.
    newly_ambiguous = _ambiguous(step) - _ambiguous(last)
    if any(index < sum(map(len, last.items)) for index in newly_ambiguous):
        return 0
    _assert_extends(step, last, "the last step's prefix changed")
    return 1


def no_guess(story, step):
    oracle, seen, contested = Oracle(step), [], 0
    for at, slot in enumerate(oracle.slots):
        if not isinstance(slot.entry, Said):
            continue
        contested += sum(fits(slot.entry, turn) for turn in step.captured) > 1
        for turn in oracle.restored(slot):
            assert turn not in seen, f"turn {turn.number} is restored twice"
            assert oracle.may_match(at, turn), f"entry {at} is guessed to be turn {turn.number}"
            if oracle.is_certain(at):
                assert turn is slot.turn, f"entry {at} is mistaken for turn {turn.number}"
            else:
                shown = [oracle.slots[n].turn for n in range(at) if oracle.is_certain(n)]
                assert turn not in shown, f"turn {turn.number} has shown itself before entry {at}"
            seen.append(turn)
        for text in of_kind("demoted", slot.sent):
            [turn] = [turn for turn in step.turns if text in turn.reasoning]
            assert turn is slot.turn or oracle.may_be_edited(at, turn), (
                f"entry {at} has a stranger's reasoning"
            )
    return contested


def nothing_silent(story, step):
    oracle, explained = Oracle(step), 0
    for outcome in step.reply.outcomes:
        assert (outcome.action == pb.ACTION_RESTORED) == (outcome.reason == pb.REASON_UNSPECIFIED)
    for at, slot in enumerate(oracle.slots):
        outcomes, turn = oracle.outcomes(slot), slot.turn
        actions = [action for action, _ in outcomes]
        assert (pb.ACTION_RESTORED in actions) == bool(oracle.restored(slot)), f"entry {at}"
        if not isinstance(slot.entry, Said):
            assert not outcomes
        elif not slot.entry.parts:
            orphaned = [(pb.ACTION_DROPPED, pb.REASON_ORPHANED)]
            assert outcomes == (orphaned if oracle.shows_state(slot) else [])
        elif len(blur := oracle.blur(at)) > 1:
            has_lost = of_kind("state", slot.given) != of_kind("state", slot.sent)
            assert any(map(oracle.outcomes, blur)) or not has_lost, f"entry {at} lost its state"
        elif oracle.is_certain(at) and turn.pieces:
            assert len(outcomes) == 1, f"entry {at} has the outcomes {outcomes}"
            [(action, reason)] = outcomes
            assert reason in oracle.reasons(at), f"entry {at} has the reason {reason}"
            if reason:
                demotes = step.provider.family != "claude" and not step.options["never_demote"]
                demoted = turn.reasoning if demotes else []
                assert action == (pb.ACTION_DEMOTED if demoted else pb.ACTION_DROPPED)
                assert of_kind("demoted", slot.sent) == demoted, f"entry {at} is not demoted"
                explained += 1
        elif of_kind("state", slot.given) != of_kind("state", slot.sent):
            assert outcomes, f"the state of entry {at} changed in silence"
        elif turn in step.captured and turn.pieces and fits(slot.entry, turn):
            stateless_twin = any(fits(slot.entry, t) and not t.pieces for t in step.captured)
            assert outcomes or stateless_twin, f"entry {at} is passed over in silence"
    return explained


INVARIANTS = [
    nothing_foreign,
    nothing_lost,
    same_answer_either_way,
    stable_prefix,
    no_guess,
    nothing_silent,
]
