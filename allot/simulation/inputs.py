"""Puts a scenario together from the files that the user names."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec

from allot.simulation import trace
from allot.simulation.claims import make_claims
from allot.simulation.load import read_manifests
from allot.simulation.scenario import MOST_BYTES, Scenario
from runtime.files import read_text
from schemas import keys
from schemas.dra.claims import EXTENDED_RESOURCES, ResourceClaim
from schemas.dra.devices import DeviceClass, ResourceSlice, TaintRule
from schemas.errors import InputError
from schemas.pod import Pod, without_resources
from schemas.policy import Policy
from schemas.queues.queue import Queue
from schemas.text import quoted
from schemas.vendors import Vendors, vendors_of

_MANIFESTS = re.compile(r"""\A\s*\{|^["']?(apiVersion|kind)["']?\s*:""", re.MULTILINE)


def load(
    files: Sequence[Path],
    nodes: Path | None,
    pods: Path | None,
    vendors: Vendors,
    queues: Path | None = None,
) -> Scenario:
    """`nodes` gives only nodes and their devices, and `pods` the rest, so one dump can serve as either."""
    text_of = cache(_text)  # A file may be named twice, and a pipe can be read only once.
    parts = [_read_objects(path, text_of(path), vendors) for path in files]
    if nodes:
        parts.append(_read_nodes(nodes, text_of(nodes), vendors))
    stated = _read_queues(queues, text_of(queues)) if queues else []
    if pods:
        known = stated or [queue for part in parts for queue in part.queues]
        parts.append(_read_pods(pods, text_of(pods), vendors, known))
    # Queues count whole cards and their parts, so they go with a trace too.
    sized = [
        part for part in parts if part.nodes or part.pods or len(part.others) > len(part.queues)
    ] or parts
    if len({part.names_matter for part in sized}) > 1:
        raise InputError(
            "a trace's cards have no size in MiB, so give both nodes and pods as CSV, or neither"
        )
    whole = Scenario(
        nodes=[node for part in parts for node in part.nodes],
        pods=[pod for part in parts for pod in part.pods],
        others=[fact for part in parts for fact in part.others],
        templates={path: claim for part in parts for path, claim in part.templates.items()},
        ignored=sum((part.ignored for part in parts), Counter()),
        names_matter=any(part.names_matter for part in sized),
    )
    if stated:
        whole.others = [*(fact for fact in whole.others if not isinstance(fact, Queue)), *stated]
    for what, facts, path in (("nodes", whole.nodes, nodes), ("pods", whole.pods, pods)):
        if not facts:
            raise InputError(
                f"{path or 'the input'} has no {what}. Give a file that lists some with --{what}"
            )
        _refuse_namesakes(what, (fact.path for fact in facts))
    _refuse_namesakes("queues", (queue.id for queue in whole.queues))
    for what, kind in (("ResourceSlices", ResourceSlice), ("ResourceClaims", ResourceClaim)):
        _refuse_namesakes(what, (fact.path for fact in whole.others if isinstance(fact, kind)))
    make_claims(whole)
    return whole


def read_queues(path: Path) -> list[Queue]:
    return _read_queues(path, _text(path))


def _read_queues(path: Path, text: str) -> list[Queue]:
    queues = read_manifests(path, text, vendors_of(Policy())).queues if _MANIFESTS.search(text) else []
    if not queues:
        raise InputError(f"{path} has no Queue. Give manifests of Allot's, KAI's or Volcano's queues")
    _refuse_namesakes("queues", (queue.id for queue in queues))
    return queues


def _refuse_namesakes(what: str, names: Iterable[str]) -> None:
    for name, count in Counter(names).most_common(1):
        if count > 1:
            raise InputError(f"{count} {what} are named {quoted(name)}. Give each its own name")


def unbound(pod: Pod, vendors: Vendors) -> Pod:
    """Return a running pod as if it had just been created, unless it belongs to its node."""
    if pod.mirror or pod.deleted is not None or (pod.owner and pod.owner.kind == "DaemonSet"):
        return pod
    written = keys.WRITTEN_BY_ALLOT.union(vendor.allocated_key for vendor in vendors)
    notes = {key: value for key, value in pod.annotations.items() if key not in written}
    if any(entry.name == EXTENDED_RESOURCES for entry in pod.claims):
        # Its claim stands for the cards. Without their count, the webhook's cores would ask for more.
        served = (each for each in vendors if not any(map(each.wants_cards, pod.containers)))
        pod = without_resources(pod, {name for vendor in served for name in vendor.resources()})
    return msgspec.structs.replace(
        pod, node="", started=None, initialized=False, annotations=notes, assigned=None
    )


def _text(path: Path) -> str:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a workbook. Save its sheet as CSV")
    return read_text(path, MOST_BYTES)


def _read_objects(path: Path, text: str, vendors: Vendors) -> Scenario:
    if not _MANIFESTS.search(text):
        raise InputError(
            f"{path} has no Kubernetes objects. Give kubectl -o yaml or -o json. "
            "If it is CSV, name it with --nodes or --pods"
        )
    return read_manifests(path, text, vendors)


def _read_nodes(path: Path, text: str, vendors: Vendors) -> Scenario:
    if _MANIFESTS.search(text):
        whole = read_manifests(path, text, vendors)
        devices = [fact for fact in whole.others if isinstance(fact, ResourceSlice | DeviceClass | TaintRule)]
        return Scenario(nodes=whole.nodes, others=list(devices), names_matter=True)
    return Scenario(nodes=list(trace.read_nodes(path, text)))


def _read_pods(path: Path, text: str, vendors: Vendors, queues: Sequence[Queue]) -> Scenario:
    if _MANIFESTS.search(text):
        whole = read_manifests(path, text, vendors)
        return replace(whole, nodes=[], others=[f for f in whole.others if not isinstance(f, ResourceSlice)])
    return Scenario(pods=list(trace.read_pods(path, text, queues)))
