"""Benchmarks. Each is a module with `async def run(scale: float) -> list[Figure]`.

One that can run beside another installation of Allot also takes `peer`, which is that one's command.
"""

BENCHMARKS = (
    "burst",
    "gang_burst",
    "fraction_burst",
    "locks",
    "start",
    "latency",
    "core",
    "packing",
    "fairness",
    "workers",
    "backlog",
    "rules",
    "claims",
    "selectors",
    "size",
    "upgrade",
    "churn",
    "lifetimes",
    "preemption",
    "gangs",
    "queues",
    "reclaim",
    "consolidation",
    "topology",
    "replay",
    "tracing",
)
