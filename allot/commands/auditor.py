"""`allot auditor`."""

import asyncio
import logging
import math

from prometheus_client import Gauge

from allot.commands.options import with_listed_settings
from allot.reports.audit import lasting_drift
from runtime.health import Backoff
from runtime.service import Process, run_roles
from runtime.settings import Settings
from schemas.errors import InputError

_MOST_LOGGED = 20

log = logging.getLogger(__name__)


@with_listed_settings
def auditor(settings: Settings) -> None:
    """Audit the ledger at intervals, and give the result as a metric."""
    run_roles(settings, _audit_forever)


async def _audit_forever(process: Process) -> None:
    # Made here, so that processes which only import this module do not report a drift.
    found = Gauge("allot_drift", "Lasting differences between the ledger and Kubernetes, at the last audit.")
    found.set(math.nan)  # Until an audit has finished, 0 would be a guess.
    finished = Gauge("allot_audit_timestamp_seconds", "When the last audit finished.")
    backoff = Backoff(first=0.5, longest=30)
    process.health.starting("an audit")
    while True:
        try:
            drift = await lasting_drift(process.settings)
        except InputError as error:
            process.health.down("an audit", error)
            await backoff.wait()
            continue
        found.set(len(drift))
        finished.set_to_current_time()
        process.health.up("an audit")
        for each in drift[:_MOST_LOGGED]:
            log.warning("%s %s", each.subject, each.problem)
        backoff.reset()
        await asyncio.sleep(process.settings.audit_seconds)
