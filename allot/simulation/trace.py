"""Nodes and pods in the CSV format of Alibaba's 2023 GPU trace."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec

from allot.sandbox.manifests import card_entry, node_manifest, pod_manifest
from allot.simulation.scenario import MOST_PODS
from allot.simulation.sheets import Row, read_rows
from schemas import keys
from schemas.evictions import show_names
from schemas.fact import Json, annotations_of
from schemas.node import Node, read_node
from schemas.pod import Pod, read_pod
from schemas.queues.dialects import KaiQueue, VolcanoQueue
from schemas.queues.queue import Queue
from schemas.text import quoted
from schemas.vendors.encoding import MOST_CARDS
from schemas.vendors.nvidia import NVIDIA

# The trace knows one size of card, and shares it by one measure. A MiB stands for a thousandth.
_CARD_MIB = 1000
_MOST_HOST = 10**9
_NODE_COLUMNS = ("sn", "cpu_milli", "memory_mib", "gpu", "model")
_POD_COLUMNS = ("name", "cpu_milli", "memory_mib", "num_gpu", "gpu_milli")


class _Host(NamedTuple):
    cpu_milli: int
    memory_mib: int


def read_nodes(path: Path, text: str) -> Iterator[Node]:
    for name, row in _named(read_rows(path, text, _NODE_COLUMNS), "sn"):
        yield trace_node(name, *_host(row), row.number("gpu", MOST_CARDS), row.text("model"))


def read_pods(path: Path, text: str, queues: Sequence[Queue] = ()) -> Iterator[Pod]:
    """Without queues, the column that names them is one of those that are ignored."""
    optional, by_name = ["gpu_spec", "queue"] if queues else ["gpu_spec"], _by_name(queues)
    for name, row in _named(read_rows(path, text, _POD_COLUMNS, optional), "name"):
        host, cards = _host(row), row.number("num_gpu", MOST_CARDS)
        milli = row.number("gpu_milli", _CARD_MIB) if cards or row.text("gpu_milli") else 0
        if bool(cards) != bool(milli):
            problem = f"it is {milli}, but num_gpu is {cards}. Make both 0, or neither; a whole card is 1000"
            raise row.error("gpu_milli", problem)
        # pandas writes "nan" for an empty cell that has been turned into text.
        spec = "" if row.text("gpu_spec").lower() == "nan" else row.text("gpu_spec")
        pod = trace_pod(name, *host, cards, milli, spec)
        yield in_queue(pod, _queue_in(row, by_name)) if row.text("queue") else pod


def in_queue(pod: Pod, queue: Queue) -> Pod:
    """Return the pod as it names this queue, in the queue's dialect."""
    if isinstance(queue, VolcanoQueue):
        return msgspec.structs.replace(pod, annotations=pod.annotations | {keys.VOLCANO_QUEUE: queue.name})
    label = keys.KAI_QUEUE if isinstance(queue, KaiQueue) else keys.QUEUE
    return msgspec.structs.replace(pod, labels=pod.labels | {label: queue.name})


def _by_name(queues: Iterable[Queue]) -> dict[str, list[Queue]]:
    found: dict[str, list[Queue]] = {}
    for queue in queues:
        for name in (queue.name, queue.id):
            found.setdefault(name, []).append(queue)
    return found


def _queue_in(row: Row, by_name: Mapping[str, list[Queue]]) -> Queue:
    name = row.text("queue")
    found = by_name.get(name) or by_name.get(name.lower())  # Spreadsheets capitalise a cell's first letter.
    if not found:
        known = show_names({each[0].name for each in by_name.values()})
        raise row.error("queue", f"no manifest has a Queue {quoted(name)}. Add it, or name one of {known}")
    if len(found) > 1:
        raise row.error(
            "queue", f"{quoted(name)} is {found[0].id} and also {found[1].id}. Write one of these"
        )
    return found[0]


def trace_node(name: str, cpu_milli: int, memory_mib: int, cards: int, model: str) -> Node:
    entries = [card_entry("", i, _CARD_MIB, type=_exactly(model), count=_CARD_MIB) for i in range(cards)]
    room = {"cpu": f"{cpu_milli}m", "memory": f"{memory_mib}Mi", "pods": str(MOST_PODS)}
    manifest = _identified(node_manifest(name, entries, room))
    return read_node(manifest, annotations_of(manifest))


def trace_pod(name: str, cpu_milli: int, memory_mib: int, cards: int, milli: int, spec: str = "") -> Pod:
    return msgspec.structs.replace(_shape(cpu_milli, memory_mib, cards, milli, spec), uid=name, name=name)


@lru_cache(maxsize=4096)
def _shape(cpu_milli: int, memory_mib: int, cards: int, milli: int, spec: str) -> Pod:
    limits: Json = {"cpu": f"{cpu_milli}m", "memory": f"{memory_mib}Mi"}
    if cards:
        limits |= {NVIDIA.count_resource: cards, NVIDIA.memory_resource: milli, NVIDIA.cores_resource: 0}
    manifest = _identified(pod_manifest("shape", limits))
    if cards and (models := sorted({_exactly(model) for model in spec.split("|") if model.strip()})):
        manifest["metadata"]["annotations"] = {NVIDIA.use_models_key: ",".join(models)}
    pod = read_pod(manifest, annotations_of(manifest))
    assert pod
    return pod


def _exactly(model: str) -> str:
    """Bracket a model's name: pods choose models by substrings, so a bare A10 would also match A100."""
    return f"<{model.strip().upper().replace(',', ';')}>"


def _identified(manifest: Json) -> Json:
    manifest["metadata"] |= {"uid": manifest["metadata"]["name"], "resourceVersion": "1"}
    return manifest


def _host(row: Row) -> _Host:
    return _Host(row.number("cpu_milli", _MOST_HOST), row.number("memory_mib", _MOST_HOST))


def _named(rows: Iterable[Row], column: str) -> Iterator[tuple[str, Row]]:
    lines: dict[str, int] = {}
    for row in rows:
        name = row.text(column)
        # A spreadsheet that opens the placements would run a name such as =A1.
        if not (name[:1].isalnum() and name.isprintable() and len(name) <= 253):
            problem = (
                f"{quoted(name)} is no name. Start it with a letter or a digit, and keep to 253 on one line"
            )
            raise row.error(column, problem)
        if lines.setdefault(name, row.line) != row.line:
            raise row.error(column, f"{quoted(name)} is also on line {lines[name]}. Give each its own name")
        yield name, row
