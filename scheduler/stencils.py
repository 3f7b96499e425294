"""Works out one booking for all the bound replicas of a workload, which differ in their node and card."""

import re
import secrets
from collections.abc import Callable

from msgspec import json
from msgspec.structs import replace

from schemas import keys
from schemas.memo import Memo
from schemas.pod import Pod
from schemas.seat import Mark
from schemas.vendors import Vendors

_MOST_STENCILS = 4096
# Nobody can guess these, so no pod's own text is taken for one.
_NODE_HOLE, _CARD_HOLE = secrets.token_hex(8), secrets.token_hex(8)
# Allot's notes on one pod, which no seat depends on.
_REMARKS = (keys.EVICTION, keys.GANG_SHORT, keys.GANG_START, keys.MARK, keys.SETBACK, keys.WHY)
# Such a name needs no escape in JSON, and no vendor finds a meaning in it.
_is_plain = re.compile(r"[A-Za-z0-9._-]+").fullmatch
_decode_pod = json.Decoder(Pod).decode


class Stencils:
    """A stencil is the booking of a pod that has holes in place of the two names, and nothing of its own."""

    def __init__(self, booking_of: Callable[[Pod], str], vendors: Vendors) -> None:
        self._stencils = Memo(lambda text: booking_of(_decode_pod(text)).split(_NODE_HOLE), _MOST_STENCILS)
        self._vendors = vendors

    def booking(self, pod: Pod) -> str:
        """Return what `booking_of` would, or nothing for a pod that no stencil fits."""
        if (
            not (pod.owner and _is_plain(pod.node))
            or pod.claims
            or pod.rules.mounts
            or pod.is_kai_reservation
        ):
            return ""
        notes, mark, card = dict(pod.annotations), pod.assigned, ""
        for key in _REMARKS:
            notes.pop(key, None)
        if notes.get(keys.ASSIGNED_NODE) == pod.node:
            notes[keys.ASSIGNED_NODE] = _NODE_HOLE
        if mark:
            if mark.node != pod.node or len(mark.grants) > 1:
                return ""
            grants = mark.grants
            if grants:
                grant = grants[0]
                card, grants = grant.card, (replace(grant, card=_CARD_HOLE),)
                if not (grant.vendor in self._vendors and _is_plain(card)):
                    return ""
                key = self._vendors[grant.vendor].allocated_key
                before, named, after = notes.get(key, "").partition(f"{card},")
                if not named or before.strip(";"):
                    return ""
                notes[key] = f"{before}{_CARD_HOLE},{after}"
            mark = Mark(order="-", uid="", node=_NODE_HOLE, grants=grants, charge=mark.charge)
        if not card and any(container.resources for container in pod.containers):
            return ""  # If it has cards, only its annotations name them.
        text = json.encode(
            replace(
                pod,
                uid="",
                name="",
                version="",
                created=0,
                started=None,
                deleted=pod.deleted and 1,
                node=_NODE_HOLE,
                annotations=notes,
                assigned=mark,
            )
        )
        if card and card.encode() in text:  # Something else names the card, and might be compared with it.
            return ""
        return pod.node.join(self._stencils[text]).replace(_CARD_HOLE, card)
