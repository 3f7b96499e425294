"""Sends spans where the OTEL_* variables say, from a thread that nothing else ever waits for."""

import atexit
import logging
import threading
import time
from collections.abc import Mapping, Sequence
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
_ENTRY_POINTS = "opentelemetry_traces_exporter"
_COLLECTOR = "the trace collector"

log = logging.getLogger(__name__)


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


class Exporting:
    """A batch processor for each of the named exporters."""

    def __init__(self, names: Sequence[str], environment: Mapping[str, str]) -> None:
        sized_by_user = any(name.startswith("OTEL_BSP") and "_SIZE" in name for name in environment)
        queue_size = None if sized_by_user else _QUEUED_SPANS
        try:
            self._exporters = [_Guarded(_exporter(name, environment)) for name in names]
            self.processors = [BatchSpanProcessor(exporter, queue_size) for exporter in self._exporters]
        except (ValueError, OSError) as error:
            raise InputError(f"the OTEL_* variables cannot be used ({error}). Correct them") from None
        sdk = logging.getLogger("opentelemetry")
        sdk.propagate, sdk.handlers = False, [_complaints]
        for processor, exporter in zip(self.processors, self._exporters, strict=True):
            atexit.register(_flush, processor, exporter)

    def is_on(self) -> bool:
        """Say whether any exporter would send a span now."""
        return any(not exporter.health.problems for exporter in self._exporters)


def known_exporters(environment: Mapping[str, str]) -> list[str]:
    """Read OTEL_TRACES_EXPORTER. OpenTelemetry specifies that an unknown value is logged and ignored."""
    installed = {"otlp", "zipkin", *entry_points(group=_ENTRY_POINTS).names}
    names = []
    for name in comma_list(environment.get("OTEL_TRACES_EXPORTER", "").lower()):
        if name in installed:
            names.append(name)
        else:
            log.warning(
                "ignoring %s in OTEL_TRACES_EXPORTER. Use otlp, zipkin or console, or none alone",
                quoted(name),
            )
    return names


def _otlp_protocol(environment: Mapping[str, str]) -> str:
    for variable in ("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL", "OTEL_EXPORTER_OTLP_PROTOCOL"):
        protocol = environment.get(variable, "").strip().lower()
        if protocol in _OTLP:
            return protocol
        if protocol:
            log.warning("ignoring %s in %s. Use one of %s", quoted(protocol), variable, ", ".join(_OTLP))
    return "http/protobuf"


def _exporter(name: str, environment: Mapping[str, str]) -> SpanExporter:
    if name == "otlp":
        name = _OTLP[_otlp_protocol(environment)]
    elif name == "zipkin":
        name = "zipkin_json"
    exporter_class = entry_points(group=_ENTRY_POINTS)[name].load()
    exporter: SpanExporter = exporter_class()
    return exporter


def _flush(processor: SpanProcessor, exporter: _Guarded) -> None:
    """Send what is queued, but briefly: the SDK's own shutdown waits half a minute for a dead collector."""
    thread = threading.Thread(target=processor.force_flush, daemon=True)
    thread.start()
    thread.join(0 if exporter.health.problems else _FLUSH_SECONDS)
