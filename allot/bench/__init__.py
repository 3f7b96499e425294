"""Benchmarks. Each is a module with `async def run(scale: float) -> list[Figure]`."""

BENCHMARKS = (
    "burst",
    "locks",
    "latency",
    "core",
    "packing",
    "fairness",
    "workers",
    "backlog",
    "rules",
    "size",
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
