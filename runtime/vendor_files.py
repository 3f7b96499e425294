"""Reads what files say about vendors: the `vendors` setting, and HAMi's device-config.yaml."""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec

from runtime.files import read_yaml
from schemas.errors import InputError
from schemas.text import quoted
from schemas.vendor_settings import MOST_INSTANCES, Geometry, Template, VendorSettings
from schemas.vendors import BUILT_IN, sibling
from schemas.vendors.nvidia import NVIDIA
from schemas.vendors.plain import HCU
from schemas.vendors.vendor import Vendor
from schemas.vendors.volcano import VOLCANO

MOST_VENDORS = 100

_TYPES = {field.name: field.type for field in msgspec.structs.fields(VendorSettings)}
# What HAMi makes of a missing key, where that is not the zero of its type.
_MISSING = {"mib_per_memory_unit": 1, "core_policy": "default"}


def _plain(key: object) -> str:
    return re.sub(r"[-_\s]", "", str(key)).lower()


def read_vendor_settings(value: Any, source: str) -> tuple[VendorSettings, ...]:
    if not isinstance(value, list) or not all(isinstance(entry, dict) for entry in value):
        raise InputError(f"{source} must be a list, with entries like '- name: DCU'")
    if len(value) > MOST_VENDORS:
        raise InputError(f"{source} has {len(value)} entries, and the limit is {MOST_VENDORS}")
    entries = []
    for number, entry in enumerate(value, 1):
        place = f"{source}, entry {number}"
        stated = _by_field(entry, VendorSettings, place)
        if not stated.get("name"):
            raise InputError(f"{place} has no name. Add one")
        for key, kind in (("templates", Template), ("mig_geometries", Geometry)):
            if isinstance(stated.get(key), list):
                stated[key] = [_by_field(t, kind, place) if isinstance(t, dict) else t for t in stated[key]]
        entries.append(VendorSettings(**{key: _read(key, v, f"{place}: {key}") for key, v in stated.items()}))
    return tuple(entries)


def _by_field(entry: dict[Any, Any], kind: type[msgspec.Struct], place: str) -> dict[str, Any]:
    names = {_plain(name): name for name in kind.__struct_fields__}
    stated = {}
    for key, value in entry.items():
        if _plain(key) not in names:
            nearest = names[get_close_matches(_plain(key)[:80], names, n=1, cutoff=0)[0]]
            raise InputError(f"{place}: {quoted(key)} is not known. Did you mean {nearest}?")
        if names[_plain(key)] in stated:
            raise InputError(f"{place}: {names[_plain(key)]} is given twice. Remove one")
        stated[names[_plain(key)]] = value
    return stated


def _read(field: str, value: Any, place: str) -> Any:
    try:
        return msgspec.convert(
            value.strip() if isinstance(value, str) else value, _TYPES[field], strict=False
        )
    except msgspec.DecodeError as error:
        cure = str(error)
        if "regex" in cure:
            example = "example.com/gpu" if field.endswith(("_resource", "_key")) else "Example-A1"
            cure = f"Write it like {example}"
            if field == "mig_geometries":
                cure = "Name each group with letters, digits and underscores only"
        elif "enum" in cure:
            cure = f"Use one of {', '.join(get_args(get_args(_TYPES[field])[0]))}"
        raise InputError(
            f"{place} is {'not usable' if isinstance(value, list | dict) else quoted(value)}. {cure}"
        ) from None


def read_hami_config(path: Path, own: Sequence[VendorSettings] = ()) -> tuple[VendorSettings, ...]:
    """Return how the file differs from the built-in vendors. As in HAMi, unknown keys are ignored.

    The file of Volcano's vGPU plugin has the same form. `own` are the entries that will be applied after it.
    """
    documents = read_yaml(path)
    sections = _mapping(documents[0], str(path)) if len(documents) == 1 else {}
    stated = [
        vendor
        for vendor in BUILT_IN
        if vendor.hami_section and sections.get(_plain(vendor.hami_section)) is not None
    ]
    if not stated:
        raise InputError(
            f"{path} is not HAMi's device-config.yaml, which has sections like 'nvidia:'. Get it with: "
            r"kubectl get configmap -n kube-system hami-scheduler-device "
            r"-o jsonpath='{.data.device-config\.yaml}'"
        )
    entries: list[VendorSettings] = []
    families: dict[str, list[Vendor]] = {}
    for vendor in stated:
        if "name" in vendor.hami_keys.values():
            families.setdefault(vendor.hami_section, []).append(vendor)
        else:
            place = f"{path}: {vendor.hami_section}"
            section = _mapping(sections[_plain(vendor.hami_section)], place)
            if vendor is NVIDIA:
                entries += _nvidia_section(section, own, place)
            elif _describes(section, vendor):
                entries.append(_differences(vendor, section, place))
    for name, chips in families.items():
        entries += _family(chips, sections[_plain(name)], f"{path}: {name}")
    return tuple(entry for entry in entries if entry != VendorSettings(name=entry.name))


def _nvidia_section(
    section: dict[str, Any], own: Sequence[VendorSettings], place: str
) -> list[VendorSettings]:
    """Volcano's names describe its own plugin if the settings keep that, and else HAMi's under them."""
    volcano = _differences(VOLCANO, section, place)
    has_volcanos_names = str(section.get("resourcecountname")).startswith("volcano.sh/")
    if has_volcanos_names and any(e.name == VOLCANO.name and e.rewrite_requests is False for e in own):
        geometries = _geometries(section.get("knownmiggeometries") or [], f"{place}: knownMigGeometries")
        return [msgspec.structs.replace(volcano, mig_geometries=geometries or None)]
    nvidia, factor = _differences(NVIDIA, section, place), volcano.mib_per_memory_unit
    if factor and (has_volcanos_names or nvidia.memory_resource == VOLCANO.memory_resource):
        if nvidia.mib_per_memory_unit not in (None, factor):
            raise InputError(f"{place}: memoryFactor and gpuMemoryFactor disagree. Remove one")
        nvidia = msgspec.structs.replace(nvidia, mib_per_memory_unit=factor)
    return [nvidia, VendorSettings(name=VOLCANO.name, mib_per_memory_unit=factor)]


class _Instances(msgspec.Struct):
    memory: int
    count: Annotated[int, msgspec.Meta(ge=0, le=MOST_INSTANCES)]


class _MigGroup(msgspec.Struct):
    group: str
    geometries: list[_Instances]


class _MigModels(msgspec.Struct, rename="camel"):
    models: list[str]
    allowed_geometries: list[_MigGroup]


def _geometries(listed: Any, place: str) -> Any:
    try:
        known = msgspec.convert(listed, list[_MigModels], strict=False)
    except msgspec.DecodeError as error:
        raise InputError(f"{place} is not usable. {error}") from None
    geometries = [
        {
            "models": entry.models,
            "group": allowed.group,
            "instances_mib": [each.memory for each in allowed.geometries for _ in range(each.count)],
        }
        for entry in known
        for allowed in entry.allowed_geometries
    ]
    return _read("mig_geometries", geometries, place)


def _describes(section: dict[str, Any], vendor: Vendor) -> bool:
    """HAMi kept the section `hygon` when it renamed DCU to HCU. The resources' names tell which is meant."""
    if vendor.hami_section != HCU.hami_section:
        return True
    says_hcu = "hcu" in str(section.get("resourcecountname", "")).lower()
    return says_hcu == (vendor is HCU)


def _family(chips: list[Vendor], section: Any, place: str) -> list[VendorSettings]:
    """Read a list of chips: a bare one, or one under `configs`, beside keys that hold for them all."""
    common = {"configs": section} if isinstance(section, list) else _mapping(section, place)
    listed = common.get("configs") or []
    if not isinstance(listed, list) or len(listed) > MOST_VENDORS:
        raise InputError(f"{place} must list at most {MOST_VENDORS} chips, each with a commonWord")
    known = {chip.name: chip for chip in chips}
    entries = {}
    for number, each in enumerate(listed, 1):
        where = f"{place}, entry {number}"
        stated = common | _mapping(each, where)
        if not stated.get("commonword"):
            raise InputError(f"{where}: commonWord is missing. Add the chip's name")
        name = _read("name", stated["commonword"], f"{where}: commonWord")
        if name in entries:
            raise InputError(f"{where}: {name} is listed twice. Remove one")
        like = None if name in known else chips[0].name
        entries[name] = _differences(known.get(name) or sibling(chips[0], name), stated, where, like)
    # New chips come first, since they are copied from a built-in one as yet unchanged.
    new = [entry for entry in entries.values() if entry.like]
    built_in = [entry for entry in entries.values() if not entry.like]
    unlisted = [VendorSettings(name=name, enabled=False) for name in known if name not in entries]
    return new + built_in + unlisted


def _differences(
    vendor: Vendor, stated: dict[str, Any], place: str, like: str | None = None
) -> VendorSettings:
    values = {}
    for key, field in vendor.hami_keys.items():
        if value := stated.get(_plain(key)):
            values[field] = _read(
                field, _templates(value, place) if field == "templates" else value, f"{place}: {key}"
            )
        elif not field.endswith("_resource"):
            values[field] = _MISSING.get(field, type(getattr(vendor, field))())
    changed = {field: value for field, value in values.items() if value != getattr(vendor, field)}
    return VendorSettings(name=vendor.name, like=like, **changed)


def _templates(listed: Any, place: str) -> Any:
    if not isinstance(listed, list):
        return listed
    templates = (_mapping(each, f"{place}: a template") for each in listed)
    return [{"name": each.get("name"), "memory_mib": each.get("memory")} for each in templates]


def _mapping(value: Any, place: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise InputError(f"{place} must be a YAML mapping, with lines like 'key: value'")
    return {_plain(key): each for key, each in value.items()}
