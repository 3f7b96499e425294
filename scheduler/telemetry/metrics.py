"""The Prometheus metrics that each worker gives of its own work."""

from prometheus_client import Counter, Gauge, Histogram

from scheduler.worker import Outcome

ROUNDS = Histogram(
    "allot_round_seconds",
    "Time from claiming a shape to the commit's answer.",
    buckets=(0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1, 3),
)
POD_WAITS = Histogram(
    "allot_pod_wait_seconds",
    "Time from a pod's creation to its binding. Kubernetes rounds the creation down to a second.",
    buckets=(1, 2, 5, 15, 60, 300, 1800, 7200, 43200),
)
LOCK_WAITS = Histogram(
    "allot_lock_wait_seconds",
    "Time from a reservation to its binding, for pods that go through a node's lock.",
    buckets=(0.03, 0.1, 0.3, 1, 3, 10, 30, 100),
)
COMMITS = Counter("allot_commits_total", "Plans offered to the ledger, by result.", ["result"])
WAITS = Counter("allot_waits_total", "Times that a shape did not fit, by the condition's reason.", ["reason"])
LIVES = Counter("allot_ledger_attachments_total", "Times that this worker loaded a view of the ledger.")
QUEUED = Gauge("allot_queued_pods", "Pods that wait for a decision or for room.")
DISPATCHING = Gauge("allot_dispatching", "1 on the worker that sends the orders.")
DEPUTIES = Counter("allot_deputy_starts_total", "Times that a long round made a second thread stand in.")
ORDERS_SENT = Counter("allot_orders_sent_total", "Orders sent to the binders, repeats included.")


def count_round(outcome: Outcome, seconds: float) -> None:
    ROUNDS.observe(seconds)
    COMMITS.labels("accepted").inc(outcome.accepted)
    COMMITS.labels("conflict").inc(1 if outcome.conflicted else 0)  # Also by 0, so that the series exists.
    if outcome.decision.wait and not outcome.conflicted:
        WAITS.labels(outcome.decision.wait.condition.reason).inc()
