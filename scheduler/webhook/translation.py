"""Rewrites KAI's and Volcano's requests into HAMi's, so that the device plugin serves and isolates them."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from itertools import starmap

from scheduler.webhook.mutation import set_resources
from schemas import keys
from schemas.dialects import is_claimed
from schemas.errors import InputError
from schemas.fact import Json, annotations_of
from schemas.pod import read_container
from schemas.quantity import parse_quantity
from schemas.resources import Role, containers_of
from schemas.text import go_int, quoted, to_json
from schemas.vendors import Vendors
from schemas.vendors.cards import Share
from schemas.vendors.encoding import MOST_CARDS
from schemas.vendors.nvidia import NVIDIA
from schemas.vendors.vendor import Vendor
from schemas.vendors.volcano import MODES_KEY, VOLCANO

REWRITTEN = "allot.io/rewritten-from"  # On a pod: what its manifest said.

_KAI_DEVICES, _KAI_CONTAINER = "gpu-fraction-num-devices", "gpu-fraction-container-name"
_DECIMAL = re.compile(r"\+?([0-9]{1,20}\.?[0-9]{0,20}|\.[0-9]{1,20})([eE][+-]?[0-9]{1,2})?")
_MOST_MIB = 999_999

# Volcano's older way. As a vendor's record, so that the scheduler's parser reads it and names its fields.
_VOLCANO_GPU_SHARE = Vendor(
    name="Volcano",
    count_resource="volcano.sh/gpu-number",
    memory_resource="volcano.sh/gpu-memory",
    allocated_key="",
)
_VOLCANO_ANNOTATIONS = {
    MODES_KEY: "nvidia.com/vgpu-mode",
    VOLCANO.use_ids_key: NVIDIA.use_ids_key,
    VOLCANO.nouse_ids_key: NVIDIA.nouse_ids_key,
}


class Translation:
    """Changes a pod's manifest in place. Raises InputError for a request that has no meaning."""

    def __init__(self, pod: Json, vendors: Vendors) -> None:
        self.warnings: list[str] = []
        self._pod, self._vendors, self._target = pod, vendors, vendors[NVIDIA.name]
        self._notes = dict(annotations_of(pod))
        self._original: dict[str, str] = {}

    def run(self) -> None:
        self._from_volcano()
        self._from_kai()
        if self._original:
            self._notes[REWRITTEN] = to_json(self._original)
        if self._notes:
            self._pod["metadata"]["annotations"] = self._notes

    def _from_volcano(self) -> None:
        for role, container in containers_of(self._pod["spec"]):
            for scheme in (self._vendors[VOLCANO.name], _VOLCANO_GPU_SHARE):
                read = read_container(role, container)
                names = read.resources.keys() & scheme.resources()
                if not names or any(is_claimed(name, self._vendors) for name in names):
                    continue
                self._original |= {f"{read.name}: {name}": read.resources[name] for name in names}
                if any(read.resources[name] != "0" for name in names):
                    read.resources.setdefault(scheme.count_resource, "1")
                for side in ("limits", "requests"):
                    for name in names & (container["resources"].get(side) or {}).keys():
                        del container["resources"][side][name]
                try:
                    if share := scheme.share(read, {}):
                        self._refuse_second_request(container, min(names))
                        self._write(container, share)
                except InputError as error:
                    raise InputError(f"container {read.name}: {error}") from None
        if self._original:
            self._from_volcano_annotations()
        self._spread_over_cards()

    def _from_volcano_annotations(self) -> None:
        for theirs, ours in _VOLCANO_ANNOTATIONS.items():
            if theirs not in self._notes:
                continue
            self._notes.setdefault(ours, self._notes[theirs])
            if self._notes[ours] != self._notes[theirs]:
                raise InputError(f"annotations {theirs} and {ours} disagree. Remove one")

    def _spread_over_cards(self) -> None:
        containers = starmap(read_container, containers_of(self._pod["spec"]))
        if self._notes.get(keys.VOLCANO_CARD_SPREAD) == "spread" and self._vendors.asked_by(*containers):
            self._notes.setdefault(keys.CARD_POLICY, "spread")

    def _from_kai(self) -> None:
        given = {
            key: self._notes[key]
            for key in (keys.KAI_FRACTION, keys.KAI_MEMORY, _KAI_DEVICES, _KAI_CONTAINER)
            if key in self._notes
        }
        if not given.keys() - {_KAI_CONTAINER}:
            return
        share, containers = self._kai_share(given), [each for _, each in containers_of(self._pod["spec"])]
        name = given.get(_KAI_CONTAINER, self._pod["spec"]["containers"][0]["name"])
        chosen = next((container for container in containers if container["name"] == name), None)
        if chosen is None:
            names = ", ".join(container["name"] for container in containers)
            raise InputError(f"annotation {_KAI_CONTAINER} is {quoted(name)}. Name one of {names}")
        for container in containers:
            # A copy of a pod that was rewritten, and then applied again, says the same thing twice.
            if container is not chosen or self._stated(chosen) != self._amounts(share):
                self._refuse_second_request(container, f"annotation {min(given.keys() - {_KAI_CONTAINER})}")
        self._write(chosen, share)
        # KAI's annotations are removed, so that a pod which still has them has missed the webhook.
        self._original |= {key: self._notes.pop(key) for key in given}

    def _kai_share(self, given: Mapping[str, str]) -> Share:
        if (keys.KAI_FRACTION in given) == (keys.KAI_MEMORY in given):
            raise InputError(
                f"it has the annotations {', '.join(given)}. "
                f"Give exactly one of {keys.KAI_FRACTION} and {keys.KAI_MEMORY}"
            )
        count = _number(_KAI_DEVICES, given.get(_KAI_DEVICES, "1"), MOST_CARDS, "cards of one node")
        if keys.KAI_MEMORY in given:
            mib = _number(keys.KAI_MEMORY, given[keys.KAI_MEMORY], _MOST_MIB, "MiB, without a suffix")
            return Share(count=count, memory_mib=mib)
        text = given[keys.KAI_FRACTION]
        if not (_DECIMAL.fullmatch(text) and 0 < Fraction(text) < 1):
            raise InputError(
                f"annotation {keys.KAI_FRACTION} is {quoted(text)}. Write a number above 0 and below 1, "
                f"such as 0.5; for whole cards, use {self._target.count_resource} instead"
            )
        # Down, so that as many pods fit on a card as before: three of 0.333, or eight of 0.125.
        percent = max(1, math.floor(Fraction(text) * 100))
        if percent != Fraction(text) * 100:
            self.warnings.append(
                f"{keys.KAI_FRACTION} {text} became {percent}%. For an exact size, use {keys.KAI_MEMORY}"
            )
        return Share(count=count, memory_percent=percent)

    def _refuse_second_request(self, container: Json, field: str) -> None:
        for name in self._stated(container):
            raise InputError(f"{field} and {name} both ask for a GPU. Remove one")

    def _stated(self, container: Json) -> dict[str, Fraction]:
        """Return the cards and the memory that the container asks for in HAMi's words."""
        target, stated = self._target, read_container(Role.APP, container).resources
        names = (target.count_resource, target.memory_resource, target.percent_resource)
        return {name: amount for name in names if (amount := parse_quantity(stated.get(name, "0")))}

    def _amounts(self, share: Share) -> dict[str, int]:
        target = self._target
        amounts = (
            (target.count_resource, share.count),
            (target.memory_resource, math.ceil(share.memory_mib / target.mib_per_memory_unit)),
            (target.percent_resource, share.memory_percent),
            (target.cores_resource, share.cores),
        )
        if any(amount and not name for name, amount in amounts):
            raise InputError(f"the settings give {target.name} no resource for part of this request. Add it")
        return {name: amount for name, amount in amounts if amount}

    def _write(self, container: Json, share: Share) -> None:
        set_resources(container, {name: str(amount) for name, amount in self._amounts(share).items()})


def _number(key: str, text: str, most: int, unit: str) -> int:
    number = go_int(text)
    if number is None or not 1 <= number <= most:
        raise InputError(f"annotation {key} is {quoted(text)}. Write a whole number from 1 to {most}: {unit}")
    return number
