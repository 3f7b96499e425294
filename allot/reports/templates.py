"""The pods that workloads will create. One that is suspended or on a schedule may have none yet."""

from collections.abc import Iterator
from copy import deepcopy
from typing import Any, NamedTuple

from runtime.kube import ApiError, Kube
from scheduler.core.view.view import View
from scheduler.webhook.mutation import amend_pod
from scheduler.webhook.translation import Translation
from schemas.errors import InputError
from schemas.fact import Json
from schemas.gangs.controllers import CONTROLLERS
from schemas.gangs.owners import WORKLOADS
from schemas.kinds import KINDS
from schemas.pod import Pod

_DEEPEST = 8  # Below a workload's spec. A Volcano CronJob has its templates at 5.
_PODS = next(kind for kind in KINDS if kind.fact is Pod)
# By collection, the kind of its objects.
_COLLECTIONS = {
    **{f"/apis/{each.api}/{each.plural}": each.family for each in (*CONTROLLERS, *WORKLOADS)},
    "/apis/batch/v1/cronjobs": "CronJob",
    "/apis/batch.volcano.sh/v1alpha1/jobs": "Volcano Job",
    "/apis/batch.volcano.sh/v1alpha1/cronjobs": "Volcano CronJob",
    "/apis/ray.io/v1/rayjobs": "RayJob",
    "/apis/ray.io/v1/rayservices": "RayService",
    "/apis/kubeflow.org/v1/notebooks": "Notebook",
}


class PodTemplate(NamedTuple):
    workload: str
    pod: Pod  # As it is written.
    refusal: str  # Why the webhook would deny it, or Allot refuse what the webhook makes of it.


class Templates(NamedTuple):
    found: list[PodTemplate]
    denied: list[str]  # The plurals of the kinds that may not be listed.


async def list_templates(kube: Kube, view: View) -> Templates:
    templates = Templates([], [])
    for path, kind in _COLLECTIONS.items():
        try:
            async for _, items in kube.pages(path):
                templates.found.extend(each for raw in items for each in templates_of(view, kind, raw))
        except ApiError as error:
            if error.status == 403:
                templates.denied.append(path.rpartition("/")[2])
            elif error.status != 404:
                raise
    return templates


def templates_of(view: View, kind: str, raw: Json) -> Iterator[PodTemplate]:
    meta = raw["metadata"]
    if kind == "ReplicaSet" and meta.get("ownerReferences"):
        return  # Its Deployment has the template that counts.
    owner = {"apiVersion": "", "kind": kind, "name": meta["name"], "uid": meta["uid"]}
    identity = {key: meta[key] for key in ("name", "namespace", "uid", "resourceVersion")}
    for template in _pod_templates(raw.get("spec"), _DEEPEST):
        stated = template.get("metadata")
        metadata = (stated if isinstance(stated, dict) else {}) | identity | {"ownerReferences": [owner]}
        manifest = {"metadata": metadata, "spec": template["spec"]}
        pod = _read(view, manifest)
        yield PodTemplate(f"{kind} {pod.path}", pod, _refusal(view, pod, deepcopy(manifest)))


def _read(view: View, manifest: Json) -> Pod:
    pod = _PODS.reduce(manifest, view.vendors.annotation_keys)
    assert isinstance(pod, Pod)
    return pod


def _refusal(view: View, written: Pod, manifest: Json) -> str:
    try:
        if not written.problem:
            Translation(manifest, view.vendors).run()
            amend_pod(manifest, view.vendors)
        view.request(_read(view, manifest))
    except InputError as error:
        return str(error)
    except (TypeError, KeyError, AttributeError) as error:  # A CRD need not check its templates.
        return f"the pod cannot be read: {type(error).__name__}: {error}"
    return ""


def _pod_templates(value: Any, depth: int) -> Iterator[Json]:
    """Every operator keeps them somewhere else, so they are known by their form."""
    if isinstance(value, dict) and isinstance(value.get("spec"), dict) and value["spec"].get("containers"):
        yield value
    elif depth and isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _pod_templates(each, depth - 1)
