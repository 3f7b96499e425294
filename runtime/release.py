"""Which release this is, and how it reads Kubernetes' objects."""

from functools import cache
from importlib.metadata import version

from schemas.policy import Policy
from schemas.text import digest
from schemas.vendors import vendors_of


@cache
def release() -> str:
    return version("allot-scheduler")


def reading_of(policy: Policy) -> str:
    """Name all that a fact depends on, besides its object. A ledger keeps the first fact of each version."""
    return digest((sorted(vendors_of(policy).annotation_keys), release()))[:6]


def was_read_as(epoch: str, reading: str) -> bool:
    """Say whether the watcher that began the epoch had this reading."""
    return f"-{reading}-" in epoch
