"""Works out one booking for all the bound replicas of a workload, which differ in their node and card."""

import re
import secrets
from collections.abc import Callable

from msgspec import json
from msgspec.structs import replace

from schemas import keys
from schemas.gangs.membership import BARE, membership
from schemas.memo import Memo
from schemas.pod import Pod
from schemas.seat import Mark
from schemas.vendors import Vendors

# Nobody can guess these, so no pod's own text is taken for one.
_NODE_HOLE, _CARD_HOLE = secrets.token_hex(8), secrets.token_hex(8)
# Allot's notes on one pod, which no seat depends on.
_REMARKS = {keys.EVICTION, keys.GANG_SHORT, keys.GANG_START, keys.MARK, keys.SETBACK, keys.WHY}
# Such a name needs no escape in JSON, and no vendor finds a meaning in it.
_is_plain = re.compile(r"[A-Za-z0-9._-]+").fullmatch
_decode_pod = json.Decoder(Pod).decode


class Stencils:
    """A stencil is the booking of a pod that has holes in place of the two names, and nothing of its own."""

    def __init__(self, booking_of: Callable[[Pod], str], vendors: Vendors) -> None:
        self._stencils = Memo(lambda text: booking_of(_decode_pod(text)).split(_NODE_HOLE), most_mib=6)
        self._vendors = vendors

    def booking(self, pod: Pod) -> str:
        """Return what `booking_of` would, or nothing for a pod that no stencil fits."""
        grants = pod.recorded_grants
        if not _is_like_others(pod) or (notes := self._notes_with_holes(pod)) is None:
            return ""
        card, mark = grants[0].card if grants else "", None
        if pod.recorded_charge or grants:
            holed = (replace(grants[0], card=_CARD_HOLE),) if grants else ()
            mark = Mark(order="-", uid="", node=_NODE_HOLE, grants=holed, charge=pod.recorded_charge)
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

    def _notes_with_holes(self, pod: Pod) -> dict[str, str] | None:
        """Return None unless the pod has no card, or one that its record and its assignment name alike."""
        notes = {key: text for key, text in pod.annotations.items() if key not in _REMARKS}
        if notes.get(keys.ASSIGNED_NODE) == pod.node:
            notes[keys.ASSIGNED_NODE] = _NODE_HOLE
        if not (grants := pod.recorded_grants):
            return None if self._vendors.asked_by(*pod.containers) else notes
        card, vendor = grants[0].card, grants[0].vendor
        if len(grants) > 1 or vendor not in self._vendors or not _is_plain(card):
            return None
        key = self._vendors[vendor].allocated_key
        before, named, after = notes.get(key, "").partition(f"{card},")
        notes[key] = f"{before}{_CARD_HOLE},{after}"
        return notes if named and not before.strip(";") else None


def _is_like_others(pod: Pod) -> bool:
    """Say whether it is bound, and its booking depends neither on its name nor on claims of its own."""
    if not _is_plain(pod.node) or pod.claims or pod.rules.mounts or pod.is_kai_reservation:
        return False
    return bool(pod.owner) or (member := membership(pod)) is None or member.gang.family != BARE
