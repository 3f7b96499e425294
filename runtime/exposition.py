"""Gauges in Prometheus's text format, for those that are too many to keep as prometheus-client's objects.

That library renders a whole registry in one call, which on a large cluster would stall a worker for seconds.
"""

from collections.abc import Awaitable, Callable, Mapping

_ESCAPES = str.maketrans({"\\": r"\\", '"': r"\"", "\n": r"\n"})

# Each is called on every scrape, and its text is added to /metrics.
EXPORTERS: list[Callable[[], Awaitable[bytes]]] = []


def labels(named: Mapping[str, object]) -> str:
    return "{" + ",".join(f'{name}="{str(value).translate(_ESCAPES)}"' for name, value in named.items()) + "}"


class Page:
    def __init__(self) -> None:
        self._lines: dict[str, list[str]] = {}

    def declare(self, name: str, description: str, kind: str = "gauge") -> None:
        self._lines[name] = [f"# HELP {name} {description}\n# TYPE {name} {kind}\n"]

    def add(self, name: str, labelled: str, value: float) -> None:
        self._lines[name].append(f"{name}{labelled} {value}\n")

    def render(self) -> bytes:
        return b"".join("".join(lines).encode() for lines in self._lines.values())
