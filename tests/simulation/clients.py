"""The clients that live through a story: one that uses the service, and two that do not."""

from collections import Counter
from dataclasses import replace

from replaystate.v1 import replaystate_pb2 as pb
from tests.simulation.history import Nudge
from tests.simulation.referee import Referee
from tests.simulation.story import Story
from tests.simulation.writing import write
from tests.support.service import encode, outcomes, target

HABITS = ("keeps", "drops", "mixes")


class Client:
    """Sends its history as it is. After an error the user writes again; a second error wedges."""

    def __init__(self, seed, providers, habit):
        self.story = Story(seed)
        self.counts = Counter()
        self.wedged = False
        self._providers = providers
        self._habit = habit

    def step(self):
        story = self.story
        step = story.next_step()
        received = self._ask(step)
        if received.exchange.rejection:
            self.wedged = True
            self.counts["wedged"] += 1
            return
        self.counts["answered"] += 1
        self.counts.update(received.exchange.fates)
        keeps = self._habit == "keeps" or (self._habit == "mixes" and step.coin)
        turn = received.turn(story.model, step.reply, keeps)
        if step.reply.cut_after is None:
            story.history.append(turn)
        elif step.keeps_cut_reasoning:
            story.history.append(replace(turn, text="", calls=()))

    def _ask(self, step):
        received = self._post(step, *self._write(step))
        if received.exchange.rejection:
            self.story.history.append(Nudge("Please go on."))
            received = self._post(step, *self._write(step))
        return received

    def _write(self, step):
        story = self.story
        path, body = write(story.model, story.system, story.history, step.streamed)
        return path, encode(body)

    def _post(self, step, path, body):
        story = self.story
        received = self._providers.post(story.model.site, story.credential, path, body, step.reply)
        self.counts["rejections"] += received.exchange.rejection is not None
        return received


class ServedClient(Client):
    """Prepare before each call, Capture after it, and one retry if Recover says so."""

    def __init__(self, seed, providers, service):
        super().__init__(seed, providers, HABITS[seed % 3])
        self._service = service
        self._keeps_unknown = seed % 2 == 0
        self._thread = f"story-{seed}"
        self._token = service.token
        self._uncaptured = set()
        self.referee = Referee(self.story)

    def _ask(self, step):
        story, referee = self.story, self.referee
        if step.changes_account_undeclared:
            referee.note_mishap(may_be_rejected=True)
        prepared, received = self._attempt(step)
        if rejection := received.exchange.rejection:
            referee.judge_rejection(rejection)
            cause = "undeclared account" if story.events["undeclared account"] else "missed capture"
            self.counts["rejected after", cause] += 1
            error = (prepared.receipt, received.status, received.error)
            verdict = self._call(self._service.recover, *error).verdict
            if verdict == pb.VERDICT_RETRY:
                prepared, received = self._attempt(step)
            if rejection := received.exchange.rejection:
                referee.foul("not cured", f"{pb.Verdict.Name(verdict)}: {rejection.message}")
                return received
        referee.judge_answer(received.exchange)
        self._count(prepared, received.exchange.findings)
        if step.misses_capture:
            self._uncaptured.add(received.exchange.answer)
            referee.note_mishap(may_be_rejected=self._keeps_unknown and self._habit != "drops")
        else:
            answer = {"response": received.body, "events": received.events}
            self._call(self._service.capture, **answer, receipt=prepared.receipt)
        return received

    def _attempt(self, step):
        path, body = self._write(step)
        prepared = self._call(self._service.prepare, body, keep_unknown_state=self._keeps_unknown)
        return prepared, self._post(step, path, prepared.request)

    def _call(self, method, *arguments, **options):
        model = self.story.model
        url = self._providers.standins[model.site].url
        declared = target(model.wire, url, model.name, self.story.account)
        return method(self._thread, declared, *arguments, token=self._token, **options)

    def _count(self, prepared, findings):
        self.counts.update(("reason", reason) for _, reason in outcomes(prepared) if reason)
        captured = (finding for finding in findings if finding.answer not in self._uncaptured)
        self.counts.update(("captured", finding.fate) for finding in captured)
        if not self.referee.had_mishap:
            self.counts["calm", "answered"] += 1
            self.counts.update(("calm", finding.fate) for finding in findings)
