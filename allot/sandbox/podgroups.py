"""Minimal CRDs, so that the PodGroups of all three dialects can be tried in the sandbox."""

import asyncio

from runtime.kube import Kube
from schemas.fact import Json
from schemas.gangs.podgroups import POD_GROUPS

CRDS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def minimal_crd(
    api: str, kind: str, plural: str, *, status_subresource: bool = False, scope: str = "Namespaced"
) -> Json:
    """Define a kind that accepts any fields."""
    group, version = api.split("/")
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    served = {"name": version, "served": True, "storage": True, "schema": schema}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "scope": scope,
            "names": {"kind": kind, "plural": plural},
            "versions": [served | ({"subresources": {"status": {}}} if status_subresource else {})],
        },
    }


def podgroup_crds() -> list[Json]:
    return [
        minimal_crd(each.api, "PodGroup", each.plural, status_subresource=bool(each.status_path))
        for each in POD_GROUPS
    ]


async def install_crds(kube: Kube, crds: list[Json]) -> None:
    """Return once each is served."""
    for crd in crds:
        await kube.post(CRDS, crd)
    async with asyncio.timeout(60):
        for spec in (crd["spec"] for crd in crds):
            path = f"/apis/{spec['group']}/{spec['versions'][0]['name']}/{spec['names']['plural']}"
            while not await kube.find(path):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
