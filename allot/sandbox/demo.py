"""The tour that `make demo` gives."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import TypeVar

from allot.commands.record import save_history
from allot.commands.why import show_explanation
from allot.recording.reader import Recording
from allot.replay.display import show_verification
from allot.replay.verify import verify
from allot.reports.own_pod import as_recorded
from allot.reports.queue_table import draw_queues
from allot.reports.queues import queue_uses
from allot.reports.sources import live_mirror
from allot.reports.terminal import console, draw
from allot.reports.top import occupancy
from allot.reports.why import explain_pod, find_pod
from allot.sandbox.cluster import Sandbox
from allot.sandbox.manifests import pod_manifest, queue_manifest
from schemas import keys
from schemas.errors import InputError
from schemas.evictions import show_names
from schemas.fact import Json
from schemas.queues.dialects import AllotQueue

_PODS = "/api/v1/namespaces/default/pods"
_PATIENCE_SECONDS = 60
_T = TypeVar("_T")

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
    await _share_cards(sandbox)
    await _take_a_share_back(sandbox)
    await _replay(sandbox)


async def _share_cards(sandbox: Sandbox) -> None:
    _heading("1. One team fills the cards, with pods that share them.")
    for name, replicas, *size in _WORKLOADS:
        await _submit(sandbox, [_pod(f"{name}-{i}", *size) for i in range(replicas)], _is_decided)
    await _submit(sandbox, [_pod(*_LATECOMER)], _is_decided)
    async with live_mirror(sandbox.settings) as mirror:
        picture = occupancy(mirror.view)
        _command("top")
        console.print(draw(picture))
        for path in ("default/llm-0", *(pending.pod for pending in picture.pending[:1])):
            _command(f"why {path}")
            show_explanation(explain_pod(mirror.view, find_pod(mirror.view, path)))


async def _take_a_share_back(sandbox: Sandbox) -> None:
    _heading("2. Another team has a quota of two cards. Its gang of two takes them back, and starts whole.")
    kube, queues = sandbox.kube, f"/apis/{AllotQueue.api}/{AllotQueue.plural}"
    await kube.post(queues, queue_manifest("research", {"quota": 2}, namespaces=["default"]))
    await kube.post(queues, queue_manifest("vision", {"quota": 2}))
    gang = [_pod(f"detect-{i}", 1, 16384, 100) for i in range(2)]
    for pod in gang:
        pod["metadata"]["annotations"] = {keys.QUEUE: "vision", keys.GANG: "detect", keys.GANG_MINIMUM: "2"}
    before = await _pods(sandbox)
    await _submit(sandbox, gang, _is_running)
    async with live_mirror(sandbox.settings) as mirror:
        _command("queues")
        console.print(draw_queues(queue_uses(mirror.view)))
    for victim in sorted(before.keys() - (await _pods(sandbox)).keys()):
        _command(f"why {victim}")
        show_explanation(
            await _until(partial(as_recorded, kube, "default", victim), f"the Event of {victim}")
        )


async def _replay(sandbox: Sandbox) -> None:
    _heading("3. All of that is in the history, and replays to the same decisions.")
    path = sandbox.servers.folder / "demo.jsonl"
    await save_history(sandbox.settings, path, since=0)
    _command("record -o demo.jsonl && allot replay demo.jsonl")
    for line in show_verification(verify(Recording(path))):
        console.print(line)


def _heading(text: str) -> None:
    console.print(f"\n{text}", style="bold green")


def _command(arguments: str) -> None:
    console.print(f"\n$ allot {arguments}", style="bold")


async def _submit(sandbox: Sandbox, pods: list[Json], is_done: Callable[[Json], bool]) -> None:
    names = [pod["metadata"]["name"] for pod in pods]
    for pod in pods:
        await sandbox.kube.post(_PODS, pod)

    async def are_done() -> bool:
        present = await _pods(sandbox)
        return all(is_done(present[name]["status"]) for name in names)

    await _until(are_done, f"the placing of {show_names(names)}")


async def _until(probe: Callable[[], Awaitable[_T | None]], what: str) -> _T:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not (answer := await probe()):
        if time.monotonic() > deadline:
            raise InputError(f"{what} took more than {_PATIENCE_SECONDS} s")
        await asyncio.sleep(0.1)
    return answer


async def _pods(sandbox: Sandbox) -> dict[str, Json]:
    return {pod["metadata"]["name"]: pod for pod in (await sandbox.kube.get(_PODS))["items"]}


def _is_running(status: Json) -> bool:
    return bool(status["phase"] == "Running")


def _is_decided(status: Json) -> bool:
    return _is_running(status) or any(each["status"] == "False" for each in status.get("conditions", ()))
