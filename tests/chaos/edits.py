"""The fault of owners who edit their pods' annotations, with no admission policy to stop them."""

import asyncio
from contextlib import suppress

from runtime.kube import ApiError, pod_path
from tests.chaos.queues import QUEUE

_ALLOCATED, _MARK = "hami.io/vgpu-devices-allocated", "allot.io/mark"


def _moved(text):
    """Name the other card of a node of two."""
    return text.replace("-0,", "-x,").replace("-1,", "-0,").replace("-x,", "-1,")


def _resized(text, mib, cores):
    shares = (share.split(",") for share in text.rstrip(":;").split(":"))
    return "".join(f"{card},{vendor},{mib},{cores}:" for card, vendor, *_ in shares) + ";"


async def edit_annotations(rig, random):
    """Shrink, inflate, move or remove each running pod's assignment for a while, and remove every mark.

    Running pods also leave their queues, for good.
    """
    originals = []
    for pod in (await rig.kube.get("/api/v1/pods"))["items"]:
        notes = pod["metadata"].get("annotations", {})
        edit = {_MARK: None} if _MARK in notes else {}
        # Until a pod runs, its plugin reads the annotations too, and only the policy can protect that.
        if _ALLOCATED in notes and pod["status"]["phase"] == "Running":
            text = notes[_ALLOCATED]
            forgeries = (_resized(text, 1, 0), _resized(text, 16384, 100), _moved(text), _moved(text), None)
            edit[_ALLOCATED] = random.choice(forgeries)
            originals.append((pod, text))
            await _patch(rig, pod, {"labels": {QUEUE: None}})
        if edit:
            await _patch(rig, pod, {"annotations": edit})
    await asyncio.sleep(random.uniform(2, 4))
    for pod, text in originals:
        await _patch(rig, pod, {"annotations": {_ALLOCATED: text}})


async def _patch(rig, pod, metadata):
    meta = pod["metadata"]
    with suppress(ApiError):  # Its job has ended.
        await rig.kube.patch(pod_path(meta["namespace"], meta["name"]), {"metadata": metadata})
