"""Replays 20,000 decisions on 100 nodes that hold 1,000 pods at a time, and a fifth as many."""

import gzip
import tempfile
import time
from collections import deque
from functools import partial
from pathlib import Path

from allot.bench.figure import Figure, scaled
from allot.bench.size import peak_mib
from allot.bench.stores import POLICY, in_processes
from allot.bench.work import as_facts, gpu_nodes, gpu_pods
from allot.offline.cluster import Offline
from allot.recording.reader import Recording
from allot.recording.writer import Writer
from allot.replay.verify import verify
from schemas.events import Gone
from schemas.history import Baseline, TimedEntry

_NOW = 1.8e9


async def run(scale: float) -> list[Figure]:
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        for pods in (4000, 20_000):
            _record(path := Path(folder) / "churn.jsonl.gz", scaled(pods, scale))
            costs += await in_processes(1, partial(_replay, path))
    (_, short_mib, _), (rate, mib, share) = costs
    return [
        Figure(measure="share of decisions that came out the same", value=share, at_least=1),
        Figure(measure="decisions a second of CPU", value=rate),
        Figure(
            measure="peak MiB", value=mib, peer="a fifth of the length", peer_value=short_mib, at_most=1.2
        ),
    ]


def _record(path: Path, pods: int) -> None:
    offline, alive = Offline(POLICY), deque[Gone]()
    with gzip.open(path, "wb") as file:
        writer = Writer(file.write)
        writer.checkpoint(Baseline(at=_NOW, epoch=offline.view.epoch, position=0, policy=POLICY), [])
        offline.mirror.listeners.append(
            lambda entry: writer.entry(TimedEntry(at=_NOW, position=entry.position, changes=entry.changes))
        )
        offline.observe(as_facts(gpu_nodes(100), POLICY))
        for pod in as_facts(gpu_pods(pods), POLICY):
            alive.append(Gone(key=pod.key, version=f"{pod.version}0"))
            offline.observe([pod, alive.popleft()] if len(alive) > 1000 else [pod])
            offline.step(_NOW)
        writer.close(_NOW)


async def _replay(path: Path) -> tuple[float, float, float]:
    started = time.process_time()
    result = verify(Recording(path))
    return result.decisions / (time.process_time() - started), peak_mib(), result.same / result.decisions
