"""Kubernetes objects from a file: manifests, or what `kubectl get -o yaml` prints."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from allot.simulation.operators import created_for, translated
from allot.simulation.scenario import MOST_PODS, Scenario
from runtime.files import parse_yaml
from schemas.dra.allocation import API as DRA_API
from schemas.dra.claims import ResourceClaim
from schemas.errors import InputError
from schemas.fact import Fact, Json
from schemas.kinds import KINDS, Kind, decode_fact
from schemas.node import Node
from schemas.pod import Pod
from schemas.text import quoted
from schemas.vendors import Vendors

# The field that says how many pods run at once.
_WORKLOADS = {
    ("apps/v1", "Deployment"): "replicas",
    ("apps/v1", "ReplicaSet"): "replicas",
    ("apps/v1", "StatefulSet"): "replicas",
    ("batch/v1", "Job"): "parallelism",
}
_CLUSTER_WIDE = frozenset(
    {
        "CSIDriver",
        "CSINode",
        "DeviceClass",
        "DeviceTaintRule",
        "HyperNode",
        "Namespace",
        "Node",
        "PersistentVolume",
        "PriorityClass",
        "Queue",
        "ResourceSlice",
        "StorageClass",
        "Topology",
        "Usage",
        "VolumeAttachment",
    }
)


def read_manifests(path: Path, text: str, vendors: Vendors) -> Scenario:
    objects = list(_objects(path, _documents(path, text)))
    # A dump that has pods has those of its workloads already.
    dumped = any(raw["kind"] == "Pod" and "uid" in raw["metadata"] for raw in objects)
    scenario = Scenario(names_matter=True)
    for raw in objects:
        try:
            created = []
            if not (dumped and "uid" in raw["metadata"]):
                created = created_for(raw, _uid_of(raw))
                if (raw["apiVersion"], raw["kind"]) in _WORKLOADS:
                    scenario.pods += _replicas(raw, vendors, MOST_PODS - len(scenario.pods))
            if len(scenario.pods) + len(created) > MOST_PODS:
                raise InputError(f"with its pods, the file has more than {MOST_PODS}")
            if _kind_of(raw) or not created:
                _add(scenario, raw, vendors)
            for each in created:
                _add(scenario, each, vendors)
        except (ValueError, TypeError, KeyError, AttributeError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:300]
            name = quoted(raw["metadata"]["name"])
            raise InputError(f"{path}: {raw['kind'][:80]} {name}: {cause}. Correct the manifest") from None
    return scenario


def _add(scenario: Scenario, raw: Json, vendors: Vendors) -> None:
    if raw["kind"] == "ResourceClaimTemplate":
        claim = _claim_from(raw, vendors)
        scenario.templates[claim.path] = claim
    elif not (kind := _kind_of(raw)):
        scenario.ignored[raw["kind"]] += 1
    elif isinstance(fact := _read(kind, raw, vendors), Node):
        scenario.nodes.append(fact)
    elif isinstance(fact, Pod):
        scenario.pods.append(fact)
    elif fact:
        scenario.others.append(fact)


def _claim_from(template: Json, vendors: Vendors) -> ResourceClaim:
    manifest = template | {"kind": "ResourceClaim", "spec": template["spec"]["spec"]}
    kind = _kind_of(manifest)
    claim = _read(kind, manifest, vendors) if kind else None
    if not isinstance(claim, ResourceClaim):
        raise InputError(f"its apiVersion must be {DRA_API}")
    return claim


def _documents(path: Path, text: str) -> list[Any]:
    # A YAML parser reads most JSON, but far more slowly, and refuses some characters in it.
    with suppress(msgspec.DecodeError, RecursionError):
        return [msgspec.json.decode(text)]
    documents: list[Any] = _Expansion(path).plain(parse_yaml(text, path))
    return documents


class _Expansion:
    """Makes JSON of YAML, whose aliases can multiply without bound."""

    def __init__(self, path: Path) -> None:
        self._path, self._copies_left = path, 200_000
        self._seen: set[int] = set()

    def plain(self, value: Any, depth: int = 0) -> Any:
        if not isinstance(value, dict | list):
            return value
        if id(value) in self._seen:
            self._copies_left -= len(value) + 1
        self._seen.add(id(value))
        if self._copies_left < 0 or depth > 100:
            raise InputError(f"{self._path}: its aliases expand to over 200,000 values. Write them out")
        if isinstance(value, list):
            return [self.plain(item, depth + 1) for item in value]
        return {key: self.plain(item, depth + 1) for key, item in value.items()}


def _objects(path: Path, documents: list[Any], implied: Json | None = None) -> Iterator[Json]:
    for number, raw in enumerate(documents, 1):
        raw = (implied or {}) | raw if isinstance(raw, dict) else {}
        kind, meta = raw.get("kind"), raw.get("metadata")
        if isinstance(kind, str) and kind.endswith("List") and isinstance(raw.get("items") or [], list):
            # The API server's own lists leave the kind off their items.
            shared = {"apiVersion": raw.get("apiVersion"), "kind": kind.removesuffix("List")}
            yield from _objects(path, raw.get("items") or [], shared)
            continue
        if "items" in raw and not kind:
            raise InputError(f"{path} is cut short: kubectl ends a list with its kind. Save it again")
        if isinstance(meta, dict) and isinstance(meta.get("generateName"), str):
            meta.setdefault("name", f"{meta['generateName']}{number}")
        parts = raw.get("apiVersion"), kind, meta.get("name") if isinstance(meta, dict) else None
        if not all(part and isinstance(part, str) for part in parts):
            raise InputError(
                f"{path}: {'item' if implied else 'document'} {number} is not a Kubernetes object. "
                "Give it apiVersion, kind and metadata.name"
            )
        yield raw


def _kind_of(raw: Json) -> Kind | None:
    group = raw["apiVersion"].rpartition("/")[0]
    prefix, singular = f"/apis/{group}/" if group else "/api/", raw["kind"].lower()
    plurals = f"/{singular}s", f"/{singular}es", f"/{singular[:-1]}ies"
    return next(
        (kind for kind in KINDS if kind.path.startswith(prefix) and kind.path.endswith(plurals)), None
    )


def _namespace_of(raw: Json) -> str:
    return "" if raw["kind"] in _CLUSTER_WIDE else raw["metadata"].get("namespace") or "default"


def _uid_of(raw: Json) -> str:
    uid: str = raw["metadata"].get("uid", f"{_namespace_of(raw)}.{raw['metadata']['name']}")
    return uid


def _read(kind: Kind, raw: Json, vendors: Vendors) -> Fact | None:
    """Read an object, filling in defaults and checking types as the API server would have."""
    if kind.fact is Pod:
        raw = translated(raw, vendors)
    meta = raw["metadata"]
    filled = meta | {"uid": _uid_of(raw), "resourceVersion": "1", "namespace": _namespace_of(raw)}
    fact = kind.read(raw | {"metadata": filled}, vendors.annotation_keys)
    if fact and fact.problem and "uid" not in meta:
        raise InputError(fact.problem)
    return decode_fact(msgspec.json.encode(fact)) if fact else None


def _replicas(raw: Json, vendors: Vendors, most: int) -> Iterator[Pod]:
    field, spec = _WORKLOADS[raw["apiVersion"], raw["kind"]], raw["spec"]
    count = 1 if spec.get(field) is None else spec[field]
    template = spec["template"]
    if type(count) is not int or not 0 <= count <= most:
        raise InputError(f"{field} is {quoted(count)}, but must be a whole number from 0 to {most}")
    identity = {"name": raw["metadata"]["name"], "namespace": raw["metadata"].get("namespace")}
    manifest = template | {"apiVersion": "v1", "kind": "Pod"}
    owner = {
        "apiVersion": raw["apiVersion"],
        "kind": raw["kind"],
        "name": identity["name"],
        "controller": True,
    }
    owners = {"ownerReferences": [owner | {"uid": _uid_of(raw)}]}
    manifest["metadata"] = (template.get("metadata") or {}) | identity | owners
    kind = _kind_of(manifest)
    pod = _read(kind, manifest, vendors) if kind else None
    assert isinstance(pod, Pod)
    for i in range(min(count, spec.get("completions") or count)):
        yield msgspec.structs.replace(pod, uid=f"{pod.uid}-{i}", name=f"{pod.name}-{i}")
