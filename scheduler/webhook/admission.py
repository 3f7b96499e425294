"""What becomes of one new pod. It is a pure function of the manifest and the settings."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import starmap

import msgspec

from runtime.settings import Settings
from scheduler.core.view.request import DeviceRequest, read_device_requests, read_request
from scheduler.webhook.mutation import amend_pod, differences
from scheduler.webhook.translation import Translation
from schemas import keys
from schemas.errors import InputError
from schemas.fact import Json
from schemas.pod import Pod, read_container, read_pod
from schemas.resources import containers_of
from schemas.rules import Rules
from schemas.vendors import Vendors, vendors_of
from schemas.vendors.nvidia import NVIDIA

OPT_OUT = "hami.io/webhook"  # A pod or namespace on which this label is "ignore" is left alone.

_DEFAULT_SCHEDULER = "default-scheduler"


@dataclass(frozen=True, kw_only=True)
class Admission:
    patch: list[Json] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    pod: Pod | None = None  # As the scheduler will see it, if it names a vendor's resources.
    requests: tuple[DeviceRequest, ...] = ()


def admit(manifest: Json, namespace: str, settings: Settings) -> Admission:
    """Raise InputError, naming the field and the cure, for a pod that is to be denied."""
    try:
        return _admit(manifest, namespace, settings)
    except (TypeError, KeyError, AttributeError, RecursionError) as error:
        raise InputError(
            f"the pod cannot be read ({type(error).__name__}: {error}). Check its fields"
        ) from None


def _admit(manifest: Json, namespace: str, settings: Settings) -> Admission:
    if not manifest["spec"].get("containers"):
        raise InputError("the pod has no containers. Add one to spec.containers")
    if not _is_ours(manifest, settings):
        return Admission()
    vendors, changed = vendors_of(settings.policy), msgspec.json.decode(msgspec.json.encode(manifest))
    translation = Translation(changed, vendors)
    translation.run()
    amend_pod(changed, vendors)
    pod = _read(changed, namespace, vendors)
    requests = read_device_requests(pod, vendors) if pod else ()
    if pod and requests:
        # Where it may run is not judged here: with the extender, that is for kube-scheduler.
        read_request(msgspec.structs.replace(pod, rules=Rules(), problem=""), settings.policy, vendors)
        _check_isolation(changed["spec"], requests, settings)
    # No node lists these resources, so the default scheduler would never place such a pod either.
    asks_for_unadvertised = pod and pod.requests.keys() & vendors.unadvertised
    if (requests or asks_for_unadvertised) and _has_no_scheduler(changed):
        changed["spec"]["schedulerName"] = settings.webhook_scheduler_name
    patch = list(differences(manifest, changed))
    return Admission(patch=patch, warnings=translation.warnings, pod=pod, requests=requests)


def _has_no_scheduler(manifest: Json) -> bool:
    return (manifest["spec"].get("schedulerName") or _DEFAULT_SCHEDULER) == _DEFAULT_SCHEDULER


def _is_ours(manifest: Json, settings: Settings) -> bool:
    labels = manifest["metadata"].get("labels") or {}
    # KAI's binder puts its reservation pods on their nodes itself, for as long as it runs.
    is_kai_reservation = keys.KAI_CARD_GROUP in labels and labels.get("app") == "kai-resource-reservation"
    if labels.get(OPT_OUT) == "ignore" or (is_kai_reservation and manifest["spec"].get("nodeName")):
        return False
    name = manifest["spec"].get("schedulerName") or _DEFAULT_SCHEDULER
    named = settings.serves(name) or name == settings.webhook_scheduler_name
    return named or (name == _DEFAULT_SCHEDULER and settings.webhook_overwrite_default_scheduler)


def _read(manifest: Json, namespace: str, vendors: Vendors) -> Pod | None:
    if not vendors.asked_by(*starmap(read_container, containers_of(manifest["spec"]))):
        return None
    # A new pod has no identity yet, and the API server discards the status that it comes with.
    identity = {"uid": "", "name": "", "resourceVersion": ""} | (
        {"namespace": namespace} if namespace else {}
    )
    raw = {"metadata": manifest["metadata"] | identity, "spec": manifest["spec"]}
    return read_pod(raw, vendors.annotation_keys)


def _check_isolation(spec: Json, requests: Sequence[DeviceRequest], settings: Settings) -> None:
    shares_cards = not all(each.vendor.takes_whole_cards(each.share) for each in requests)
    for _, container in containers_of(spec):
        if shares_cards and (container.get("securityContext") or {}).get("privileged"):
            raise InputError(
                f"container {container['name']} is privileged, so it would see every card of the node. "
                "Remove securityContext.privileged, or ask for whole cards"
            )
    # On NVIDIA's own plugin the kubelet picks whole cards, and needs no scheduler.
    needs_no_scheduler = settings.stock_plugin_nodes and all(
        each.vendor.name == NVIDIA.name and each.card_filter.any_whole_card for each in requests
    )
    if spec.get("nodeName") and not needs_no_scheduler:
        raise InputError(
            "the pod has a node assigned, so no scheduler would give it cards. "
            "Replace spec.nodeName with a nodeSelector on kubernetes.io/hostname"
        )
