"""Writes spans into pods' traces. Each is written when it is over, so none is open across a restart."""

import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from hashlib import sha256
from importlib.metadata import version

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.resources import SERVICE_NAME, SERVICE_VERSION, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import SpanProcessor, TracerProvider, sampling
from opentelemetry.sdk.trace.id_generator import RandomIdGenerator
from opentelemetry.trace import Link, NonRecordingSpan, SpanContext, SpanKind, StatusCode, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from runtime.tracing import MORE_TRACEPARENTS, TRACEPARENT, Attributes, Headers, trace_id
from schemas.text import comma_list

_W3C = TraceContextTextMapPropagator()
_SHORTEST_SECONDS = 1e-5  # Jaeger takes a late child that is shorter than its parent for a skewed clock.


class _Ids(RandomIdGenerator, threading.local):
    """Gives a span without a parent the ids that its thread chose for it. A worker's deputy is another."""

    trace_id = span_id = 0

    def generate_trace_id(self) -> int:
        return self.trace_id

    def generate_span_id(self) -> int:
        chosen, self.span_id = self.span_id, 0
        return chosen or super().generate_span_id()


class Tracer:
    def __init__(self, role: str, processors: Iterable[SpanProcessor], is_on: Callable[[], bool]) -> None:
        self.is_on = is_on  # False while the collector is away, so that no span is made in vain.
        own = {SERVICE_NAME: f"allot-{role}", SERVICE_VERSION: version("allot-scheduler"), "allot.role": role}
        resource = Resource.create(own).merge(OTELResourceDetector().detect())
        self._sampler, self._ids = TracerProvider(shutdown_on_exit=False).sampler, _Ids()
        provider = TracerProvider(
            sampling.DEFAULT_ON, resource, shutdown_on_exit=False, id_generator=self._ids
        )
        for processor in processors:
            provider.add_span_processor(processor)
        self._tracer = provider.get_tracer("allot")

    def root(self, uid: str) -> SpanContext:
        """Return the first span of a trace. Its ids and its sampling follow from the UID, in any process."""
        # A UUID has fixed bits where the ratio sampler looks, so it is given a hash.
        mixed = int.from_bytes(sha256(uid.encode()).digest()[:16])
        decision = self._sampler.should_sample(Context(), mixed, "pod").decision
        sampled = decision is sampling.Decision.RECORD_AND_SAMPLE
        flags = TraceFlags(TraceFlags.SAMPLED if sampled else TraceFlags.DEFAULT)
        span_id = (mixed >> 64) or 1  # Zero is not a valid id.
        return SpanContext(int(trace_id(uid), 16), span_id, is_remote=True, trace_flags=flags)

    def begin(self, name: str, uid: str, attributes: Attributes) -> SpanContext:
        """Write the first span of a pod's trace."""
        root = self.root(uid)
        if root.trace_flags.sampled:
            self._ids.trace_id, self._ids.span_id = root.trace_id, root.span_id
            now = time.time_ns()
            span = self._tracer.start_span(name, Context(), SpanKind.PRODUCER, attributes, start_time=now)
            span.end(now + 1000)
        return root

    def span(
        self,
        name: str,
        parent: SpanContext,
        attributes: Attributes,
        during: tuple[float, float] | None = None,
        *,
        kind: str = "INTERNAL",
        links: Mapping[str, Sequence[SpanContext]] | None = None,
        error: str = "",
        top: bool = False,
    ) -> SpanContext:
        """Write a span: under the parent or, with `top`, at the top of the parent's trace.

        Each group of links is also the attribute `allot.<group>.trace_id`, as Zipkin's format has no links.
        """
        if not parent.trace_flags.sampled:
            return parent
        now = time.time()
        start, end = during or (now, now)
        start = min(start, end - _SHORTEST_SECONDS)
        linked = []
        for group, contexts in (links or {}).items():
            linked += [Link(context, {"allot.link": group}) for context in contexts]
            attributes = attributes | {
                f"allot.{group}.trace_id": ",".join(f"{context.trace_id:032x}" for context in contexts)
            }
        self._ids.trace_id = parent.trace_id
        context = Context() if top else _within(parent)
        span = self._tracer.start_span(
            name, context, SpanKind[kind], attributes, linked, start_time=int(start * 1e9)
        )
        if error:
            span.set_status(StatusCode.ERROR, error)
        span.end(int(end * 1e9))
        return span.get_span_context()

    @staticmethod
    def headers(contexts: Iterable[SpanContext]) -> Headers | None:
        parents = []
        for context in contexts:
            carrier: Headers = {}
            _W3C.inject(carrier, _within(context))
            parents.append(carrier[TRACEPARENT])
        if not parents:
            return None
        first, *others = parents
        return {TRACEPARENT: first, MORE_TRACEPARENTS: ",".join(others)} if others else {TRACEPARENT: first}

    @staticmethod
    def parents(headers: Mapping[str, str] | None) -> list[SpanContext]:
        if not headers:
            return []
        texts = [*comma_list(headers.get(TRACEPARENT, "")), *comma_list(headers.get(MORE_TRACEPARENTS, ""))]
        spans = (trace.get_current_span(_W3C.extract({TRACEPARENT: text})) for text in texts)
        contexts = (span.get_span_context() for span in spans)
        return [context for context in contexts if context.is_valid]


def _within(parent: SpanContext) -> Context:
    return trace.set_span_in_context(NonRecordingSpan(parent), Context())
