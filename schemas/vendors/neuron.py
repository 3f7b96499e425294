"""AWS Inferentia and Trainium. A container asks for whole devices, or for particular cores of them."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from msgspec import structs

from schemas.errors import InputError
from schemas.node import Node
from schemas.pod import Container, Pod
from schemas.seat import Grant
from schemas.vendors.cards import Amendment, Card, Cut, Held, Share
from schemas.vendors.counted import Counted, index_of
from schemas.vendors.encoding import MOST_CARDS, nanoseconds
from schemas.vendors.vendor import Annotations, asks_for, refuse_zero, whole_number

_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
_MOST_CORES = 16
_WHOLE = "whole"  # The other tags are the numbers of the cores.


class Neuron(Counted):
    cut_rule = "device with enough free cores"
    set_rule = "run of idle devices (on Trainium: 4, 8 or 16, aligned)"

    def find_cards(self, node: Node) -> tuple[Card, ...]:
        if not (cards := super().find_cards(node)):
            return ()
        cores = node.capacity.get(self.cores_resource, 0) // len(cards)
        if not 0 < cores <= _MOST_CORES:
            raise InputError(f"{self.cores_resource} comes to {cores} cores a device, not 1 to {_MOST_CORES}")
        model = node.labels.get(_INSTANCE_TYPE, self.name)
        return tuple(replace(card, model=model, cores=cores, slots=cores) for card in cards)

    def wants_cards(self, container: Container) -> bool:
        return asks_for(container, self.count_resource, self.cores_resource)

    def share(self, container: Container, annotations: Annotations) -> Share | None:
        if devices := whole_number(container, self.count_resource):
            share = Share(count=devices, cores_percent=100, exclusive=True, tags=(_WHOLE,))
        elif not (cores := whole_number(container, self.cores_resource)):
            return None
        elif cores > 1 and cores % 2:
            raise InputError(f"{self.cores_resource} is {cores}. Set it to 1 or to a multiple of 2")
        else:
            share = Share(count=-(-cores // 2), cores=min(cores, 2), exclusive=cores > 2)
        if share.count > MOST_CARDS:
            raise InputError(f"it asks for {share.count} {self.name} devices, more than one node has")
        return share

    def amend(self, container: Container, annotations: Annotations) -> Amendment:
        by_device = self.count_resource in container.resources
        refuse_zero(container, self.count_resource if by_device else self.cores_resource)
        return Amendment()

    def cuts(self, card: Card, share: Share, asked: Cut, held: Held) -> Iterator[Cut]:
        # Two cores must be an aligned pair.
        for first in range(0, card.cores - asked.cores + 1, asked.cores):
            cores = map(str, range(first, first + asked.cores))
            yield asked._replace(tags=(*asked.tags, *cores), details=(str(card.cores),))

    def clashes(self, tags: tuple[str, ...]) -> Iterable[str]:
        return {*tags, _WHOLE}

    def card_sets(self, cards: Sequence[Card], share: Share, held: Held) -> Iterable[Sequence[Card]]:
        if share.count == 1 or not cards:
            return combinations(cards, share.count)
        is_ring = "inf" in cards[0].model.lower()
        if not is_ring and share.count not in (4, 8, 16):
            return ()
        usable = {card.index: card for card in cards}
        runs = (range(i, i + share.count) for i in sorted(usable) if is_ring or i % share.count == 0)
        return ([usable[i] for i in run] for run in runs if usable.keys() >= set(run))

    def extras(self, pod: Pod, grants: Sequence[Grant], node: Node, now: float) -> dict[str, str]:
        ids = []
        for grant in grants:
            first_core = index_of(grant) * int(grant.details[0])
            ids += [index_of(grant)] if _WHOLE in grant.tags else [first_core + int(t) for t in grant.tags]
        by_core = any(_WHOLE not in grant.tags for grant in grants)
        return {
            "AWS_NEURON_IDS": ",".join(map(str, ids)),
            "NEURON_ALLOC_TIME": nanoseconds(now),
            "aws.amazon.com/predicate-node": node.name,
            **({"NEURON_RESOURCE_TYPE": self.cores_resource} if by_core else {}),
        }

    def as_written(self, grant: Grant) -> Grant:
        return structs.replace(grant, cores=sum(1 << int(tag) for tag in grant.tags if tag != _WHOLE))

    def as_booked(self, grant: Grant, pod: Pod) -> Grant:
        cores = [str(bit) for bit in range(grant.cores.bit_length()) if grant.cores >> bit & 1]
        if not cores:
            raise InputError("it was given no core")
        # HAMi marks two cores for a whole device, however many that has.
        whole = [_WHOLE] if asks_for(pod.containers[grant.container], self.count_resource) else []
        return structs.replace(grant, cores=len(cores), tags=(*whole, *cores))


NEURON = Neuron(
    name="AWSNeuron",
    count_resource="aws.amazon.com/neuron",
    cores_resource="aws.amazon.com/neuroncore",
    id_word="AWSNeuron",
    allocated_key="hami.io/aws-neuron-devices-allocated",
    served_key="NEURON_ALLOCATED",
    use_ids_key="aws.amazon.com/use-neuron-uuid",
    nouse_ids_key="aws.amazon.com/nouse-neuron-uuid",
    hami_section="awsneuron",
    hami_keys={"resourceCountName": "count_resource", "resourceCoreName": "cores_resource"},
)
