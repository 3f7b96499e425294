"""The tour that `make demo` gives."""

import asyncio
import time

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

from allot.commands.why import show_explanation
from allot.reports.sources import live_mirror
from allot.reports.terminal import console, draw
from allot.reports.top import Occupancy, occupancy
from allot.reports.why import explain_pod, find_pod
from allot.sandbox.cluster import Sandbox
from allot.sandbox.manifests import pod_manifest
from schemas.errors import InputError
from schemas.fact import Json

_PODS = "/api/v1/namespaces/default/pods"
_PATIENCE_SECONDS = 60

# Name, replicas, cards, MiB of each card, cores of each card.
_WORKLOADS = (
    ("train", 1, 2, 16384, 100),
    ("tune", 1, 1, 16384, 100),
    ("llm", 3, 1, 10000, 50),
    ("embed", 4, 1, 6000, 25),
    ("lab", 5, 1, 4000, 10),
)
_LATECOMER = ("big", 1, 8000, 20)


def _pod(name: str, cards: int, memory_mib: int, cores: int) -> Json:
    gpu = {"nvidia.com/gpu": cards, "nvidia.com/gpumem": memory_mib, "nvidia.com/gpucores": cores}
    return pod_manifest(name, {"cpu": 2, "memory": "8Gi", **gpu})


async def give_tour(sandbox: Sandbox) -> None:
    waves = [[_pod(f"{name}-{i}", *size) for i in range(replicas)] for name, replicas, *size in _WORKLOADS]
    waves.append([_pod(*_LATECOMER)])
    columns = (TextColumn("Placing pods"), BarColumn(20), MofNCompleteColumn())
    with Progress(*columns, console=console) as progress:
        task, submitted = progress.add_task("", total=sum(map(len, waves))), 0
        for wave in waves:
            for pod in wave:
                await sandbox.kube.post(_PODS, pod)
            submitted += len(wave)
            deadline = time.monotonic() + _PATIENCE_SECONDS
            while (settled := await _count_settled(sandbox)) < submitted:
                if time.monotonic() > deadline:
                    raise InputError(
                        f"only {settled} of {submitted} pods were decided in {_PATIENCE_SECONDS} s"
                    )
                progress.update(task, completed=settled)
                await asyncio.sleep(0.1)
        progress.update(task, completed=submitted)
    async with live_mirror(sandbox.settings) as mirror:
        console.print("\n$ allot top", style="bold")
        picture = occupancy(mirror.view)
        console.print(draw(picture))
        for path in ("default/llm-0", *_first_pending(picture)):
            console.print(f"\n$ allot why {path}", style="bold")
            show_explanation(explain_pod(mirror.view, find_pod(mirror.view, path)))


def _first_pending(picture: Occupancy) -> list[str]:
    return [pending.pod for pending in picture.pending[:1]]


async def _count_settled(sandbox: Sandbox) -> int:
    """Count the pods that run, or have been told why they cannot."""
    statuses = [pod["status"] for pod in (await sandbox.kube.get(_PODS))["items"]]
    return sum(
        status["phase"] == "Running" or any(c["status"] == "False" for c in status.get("conditions", ()))
        for status in statuses
    )
