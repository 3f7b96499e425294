"""What the queues have used. These are the saved sums, so a new leader goes on with the same values."""

from runtime.exposition import Page, labels
from scheduler.core.queues.division import ALL_USE
from scheduler.core.queues.past_use import past_part, past_use_in, saved_usage
from scheduler.core.view.view import View

_SECONDS, _PAST_USE, _SAVED = (
    "allot_gpu_seconds_total",
    "allot_queue_past_use_ratio",
    "allot_usage_saved_timestamp_seconds",
)


def add_usage_metrics(page: Page, view: View) -> None:
    page.declare(
        _SECONDS, "Cards times seconds that bound pods have had, parts of cards included.", "counter"
    )
    page.declare(_PAST_USE, "The part of the cluster that a queue has used lately.")
    page.declare(_SAVED, "Up to when use is counted.")
    usage, past = saved_usage(view), past_use_in(view)
    if usage is None:
        return
    page.add(_SAVED, "", usage.sums.until)
    for total in usage.sums.totals:
        named = _queue_labels(total.queue) | {"namespace": total.namespace, "model": total.model}
        page.add(_SECONDS, labels(named), total.gpu_seconds)
    for queue, sums in past.queues.items():
        for resource in sums:
            named = _queue_labels(queue) | {"resource": resource}
            page.add(_PAST_USE, labels(named), past_part(past, queue, resource) / ALL_USE)


def _queue_labels(queue: str) -> dict[str, str]:
    dialect, _, name = queue.partition("/")
    return {"queue": name, "dialect": dialect}
