"""Puts a scenario together from the files that the user names."""

import re
from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import msgspec

from allot.simulation import trace
from allot.simulation.load import read_manifests
from allot.simulation.scenario import MOST_BYTES, Scenario
from runtime.files import read_text
from schemas import keys
from schemas.errors import InputError
from schemas.pod import Pod
from schemas.text import quoted
from schemas.vendors import Vendors

_MANIFESTS = re.compile(r"""\A\s*\{|^["']?(apiVersion|kind)["']?\s*:""", re.MULTILINE)


def load(files: Sequence[Path], nodes: Path | None, pods: Path | None, wanted: Container[str]) -> Scenario:
    """`nodes` gives only its nodes, and `pods` all but those, so that one dump can serve as either."""
    text_of = cache(_text)  # A file may be named twice, and a pipe can be read only once.
    parts = [_read_objects(path, text_of(path), wanted) for path in files]
    if nodes:
        parts.append(_read_nodes(nodes, text_of(nodes), wanted))
    if pods:
        parts.append(_read_pods(pods, text_of(pods), wanted))
    if len({part.names_matter for part in parts}) > 1:
        raise InputError(
            "a trace's cards have no size in MiB, so give both nodes and pods as CSV, or neither"
        )
    whole = Scenario(
        nodes=[node for part in parts for node in part.nodes],
        pods=[pod for part in parts for pod in part.pods],
        others=[fact for part in parts for fact in part.others],
        ignored=sum((part.ignored for part in parts), Counter()),
        names_matter=parts[0].names_matter,
    )
    for what, facts, path in (("nodes", whole.nodes, nodes), ("pods", whole.pods, pods)):
        if not facts:
            raise InputError(
                f"{path or 'the input'} has no {what}. Give a file that lists some with --{what}"
            )
        name, count = Counter(fact.path for fact in facts).most_common(1)[0]
        if count > 1:
            raise InputError(f"{count} {what} are named {quoted(name)}. Give each its own name")
    return whole


def unbound(pod: Pod, vendors: Vendors) -> Pod:
    """Return a running pod as if it had just been created, unless it belongs to its node."""
    if pod.mirror or pod.deleted is not None or (pod.owner and pod.owner.kind == "DaemonSet"):
        return pod
    written = keys.WRITTEN_BY_ALLOT.union(vendor.allocated_key for vendor in vendors)
    notes = {key: value for key, value in pod.annotations.items() if key not in written}
    return msgspec.structs.replace(
        pod, node="", started=None, initialized=False, annotations=notes, assigned=None
    )


def _text(path: Path) -> str:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise InputError(f"{path} is a workbook. Save its sheet as CSV")
    return read_text(path, MOST_BYTES)


def _read_objects(path: Path, text: str, wanted: Container[str]) -> Scenario:
    if not _MANIFESTS.search(text):
        raise InputError(
            f"{path} has no Kubernetes objects. Give kubectl -o yaml or -o json. "
            "If it is CSV, name it with --nodes or --pods"
        )
    return read_manifests(path, text, wanted)


def _read_nodes(path: Path, text: str, wanted: Container[str]) -> Scenario:
    if _MANIFESTS.search(text):
        return Scenario(nodes=read_manifests(path, text, wanted).nodes, names_matter=True)
    return Scenario(nodes=list(trace.read_nodes(path, text)))


def _read_pods(path: Path, text: str, wanted: Container[str]) -> Scenario:
    if _MANIFESTS.search(text):
        return replace(read_manifests(path, text, wanted), nodes=[])
    return Scenario(pods=list(trace.read_pods(path, text)))
