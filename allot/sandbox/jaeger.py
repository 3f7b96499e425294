"""A real Jaeger for the sandbox. The packaged one has no OTLP port, so it is sent Zipkin spans."""

import signal
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path

from allot.sandbox.install import find_programs
from allot.sandbox.processes import Child, accepts_connections, free_port

_PROGRAM = "jaeger-all-in-one"
# It listens on all of these whether or not they are used, and by default on every interface.
_OTHER_PORTS = (
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
)


class Jaeger:
    def __init__(self, folder: Path, program: Path) -> None:
        query, zipkin = free_port(), free_port()
        self.url = f"http://127.0.0.1:{query}"
        self.exporting = {
            "OTEL_TRACES_EXPORTER": "zipkin",
            "OTEL_EXPORTER_ZIPKIN_ENDPOINT": f"http://127.0.0.1:{zipkin}/api/v2/spans",
            "OTEL_BSP_SCHEDULE_DELAY": "200",
            "OTEL_SDK_DISABLED": "false",
        }
        ports = {name: free_port() for name in _OTHER_PORTS}
        ports |= {"query.http-server.host-port": query, "collector.zipkin.host-port": zipkin}
        flags = [f"--{name}=127.0.0.1:{port}" for name, port in ports.items()]
        flags.append(f"--reporter.grpc.host-port=127.0.0.1:{ports['collector.grpc-server.host-port']}")
        self.child = Child(
            "jaeger",
            [program, *flags, "--memory.max-traces=100000"],
            folder,
            partial(accepts_connections, query),
            {"JAEGER_DISABLED": "true"},  # It would trace itself, to a fixed port.
        )


@asynccontextmanager
async def running_jaeger(folder: Path) -> AsyncIterator[Jaeger]:
    jaeger = Jaeger(folder, (await find_programs(_PROGRAM))[_PROGRAM])
    try:
        jaeger.child.start()
        await jaeger.child.ready()
        yield jaeger
    finally:
        await jaeger.child.stop(signal.SIGKILL)
