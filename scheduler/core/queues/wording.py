"""Amounts of a queue's resources, as people write them."""

from schemas.quantity import show_amount
from schemas.queues.queue import CPU, GPU, MEMORY, MODEL, ONE, UNLIMITED


def resource_name(resource: str) -> str:
    return "GPUs" if resource == GPU else resource.removeprefix(MODEL)


def show(resource: str, amount: int) -> str:
    if amount >= UNLIMITED:
        return "unlimited"
    if resource in (CPU, MEMORY):
        return show_amount(resource, amount)
    whole, part = divmod(amount, ONE)
    return f"{whole}.{part:03}".rstrip("0") if part else str(whole)
