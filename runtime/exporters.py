"""Sends spans where the OTEL_* variables say, from a thread that nothing else ever waits for."""

import atexit
import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from importlib.metadata import entry_points

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult

from runtime.health import Health
from schemas.errors import InputError
from schemas.text import comma_list, quoted

REST_SECONDS = 10

_FLUSH_SECONDS = 2
_QUEUED_SPANS = 16_384  # A burst of pods outruns the SDK's default of 2,048.
_OTLP = {"http/protobuf": "otlp_proto_http", "grpc": "otlp_proto_grpc"}
_COLLECTOR = "the trace collector"


class _LastComplaint(logging.Handler):
    """The exporters log every retry. Only the last is wanted, as the cause of a failure."""

    text = ""

    def emit(self, record: logging.LogRecord) -> None:
        self.text = record.getMessage()


_complaints = _LastComplaint(logging.WARNING)


class _Guarded(SpanExporter):
    """Logs an outage once, and keeps the exporting thread until the collector answers again."""

    def __init__(self, exporter: SpanExporter) -> None:
        self.health = Health()  # Not the process's own, which is ready without a collector.
        self._exporter = exporter

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        if self._send(spans):
            return SpanExportResult.SUCCESS
        time.sleep(REST_SECONDS)
        while not self._send([]):
            time.sleep(REST_SECONDS)
        return SpanExportResult.FAILURE

    def _send(self, spans: Sequence[ReadableSpan]) -> bool:
        try:
            result, cause = self._exporter.export(spans), _complaints.text
        except OSError as error:
            result, cause = SpanExportResult.FAILURE, str(error)
        if result is SpanExportResult.SUCCESS:
            self.health.up(_COLLECTOR)
        else:
            self.health.down(_COLLECTOR, f"spans are dropped, and scheduling goes on ({cause})")
        return result is SpanExportResult.SUCCESS


def batch_processors(environment: Mapping[str, str]) -> tuple[list[SpanProcessor], Callable[[], bool]]:
    """Return the processors, and a function that says whether any of them would send a span now."""
    names = comma_list(environment.get("OTEL_TRACES_EXPORTER", "").lower()) or ("otlp",)
    size = None if any("_SIZE" in name for name in environment if "OTEL_BSP" in name) else _QUEUED_SPANS
    try:
        exporters = [_Guarded(_exporter(name, environment)) for name in names]
        processors: list[SpanProcessor] = [BatchSpanProcessor(exporter, size) for exporter in exporters]
    except InputError:
        raise
    except (ValueError, OSError) as error:
        raise InputError(f"the OTEL_* variables cannot be used ({error}). Correct them") from None
    sdk = logging.getLogger("opentelemetry")
    sdk.propagate, sdk.handlers = False, [_complaints]
    for processor, exporter in zip(processors, exporters, strict=True):
        atexit.register(_flush, processor, exporter)
    return processors, lambda: not all(exporter.health.problems for exporter in exporters)


def _exporter(name: str, environment: Mapping[str, str]) -> SpanExporter:
    if name == "otlp":
        specific = "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"
        variable = specific if environment.get(specific) else "OTEL_EXPORTER_OTLP_PROTOCOL"
        protocol = environment.get(variable, "").strip().lower() or "http/protobuf"
        if protocol not in _OTLP:
            raise InputError(f"{variable} is {quoted(protocol)}. Use one of {', '.join(_OTLP)}")
        name = _OTLP[protocol]
    for point in entry_points(group="opentelemetry_traces_exporter"):
        if point.name == ("zipkin_json" if name == "zipkin" else name):
            exporter: SpanExporter = point.load()()
            return exporter
    raise InputError(f"OTEL_TRACES_EXPORTER names {quoted(name)}. Use one of otlp, zipkin, console, none")


def _flush(processor: SpanProcessor, exporter: _Guarded) -> None:
    """The SDK's own shutdown waits half a minute for a dead collector."""
    thread = threading.Thread(target=processor.force_flush, daemon=True)
    thread.start()
    thread.join(0 if exporter.health.problems else _FLUSH_SECONDS)
