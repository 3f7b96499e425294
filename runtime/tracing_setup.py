"""Whether to trace at all. Only a process that traces imports the SDK."""

import os
from collections.abc import Mapping
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from runtime.tracer import Tracer

_ENDPOINTS = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")


def is_wanted(environment: Mapping[str, str]) -> bool:
    exporter = environment.get("OTEL_TRACES_EXPORTER", "").strip().lower()
    if exporter == "none" or environment.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return False
    return bool(exporter) or _has_endpoint(environment)


def _has_endpoint(environment: Mapping[str, str]) -> bool:
    return any(environment.get(name, "").strip() for name in _ENDPOINTS)


@cache
def tracer_for(role: str) -> "Tracer | None":
    if not is_wanted(os.environ):
        return None
    from runtime.exporters import Exporting, known_exporters
    from runtime.tracer import Tracer

    names = known_exporters(os.environ)
    if not names and not _has_endpoint(os.environ):
        return None
    exporting = Exporting(names or ["otlp"], os.environ)
    return Tracer(role, exporting.processors, exporting.is_on)
