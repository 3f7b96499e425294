"""2,000 waiting pods on 500 nodes: untraced, traced into Jaeger, and traced to a Jaeger that is gone."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from unittest.mock import patch

from allot.bench.arena import ALLOT, Result, time_scheduler
from allot.bench.figure import Figure, scaled
from allot.bench.work import plain_nodes, plain_pods
from allot.sandbox.jaeger import running_jaeger


async def run(scale: float) -> list[Figure]:
    off = await _time(scale, {"OTEL_SDK_DISABLED": "true"})
    with tempfile.TemporaryDirectory() as folder:
        async with running_jaeger(Path(folder)) as jaeger:
            traced = await _time(scale, jaeger.exporting)
    dead = await _time(scale, jaeger.exporting)
    return [
        Figure(
            measure=f"{measure}, {case}",
            value=getattr(result, field),
            peer="tracing off",
            peer_value=getattr(off, field),
        )
        for case, result in (("traced", traced), ("with a dead collector", dead))
        for measure, field in (("pods a second", "pods_a_second"), ("ms of CPU a pod", "cpu_ms_a_pod"))
    ]


async def _time(scale: float, variables: Mapping[str, str]) -> Result:
    with patch.dict(os.environ, variables):  # The roles inherit them.
        return await time_scheduler(ALLOT, plain_nodes(scaled(500, scale)) + plain_pods(scaled(2000, scale)))
