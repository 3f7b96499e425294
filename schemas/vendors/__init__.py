"""The one list of vendors."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import fields, replace
from difflib import get_close_matches
from functools import lru_cache
from typing import Any

from msgspec import structs

from schemas import keys
from schemas.errors import InputError
from schemas.pod import Container
from schemas.policy import Policy
from schemas.text import quoted
from schemas.vendor_settings import VendorSettings
from schemas.vendors.ascend import ASCENDS
from schemas.vendors.cambricon import MLU
from schemas.vendors.cards import Amendment
from schemas.vendors.dra import DRIVERS
from schemas.vendors.enflame import ENFLAME, GCU
from schemas.vendors.kunlun import KUNLUN, XPU
from schemas.vendors.metax import METAX_GPU, METAX_SGPU
from schemas.vendors.mthreads import MTHREADS
from schemas.vendors.neuron import NEURON
from schemas.vendors.nvidia import NVIDIA
from schemas.vendors.plain import AMD, BIREN, DCU, HCU, ILUVATARS, VASTAI, common_keys
from schemas.vendors.vendor import Annotations, Vendor
from schemas.vendors.volcano import VOLCANO

BUILT_IN: tuple[Vendor, ...] = (
    NVIDIA,
    AMD,
    *ASCENDS,
    BIREN,
    DCU,
    ENFLAME,
    GCU,
    HCU,
    *ILUVATARS,
    KUNLUN,
    METAX_GPU,
    METAX_SGPU,
    MLU,
    MTHREADS,
    NEURON,
    VASTAI,
    VOLCANO,
    XPU,
)


class Vendors:
    """One that is not enabled can be looked up by its name, and is otherwise left out."""

    def __init__(self, vendors: Iterable[Vendor]) -> None:
        self._by_name = {vendor.name: vendor for vendor in (DRIVERS, *vendors)}
        self._enabled = tuple(vendor for vendor in self._by_name.values() if vendor.enabled)
        self._by_resource: dict[str, Vendor] = {}
        owners: dict[str, Vendor] = {}
        for vendor in self:
            self._by_resource |= dict.fromkeys(vendor.resources(), vendor)
            for name in vendor.names():
                if (other := owners.setdefault(name, vendor)) is not vendor:
                    raise InputError(f"vendors {other.name} and {vendor.name} both use {name}. Rename one")
        self.unadvertised = frozenset(name for vendor in self for name in vendor.unadvertised_resources())
        self.annotation_keys = keys.READ_ON_PODS.union(
            keys.READ_ON_NODES, *(vendor.annotation_keys() for vendor in self)
        )

    def __iter__(self) -> Iterator[Vendor]:
        return iter(self._enabled)

    def __contains__(self, name: str) -> bool:
        return name in self._by_name and self._by_name[name].enabled

    def __getitem__(self, name: str) -> Vendor:
        return self._by_name[name]

    def asked_by(self, *containers: Container) -> Sequence[Vendor]:
        """Return the vendors whose resources the containers name, in the order of their names."""
        found = {}
        for container in containers:
            for resource in container.resources:
                if vendor := self._by_resource.get(resource):
                    found[vendor.name] = vendor
        return [found[name] for name in sorted(found)] if len(found) > 1 else [*found.values()]

    def amend(self, container: Container, annotations: Annotations) -> Amendment:
        """Return HAMi's admission changes to any container. Raises InputError if it is to be denied."""
        limits: dict[str, str] = {}
        notes: dict[str, str] = {}
        env = {name: value for vendor in self for name, value in vendor.common_env().items()}
        used = []
        for vendor in self.asked_by(container):
            own = vendor.amend(container, annotations)
            limits, notes, env = limits | own.limits, notes | own.annotations, env | own.env
            amended = structs.replace(container, resources=container.resources | limits)
            if vendor.share(amended, {**annotations, **notes}):
                vendor.card_filter(annotations)
                used.append(vendor)
        # Chips of one family share the variable, so one chip's cards are not hidden on behalf of another.
        shown = {vendor.hiding_env for vendor in used}
        env |= dict(
            v.hiding_env for v in self if v.overwrite_env and v.hiding_env and v.hiding_env not in shown
        )
        runtime_class = next(filter(None, (vendor.runtime_class for vendor in used)), "")
        return Amendment(
            uses_cards=bool(used), limits=limits, env=env, annotations=notes, runtime_class=runtime_class
        )


@lru_cache(maxsize=16)
def vendors_of(policy: Policy) -> Vendors:
    """Raises InputError if the policy's vendors make no sense."""
    vendors = {}
    for vendor in BUILT_IN:
        # A vendor takes each setting of the policy for which it has a field.
        shared = {
            f.name: getattr(policy, f.name) for f in fields(vendor) if f.name in policy.__struct_fields__
        }
        vendors[vendor.name] = replace(vendor, **shared)
    for entry in policy.vendors:
        vendors[entry.name] = _configured(entry, vendors)
    # Settings that were written before a vendor was built in may describe its plugin under another name.
    taken = {name for v in vendors.values() if v.enabled and not v.gives_way for name in v.names()}
    return Vendors(
        replace(vendor, enabled=False) if vendor.gives_way and taken.intersection(vendor.names()) else vendor
        for vendor in vendors.values()
    )


def _configured(entry: VendorSettings, known: dict[str, Vendor]) -> Vendor:
    stated = {name: value for name, value in structs.asdict(entry).items() if value is not None}
    stated.pop("like", None)
    by_case = {name.lower(): name for name in known}
    if entry.name in known:
        base = known[entry.name]
    elif entry.like in known:
        base = sibling(known[entry.like], entry.name)
    elif entry.count_resource and not entry.like and not _is_misspelt(entry.name, known):
        base = Vendor(name=entry.name, count_resource=entry.count_resource, **common_keys(entry.name))
    else:
        unknown = entry.like or entry.name
        nearest = by_case[get_close_matches(unknown[:80].lower(), by_case, n=1, cutoff=0)[0]]
        raise InputError(
            f"vendors: {quoted(unknown)} is not known. Did you mean {nearest}? "
            "A new one needs a name of its own and a count_resource"
        )
    # A field that is empty in a vendor with rules of its own is one that those rules do not provide for.
    for name, value in stated.items():
        needs_rules = name.endswith("_resource") or name == "register_key"
        unused = needs_rules and type(base) is not Vendor and not getattr(base, name, "")
        if unused or not hasattr(base, name) or (name == "overwrite_env" and value and not base.hiding_env):
            raise InputError(f"vendors: {entry.name} has no use for {name}. Remove it")
    return _checked(replace(base, **stated))


def _is_misspelt(name: str, known: dict[str, Vendor]) -> bool:
    return any(name.lower() == vendor.name.lower() and not vendor.gives_way for vendor in known.values())


def _checked(vendor: Vendor) -> Vendor:
    named = [vendor.count_resource, vendor.memory_resource, vendor.percent_resource, vendor.cores_resource]
    if twice := [name for name in named if name and named.count(name) > 1]:
        raise InputError(f"vendors: {vendor.name} uses {twice[0]} twice. Give each resource its own name")
    try:
        vendor.share(Container(name="", resources={vendor.count_resource: "1"}), {})
    except InputError:
        raise InputError(
            f"vendors: the defaults of {vendor.name} would refuse every pod that relies on them. "
            "Correct default_cores or default_memory_mib"
        ) from None
    return vendor


def sibling(vendor: Vendor, name: str) -> Vendor:
    """Return another chip of the same family, with its name in every resource and annotation key."""
    values = ((field.name, getattr(vendor, field.name)) for field in fields(vendor))
    texts: dict[str, Any] = {key: v.replace(vendor.name, name) for key, v in values if isinstance(v, str)}
    return replace(vendor, enabled=True, gives_way=False, **texts)
