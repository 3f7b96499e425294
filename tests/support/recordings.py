"""Recordings made without servers, by three real workers that race on the in-memory ledger."""

import gzip
import io
import json
import random
import types

from allot.offline.cluster import at_once
from allot.recording.writer import Writer
from scheduler.core.view.view import View
from scheduler.mirror import Mirror
from scheduler.worker import Worker
from schemas.history import Baseline, TimedEntry
from tests.support.world import World


@types.coroutine
def _pause():
    yield


def _run_to_the_end(step):
    """It may commit more than once."""
    try:
        while True:
            step.send(None)
    except StopIteration as end:
        return end.value


class _SlowToCommit:
    def __init__(self, ledger):
        self._ledger = ledger

    def __getattr__(self, name):
        return getattr(self._ledger, name)

    async def commit(self, commit):
        await _pause()
        return await self._ledger.commit(commit)


class RecordedWorld(World):
    """All workers decide before any commits, so they conflict, and their rounds are journalled late."""

    def __init__(self, *manifests, seed=0, **policy):
        super().__init__(**policy)
        self.now = float(self.now)  # As a live clock gives it: 1 and 1.0 have different digests.
        self._random, self._file = random.Random(seed), io.BytesIO()
        self.writer = Writer(self._file.write)
        self.writer.checkpoint(
            Baseline(at=self.now, epoch="offline", position=0, policy=self.view.policy), []
        )
        self.offline.mirror.listeners.append(self._record)
        self.workers = [self.new_worker(f"worker-{number}", self.view.policy) for number in range(3)]
        self.offline.step = self._race
        self.add(*manifests)

    def new_worker(self, name, policy):
        return Worker(name, Mirror(_SlowToCommit(self.offline.ledger), View(policy, self.view.epoch)))

    def begin_round(self, worker):
        """Return a function that commits what the worker has decided, or None if it found no work."""
        step = worker.step(self.now)
        try:
            step.send(None)
        except StopIteration:
            return None
        return lambda: _run_to_the_end(step)

    def save(self, path):
        self.writer.close(self.now)
        path.write_bytes(
            gzip.compress(self._file.getvalue()) if path.suffix == ".gz" else self._file.getvalue()
        )
        return path

    def _race(self, now):
        commits = list(filter(None, map(self.begin_round, self.workers)))
        self._random.shuffle(commits)
        for commit in commits:
            commit()
        at_once(self.offline.mirror.advance())
        return bool(commits)

    def _record(self, entry):
        self.writer.entry(TimedEntry(at=self.now, position=entry.position, changes=entry.changes))


def read_lines(path):
    data = path.read_bytes()
    return [
        json.loads(line) for line in (gzip.decompress(data) if path.suffix == ".gz" else data).splitlines()
    ]


def write_lines(path, lines):
    path.write_text("".join(json.dumps(line) + "\n" for line in lines))
    return path
