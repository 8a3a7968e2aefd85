"""One thread, on a real service or on the pure core, behind the same three calls."""

import itertools
import uuid

from replaystate import replay
from tests.support.service import target


class Remote:
    def __init__(self, service):
        self.service, self.thread_id = service, f"story-{uuid.uuid4()}"
        self._token = service.token

    def _place(self, provider):
        return self.thread_id, target(provider.wire, provider.url, provider.model, provider.account)

    def prepare(self, provider, request, **options):
        return self.service.prepare(*self._place(provider), request, token=self._token, **options)

    def capture(self, provider, receipt, response=None, events=()):
        place = self._place(provider)
        self.service.capture(*place, response, events=events, receipt=receipt, token=self._token)

    def recover(self, provider, receipt, error):
        place = self._place(provider)
        return self.service.recover(*place, receipt, 400, error, token=self._token).verdict


class Core:
    book = replay.ProfileBook()

    def __init__(self):
        self.thread = replay.Thread()
        self._rows = {}
        self._clock = itertools.count(1)

    @staticmethod
    def target(provider):
        return replay.Target(provider.wire, provider.url, provider.account, provider.model)

    def prepare(self, provider, request, *, resume=b"", **options):
        asked = self.target(provider), request, replay.Options(**options), next(self._clock)
        if prepared := replay.prepare(self.thread, self.book, *asked, resume):
            prepared.request = b"".join(prepared.request)
        return prepared

    def capture(self, provider, receipt, response=b"", events=()):
        opened = replay.decode_receipt(receipt) if receipt else None
        captured = replay.capture(self.book, self.target(provider), opened, response, events)
        for record in captured.records:
            self._store(record)

    def recover(self, provider, receipt, error):
        opened = replay.decode_receipt(receipt)
        recovery = replay.recover(self.book, self.target(provider), opened, 400, error)
        if recovery.record:
            self._store(recovery.record)
        return recovery.verdict

    def _store(self, record):
        if record.identity not in self._rows:
            self._rows[record.identity] = record.payload, next(self._clock)
            self.thread.add(*self._rows[record.identity])

    def forget_prefixes(self):
        """Open the records anew, as a replica does that has never seen the thread."""
        self.thread = replay.Thread()
        for row in self._rows.values():
            self.thread.add(*row)
