"""What the settings may say about a vendor. Each field has the meaning of its namesake in the vendor."""

from typing import Annotated, Literal

import msgspec
from msgspec import Meta

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DOMAIN = r"[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?"

LabelTest = Annotated[
    str, Meta(pattern=rf"^(!({_DOMAIN}/)?{_NAME}|({_DOMAIN}/)?{_NAME}( *(!=|==?) *({_NAME})?)?)\Z")
]
_Resource = Annotated[str, Meta(pattern=rf"^{_DOMAIN}/{_NAME}\Z")]
_Key = Annotated[str, Meta(pattern=rf"^({_DOMAIN}/)?{_NAME}\Z")]
_Mib = Annotated[int, Meta(ge=0, lt=2**31)]

MOST_INSTANCES = 16


class Template(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    name: str
    memory_mib: Annotated[int, Meta(gt=0, lt=2**31)]


class Geometry(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One way in which Volcano's plugin may cut a card into MIG instances."""

    models: Annotated[tuple[Annotated[str, Meta(min_length=1)], ...], Meta(min_length=1, max_length=64)]
    group: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_]{1,63}\Z")]  # Volcano reads no name with a hyphen.
    instances_mib: Annotated[
        tuple[Annotated[int, Meta(gt=0, lt=2**24)], ...], Meta(min_length=1, max_length=MOST_INSTANCES)
    ]


class VendorSettings(
    msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True
):
    """Adjusts the vendor of that name, or else adds one: a plain one, or another chip `like` a known one."""

    name: Annotated[str, Meta(pattern=rf"^{_NAME}\Z", max_length=40)]
    like: str | None = None
    enabled: bool | None = None  # If not, its resources are counted like any other extended resource.
    count_resource: _Resource | None = None
    memory_resource: _Resource | None = None
    percent_resource: _Resource | None = None
    cores_resource: _Resource | None = None
    mib_per_memory_unit: Annotated[int, Meta(ge=1, le=2**20)] | None = None
    default_memory_mib: _Mib | None = None
    default_cores: Annotated[int, Meta(ge=0, le=100)] | None = None
    register_key: _Key | None = None
    allocated_key: _Key | None = None
    to_allocate_key: _Key | None = None
    locks: bool | None = None
    use_ids_key: _Key | None = None
    nouse_ids_key: _Key | None = None
    use_models_key: _Key | None = None
    nouse_models_key: _Key | None = None
    runtime_class: str | None = None
    overwrite_env: bool | None = None
    # Only some vendors have the rest.
    priority_resource: _Resource | None = None
    default_count: Annotated[int, Meta(ge=0, le=256)] | None = None
    core_policy: Literal["default", "force", "disable"] | None = None
    topology_aware: bool | None = None
    templates: tuple[Template, ...] | None = None
    allocatable_mib: _Mib | None = None
    capacity_mib: _Mib | None = None
    soft_sharing: bool | None = None
    super_pod: bool | None = None
    rewrite_requests: bool | None = None
    mig_geometries: Annotated[tuple[Geometry, ...], Meta(max_length=256)] | None = None
