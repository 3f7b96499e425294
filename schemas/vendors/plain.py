"""Vendors that follow HAMi's common protocol, with at most a rule or two of their own."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from msgspec import structs

from schemas.errors import InputError
from schemas.pod import Container, Pod
from schemas.seat import Grant
from schemas.vendors.cards import Amendment, Card, Cut, Held, Share
from schemas.vendors.encoding import Registered
from schemas.vendors.groups import largest_group_first, togetherness
from schemas.vendors.vendor import HAMI_NAMES, Annotations, Seating, Vendor, whole_number


def assignment_keys(word: str) -> dict[str, Any]:
    return {
        "allocated_key": f"hami.io/{word}-devices-allocated",
        "to_allocate_key": f"hami.io/{word}-devices-to-allocate",
    }


def id_list_keys(domain: str) -> dict[str, Any]:
    return {"use_ids_key": f"{domain}/use-gpuuuid", "nouse_ids_key": f"{domain}/nouse-gpuuuid"}


def common_keys(word: str, register_key: str = "hami.io/node-{}-register") -> dict[str, Any]:
    """Return the annotation keys that HAMi derives from a chip's name."""
    return {
        "register_key": register_key.format(word),
        "use_ids_key": f"hami.io/use-{word}-uuid",
        "nouse_ids_key": f"hami.io/no-use-{word}-uuid",
        **assignment_keys(word),
    }


DCU = Vendor(
    name="DCU",
    count_resource="hygon.com/dcunum",
    memory_resource="hygon.com/dcumem",
    cores_resource="hygon.com/dcucores",
    default_cores=100,
    register_key="hami.io/node-dcu-register",
    use_models_key="hygon.com/use-dcutype",
    nouse_models_key="hygon.com/nouse-dcutype",
    hami_section="hygon",
    hami_keys=HAMI_NAMES | {"memoryFactor": "mib_per_memory_unit"},
    **assignment_keys("dcu"),
    **id_list_keys("hygon.com"),
)

# Hygon's later name for the same cards. Its plugin offers one or the other.
HCU = replace(
    DCU,
    name="HCU",
    gives_way=True,
    count_resource="hygon.com/hcunum",
    memory_resource="hygon.com/hcumem",
    cores_resource="hygon.com/hcucores",
    register_key="hami.io/node-hcu-register",
    use_models_key="hygon.com/use-hcutype",
    nouse_models_key="hygon.com/nouse-hcutype",
    **assignment_keys("hcu"),
)


class Iluvatar(Vendor):
    def stated_cores(self, container: Container, count: int) -> int | None:
        if whole_number(container, self.cores_resource) == 100 * count:
            return 100
        return super().stated_cores(container, count)

    def amend(self, container: Container, annotations: Annotations) -> Amendment:
        if not (count := whole_number(container, self.count_resource)):
            return Amendment()
        limits = {self.cores_resource: str(100 * count)} if count > 1 else {}
        return Amendment(limits=limits, env={"SOL_CONTINER_NAME": container.name})  # The plugin's spelling.


ILUVATARS = tuple(
    Iluvatar(
        name=chip,
        count_resource=f"iluvatar.ai/{chip}-vgpu",
        memory_resource=f"iluvatar.ai/{chip}.vMem",
        cores_resource=f"iluvatar.ai/{chip}.vCore",
        mib_per_memory_unit=256,
        hami_section="iluvatars",
        hami_keys=HAMI_NAMES | {"commonWord": "name"},
        **common_keys(chip),
    )
    for chip in ("MR-V100", "MR-V50", "BI-V150", "BI-V100")
)


class Amd(Vendor):
    """Pods ask for a percentage, and the plugin is told compute units."""

    cores_in_units = True

    def adjust(self, share: Share, annotations: Annotations) -> Share:
        if not share.cores:
            raise InputError(f"{self.cores_resource} is 0. Set it between 1 and 100, or remove it")
        return structs.replace(share, cores=0, cores_percent=share.cores)

    def quota_use(self, pod: Pod, grant: Grant) -> dict[str, int]:
        try:
            percent = self.stated_cores(pod.containers[grant.container], 1) or self.default_cores
        except InputError:
            percent = 100
        return self._by_resource(grant.memory_mib, percent)

    def least_use(self, share: Share) -> dict[str, int]:
        return self._by_resource(share.memory_mib, share.cores_percent)

    def cuts(self, card: Card, share: Share, asked: Cut, held: Held) -> Iterable[Cut]:
        # The model is a field of the assignment, so it must not hold a separator.
        return (asked._replace(details=(card.model.translate(str.maketrans(",:;", "   ")),)),)

    def as_written(self, grant: Grant) -> Grant:
        return structs.replace(grant, vendor=grant.details[0])


AMD = Amd(
    name="AMD",
    count_resource="amd.com/gpu",
    memory_resource="amd.com/gpumem",
    cores_resource="amd.com/gpucores",
    default_cores=100,
    register_key="hami.io/node-amd-register",
    use_ids_key="amd.com/use-gpu-uuid",
    nouse_ids_key="amd.com/nouse-gpu-uuid",
    use_models_key="amd.com/use-gputype",
    nouse_models_key="amd.com/nouse-gputype",
    hami_section="amd",
    **assignment_keys("amd"),
)


class BySlot(Vendor):
    """Only slots are handed out. Each is booked as a core too, so that node policies see the card fill."""

    def card(self, entry: Registered) -> Card:
        return replace(entry.card(), cores=entry.count)

    def adjust(self, share: Share, annotations: Annotations) -> Share:
        return Share(count=share.count, cores=1)

    def as_written(self, grant: Grant) -> Grant:
        return structs.replace(grant, cores=0)

    def as_booked(self, grant: Grant, pod: Pod) -> Grant:
        return structs.replace(grant, memory_mib=0, cores=1)


class Biren(BySlot):
    """Its plugin uses up the assignment that others leave whole, and leaves the other one."""

    def annotation_keys(self) -> set[str]:
        return super().annotation_keys() | {self.to_allocate_key}

    def read_grants(self, pod: Pod) -> tuple[Grant, ...]:
        both = (self.allocated_key, self.to_allocate_key)
        return self._read_grants(pod, max(both, key=lambda key: pod.annotations.get(key, "").count(",")))


BIREN = Biren(
    name="Biren",
    count_resource="birentech.com/gpu",
    register_key="hami.io/node-biren-register",
    hami_section="biren",
    **assignment_keys("Biren"),
    **id_list_keys("birentech.com"),
)


@dataclass(frozen=True, kw_only=True)
class Vastai(BySlot):
    """In die mode a device is one die, and the dies of one board form a group."""

    mutex_spans_group: bool = True
    set_rule = "idle board with enough dies"

    def card(self, entry: Registered) -> Card:
        info = entry.custominfo or {}
        board = str(info.get("AIC", "")) if info.get("DeviceStrategy") == "die" else ""
        return replace(super().card(entry), group=board)

    def card_sets(self, cards: Sequence[Card], share: Share, held: Held) -> Iterable[Sequence[Card]]:
        return largest_group_first(cards, share.count)

    def ranks_nodes(self, share: Share, annotations: Annotations) -> bool:
        return share.count > 1

    def node_bonus(self, seating: Seating) -> int:
        return togetherness(seating.taken)


VASTAI = Vastai(
    name="Vastai",
    count_resource="vastaitech.com/va",
    register_key="hami.io/node-va-register",
    hami_section="vastai",
    **assignment_keys("Vastai"),
    **id_list_keys("vastaitech.com"),
)
