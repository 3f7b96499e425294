"""Where the tools get their picture of the cluster."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from runtime.kube import ApiError, Kube
from runtime.settings import Settings
from scheduler.connection import REDIS_ERRORS, connect_redis
from scheduler.ledger import JournalGapError, LedgerLostError
from scheduler.ledger.redis import RedisLedger
from scheduler.worker import Mirror
from schemas.errors import InputError
from schemas.fact import Fact
from schemas.kinds import KINDS
from schemas.policy import Policy
from schemas.vendors import vendors_of


@asynccontextmanager
async def live_mirror(settings: Settings) -> AsyncIterator[Mirror]:
    """Give a view of the running scheduler's ledger. It writes nothing."""
    try:
        async with connect_redis(settings) as redis:
            ledger = RedisLedger(redis)
            await ledger.visit()
            if not (await ledger.status()).ready:
                raise LedgerLostError
            yield await Mirror.load(ledger, settings.policy)
    except (LedgerLostError, JournalGapError):
        raise InputError(
            f"the ledger at {settings.redis_url} is empty or being rebuilt. "
            "Check that `allot watcher` and `allot scheduler` run, and try again"
        ) from None
    except BrokenPipeError:
        raise
    except REDIS_ERRORS as error:
        raise InputError(
            f"cannot reach Redis at {settings.redis_url} ({error}). Set ALLOT_REDIS_URL"
        ) from None


async def list_facts(kube: Kube, policy: Policy) -> list[Fact]:
    """List every kind straight from Kubernetes."""
    wanted, facts = vendors_of(policy).annotation_keys, []
    for kind in KINDS:
        try:
            async for _, items in kube.pages(kind.path):
                facts += [fact for raw in items if (fact := kind.reduce(raw, wanted))]
        except ApiError as error:
            if not (kind.optional and error.status == 404):
                raise InputError(
                    f"cannot list {kind.path} ({error}). Check KUBECONFIG and its rights"
                ) from None
    return facts
