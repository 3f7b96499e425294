"""Which trace is a pod's, and what its spans are called. It does not import the SDK."""

import re
from collections import OrderedDict
from contextvars import ContextVar
from hashlib import sha256
from typing import TypeVar

from runtime.logs import redact
from runtime.settings import Settings
from schemas.lock import Ticket
from schemas.orders import Evict, Order

Attributes = dict[str, str | int | float | bool]
Headers = dict[str, str]

TRACEPARENT = "traceparent"
# A batch of facts is part of several traces. This header lists those after the first, in the same form.
MORE_TRACEPARENTS = "Allot-Traceparents"

_HEX_ID = re.compile(r"(?!0{32})[0-9a-f]{32}")
_MOST_REMEMBERED = 100_000
_T = TypeVar("_T")

open_span: ContextVar[Attributes | None] = ContextVar("open_span", default=None)


def trace_id(uid: str) -> str:
    """A UUID is used as it is, without its dashes. Anything else is hashed."""
    plain = uid.replace("-", "").lower()
    return plain if _HEX_ID.fullmatch(plain) else sha256(uid.encode()).hexdigest()[:32]


def trace_link(settings: Settings, uid: str) -> str:
    """Return the address of a pod's trace, or nothing while the setting trace_url is empty."""
    url = redact(settings.trace_url)
    if url and "{trace_id}" not in url:
        url = url.rstrip("/").removesuffix("/trace") + "/trace/{trace_id}"  # Jaeger's own address is enough.
    return url.replace("{trace_id}", trace_id(uid))


def annotate(name: str, value: str) -> None:
    """Add an attribute to the span that this task runs in, if there is one."""
    if (attributes := open_span.get()) is not None:
        attributes[name] = value


def pod_attributes(namespace: str, name: str, uid: str) -> Attributes:
    return {"k8s.namespace.name": namespace, "k8s.pod.name": name, "k8s.pod.uid": uid}


def order_name(order: Order) -> str:
    return str(order.__struct_config__.tag)


def tickets_of(order: Order) -> list[Ticket]:
    """Name the pods in whose traces an order belongs. Its headers carry the context of the first."""
    if isinstance(order, Evict):
        victims = [victim.ticket for victim in order.victims]
        return [order.preemptor, *victims] if order.preemptor else victims
    ticket = getattr(order, "ticket", None)
    return [ticket] if isinstance(ticket, Ticket) else []


class Recent(OrderedDict[str, _T]):
    """Forgets its oldest entries, so that a pod whose end was missed does not stay for ever."""

    def __setitem__(self, key: str, value: _T) -> None:
        super().__setitem__(key, value)
        if len(self) > _MOST_REMEMBERED:
            self.popitem(last=False)
