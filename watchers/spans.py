"""The watcher's part of a pod's trace: it was created, and it was bound or went away."""

from typing import TYPE_CHECKING

import msgspec

from runtime.tracing import Attributes, Headers, Recent, pod_attributes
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
        pods = [pod for pod in map(_pod_in, batch.facts) if pod and self._policy.places(pod.scheduler)]
        spans = [span for span in map(self._span_for, pods) if span]
        spans += [
            tracer.span("gone", tracer.root(gone.key.partition("/")[2]), {}, kind="PRODUCER")
            for gone in batch.gone
            if self._unbound.pop(gone.key, None) is not None
        ]
        return tracer.headers(spans)

    def _span_for(self, pod: Pod) -> "SpanContext | None":
        was_gated = self._unbound.pop(pod.key, None)
        was_waiting = was_gated is not None
        attributes = pod_attributes(pod.namespace, pod.name, pod.uid)
        if pod.node:
            return self._span("bound", pod, attributes | {"k8s.node.name": pod.node}) if was_waiting else None
        self._unbound[pod.key] = pod.gated
        if was_waiting:
            return self._span("ungated", pod, attributes) if was_gated and not pod.gated else None
        if _has_history(pod):
            return self._span("listed", pod, attributes)
        return self._tracer.begin("pod", pod.uid, attributes | {"allot.priority": pod.priority})

    def _span(self, name: str, pod: Pod, attributes: Attributes) -> "SpanContext":
        return self._tracer.span(name, self._tracer.root(pod.uid), attributes, kind="PRODUCER")


def watcher_spans(policy: Policy) -> WatcherSpans | None:
    tracer = tracer_for("watcher")
    return WatcherSpans(tracer, policy) if tracer else None


def _pod_in(raw: msgspec.Raw) -> Pod | None:
    try:
        fact = decode_fact(raw)
    except (ValueError, RecursionError):
        return None  # The workers set it aside, and say so.
    return fact if isinstance(fact, Pod) else None


def _has_history(pod: Pod) -> bool:
    """Say whether an earlier watcher began the pod's trace. A gated pod has a condition from the start."""
    told = bool(pod.condition.reason) and pod.condition.reason != "SchedulingGated"
    return told or not keys.WRITTEN_BY_ALLOT.isdisjoint(pod.annotations)
