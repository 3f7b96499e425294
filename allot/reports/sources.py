"""Where the tools get their picture of the cluster."""

import asyncio
import sys
import time
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import Annotated, Literal

import msgspec
import typer

from runtime.clock import LedgerClock
from runtime.kube import ApiError, Kube
from runtime.settings import Settings
from scheduler.commits import config_hash
from scheduler.core.placement.seats import view_of
from scheduler.core.view.view import View
from scheduler.ledger import JournalGapError, LedgerLostError
from scheduler.ledger.connection import REDIS_ERRORS, connect_redis
from scheduler.ledger.redis import RedisLedger
from scheduler.mirror import Mirror
from schemas.errors import InputError
from schemas.fact import Fact
from schemas.kinds import KINDS, Kind
from schemas.ledger import Freshness
from schemas.node import Node
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.text import digest
from schemas.vendors import vendors_of

DEFAULT_REDIS_URL = Settings().redis_url

SURVEY_SECONDS = 10
OTHER_CONFIG = (
    "The scheduler runs with other settings, or is another release, so cards and causes may be wrong. "
    "Give this command the same --config and --hami-config."
)


class DeniedError(InputError):
    """The kubeconfig may not see the whole cluster."""


class Source(StrEnum):
    AUTO = auto()
    LEDGER = auto()
    KUBERNETES = auto()

    @property
    def store(self) -> Literal["redis"] | None:
        return None if self is Source.KUBERNETES else "redis"


SourceFlag = Annotated[
    Source, typer.Option(help="Where to look. auto: the ledger if one is named or found, else Kubernetes.")
]


@dataclass(frozen=True)
class Picture:
    view: View
    surveyed: bool = False  # It was read from Kubernetes, and knows no reservations or holds.
    denied: tuple[Kind, ...] = ()
    clock: LedgerClock = field(default_factory=LedgerClock)
    version: str = ""  # Equal versions have equal views.
    freshness: Freshness = field(default_factory=Freshness)
    has_other_config: bool = False

    @property
    def caveat(self) -> str:
        kinds = ", ".join(kind.name for kind in self.denied)
        lacking = f" These kinds may not be listed, and count as empty: {kinds}." if kinds else ""
        return f"Read from Kubernetes, without a ledger.{lacking}" if self.surveyed else ""


@asynccontextmanager
async def live_mirror(settings: Settings) -> AsyncIterator[Mirror]:
    """Give a view of the running scheduler's ledger. It writes nothing."""
    try:
        async with connect_redis(settings) as redis:
            ledger = RedisLedger(
                redis, config_hash=config_hash(settings.policy), policy_hash=digest(settings.policy)
            )
            await ledger.visit()
            if not (await ledger.status()).ready:
                raise LedgerLostError
            if await ledger.has_other_config():
                print(OTHER_CONFIG, file=sys.stderr)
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


async def list_facts(
    kube: Kube, policy: Policy, denied: list[Kind] | None = None, kinds: Sequence[Kind] = KINDS
) -> list[Fact]:
    """List the kinds straight from Kubernetes. With `denied`, a forbidden kind is put there and left out."""
    wanted, facts = vendors_of(policy).annotation_keys, []
    for kind in kinds:
        try:
            async for _, items in kube.pages(kind.path):
                facts += [fact for raw in items if (fact := kind.reduce(raw, wanted))]
        except ApiError as error:
            if denied is not None and error.status == 403:
                denied.append(kind)
            elif not (kind.optional and error.status in (403, 404)):
                raise InputError(
                    f"cannot list {kind.path} ({error}). Check KUBECONFIG and its rights"
                ) from None
    return facts


async def survey(kube: Kube, policy: Policy) -> Picture:
    """Build the view that Allot would have if it served every pod of this cluster. It writes nothing."""
    denied: list[Kind] = []
    return as_if_serving_all(await list_facts(kube, policy, denied), policy, denied)


def as_if_serving_all(facts: Sequence[Fact], policy: Policy, denied: Sequence[Kind] = ()) -> Picture:
    schedulers = tuple(sorted({fact.scheduler for fact in facts if isinstance(fact, Pod)}))
    view = view_of(
        msgspec.structs.replace(policy, scheduler_name=schedulers, extender_scheduler_name=()), facts
    )
    return Picture(view, surveyed=True, denied=tuple(denied))


async def pictures(settings: Settings, source: Source) -> AsyncGenerator[Picture]:
    """Yield the cluster as it is now, and again when it may have changed."""
    shown = None
    async with aclosing(polled_pictures(settings, source)) as stream:
        async for picture in stream:
            if picture.version != shown:
                shown = picture.version
                yield picture


async def polled_pictures(settings: Settings, source: Source) -> AsyncGenerator[Picture]:
    """Yield the cluster each time that it has been looked at, changed or not."""
    # A ledger that was named, or once found, must answer: a quiet change of source would hide an outage.
    optional = source is Source.AUTO and settings.redis_url == DEFAULT_REDIS_URL
    if source is not Source.KUBERNETES:
        try:
            async with live_mirror(settings) as mirror:
                optional = False
                while True:
                    yield await _caught_up(mirror)
                    await asyncio.sleep(0.5)
        except InputError:
            if not optional:
                raise
    async with Kube.of(settings) as kube:
        while True:
            began = time.time()
            picture = await survey(kube, settings.policy)
            if essential := [kind.path for kind in picture.denied if kind.fact in (Node, Pod)]:
                raise DeniedError(
                    f"this kubeconfig may not list {essential[0]}. `allot doctor` says what it lacks"
                )
            yield replace(picture, version=repr(began), freshness=Freshness(current_at=began))
            await asyncio.sleep(SURVEY_SECONDS)


async def _caught_up(mirror: Mirror) -> Picture:
    ledger = mirror.ledger
    assert isinstance(ledger, RedisLedger)
    await ledger.read_clock()
    freshness = await ledger.freshness()  # First, so that the view has all that it vouches for.
    await mirror.catch_up((await ledger.status()).position)
    return Picture(
        mirror.view,
        clock=ledger.clock,
        version=f"{ledger.life}-{mirror.view.position}",
        freshness=freshness,
        has_other_config=await ledger.has_other_config(),
    )


async def one_picture(settings: Settings, source: Source) -> Picture:
    async with aclosing(pictures(settings, source)) as stream:
        picture = await anext(stream)
    if picture.caveat:
        print(picture.caveat, file=sys.stderr)
    return picture
