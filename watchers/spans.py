"""The watcher's part of a pod's trace: it was created, and it was bound or went away."""

from typing import TYPE_CHECKING

import msgspec

from runtime.tracing import Headers, Recent, pod_attributes
from runtime.tracing_setup import tracer_for
from schemas import keys
from schemas.events import Batch
from schemas.kinds import decode_fact
from schemas.pod import Pod
from schemas.policy import Policy

if TYPE_CHECKING:
    from opentelemetry.trace import SpanContext

    from runtime.tracer import Tracer


class WatcherSpans:
    def __init__(self, tracer: "Tracer", policy: Policy) -> None:
        self._tracer, self._policy = tracer, policy
        self._unbound = Recent[bool]()  # key -> whether it is gated

    def publishing(self, batch: Batch) -> Headers | None:
        """Write the spans of a batch, and return the headers that carry them."""
        tracer = self._tracer
        if not tracer.is_on():
            return None
        pods = filter(None, map(_pod_in, batch.facts))
        spans = [span for pod in pods if self._policy.places(pod.scheduler) and (span := self._news(pod))]
        spans += [
            tracer.span("gone", tracer.root(gone.key.partition("/")[2]), {}, kind="PRODUCER")
            for gone in batch.gone
            if self._unbound.pop(gone.key, None) is not None
        ]
        return tracer.headers(spans)

    def _news(self, pod: Pod) -> "SpanContext | None":
        tracer, was_gated = self._tracer, self._unbound.pop(pod.key, None)
        attributes = pod_attributes(pod.namespace, pod.name, pod.uid)
        if pod.node:
            name, attributes["k8s.node.name"] = "" if was_gated is None else "bound", pod.node
        else:
            self._unbound[pod.key] = pod.gated
            if was_gated is None and not _has_history(pod):
                return tracer.begin("pod", pod.uid, attributes | {"allot.priority": pod.priority})
            name = "listed" if was_gated is None else "ungated" if was_gated and not pod.gated else ""
        return tracer.span(name, tracer.root(pod.uid), attributes, kind="PRODUCER") if name else None


def watcher_spans(policy: Policy) -> WatcherSpans | None:
    return WatcherSpans(tracer, policy) if (tracer := tracer_for("watcher")) else None


def _pod_in(raw: msgspec.Raw) -> Pod | None:
    try:
        fact = decode_fact(raw)
    except (ValueError, RecursionError):
        return None  # The workers set it aside, and say so.
    return fact if isinstance(fact, Pod) else None


def _has_history(pod: Pod) -> bool:
    """Tell a pod whose trace an earlier watcher began. A gated one is born with a condition."""
    told = bool(pod.condition.reason) and pod.condition.reason != "SchedulingGated"
    return told or not keys.WRITTEN_BY_ALLOT.isdisjoint(pod.annotations)
