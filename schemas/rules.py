"""The rules in a pod's spec that say where it may run, and where it would like to."""

from collections.abc import Iterable, Iterator

import msgspec

from schemas.compatibility.differences import Difference
from schemas.fact import Json, Record
from schemas.features import needed_features
from schemas.selectors import (
    NodeSelector,
    NodeTerm,
    Requirements,
    Spec,
    Toleration,
    canonical,
    read_requirements,
    requiring,
)
from schemas.storage import Mounts, read_mounts

MOST_POD_RULES = 64  # A new one may cost a pass over all pods, which holds up a worker.

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
# Nearly every pod has some, and `convert` would study their type anew each time.
_decode_tolerations = msgspec.json.Decoder(tuple[Toleration, ...]).decode


class NodeRules(Record, frozen=True, kw_only=True):
    """The rules that the node's own object settles, whatever runs on it."""

    selector: tuple[tuple[str, str], ...] = ()
    affinity: NodeSelector | None = None
    tolerations: tuple[Toleration, ...] = ()
    features: tuple[str, ...] = ()  # Those that the node's kubelet must declare.


class PreferredNodes(Spec, frozen=True):
    weight: int
    preference: NodeTerm = NodeTerm()


class PodSet(Record, frozen=True, kw_only=True, cache_hash=True):
    """The pods that a rule is about. Without any namespace it is empty, as a null selector is."""

    labels: Requirements = ()
    namespaces: tuple[str, ...] = ()
    namespace_labels: Requirements | None = None  # Selects more namespaces.


class Term(Record, frozen=True, kw_only=True, cache_hash=True):
    pods: PodSet
    topology_key: str
    weight: int = 0  # How much it draws the pods together, or apart if negative. 0 forbids them to meet.


class Spread(Record, frozen=True, kw_only=True):
    pods: PodSet
    topology_key: str
    max_skew: int
    min_domains: int = 1
    honors_affinity: bool = True
    honors_taints: bool = False


class Rules(Record, frozen=True, kw_only=True):
    node: NodeRules = NodeRules()
    affinity: tuple[Term, ...] = ()
    anti_affinity: tuple[Term, ...] = ()
    spread: tuple[Spread, ...] = ()
    # The pod's labels that its own rules look at, so that pods with equal rules select themselves alike.
    own_labels: tuple[tuple[str, str], ...] = ()
    mounts: Mounts | None = None
    preferred_nodes: tuple[PreferredNodes, ...] = ()
    preferred_pods: tuple[Term, ...] = ()
    preferred_spread: tuple[Spread, ...] = ()
    unsupported: tuple[str, ...] = ()  # Hard constraints that Allot cannot honour.


def read_rules(raw: Json, differences: Iterable[Difference]) -> Rules:
    spec = raw["spec"]
    node_affinity = (spec.get("affinity") or {}).get("nodeAffinity") or {}
    required = node_affinity.get(_REQUIRED)
    rules = Rules(
        node=NodeRules(
            selector=tuple(sorted((spec.get("nodeSelector") or {}).items())),
            affinity=None if required is None else msgspec.convert(required, NodeSelector),
            tolerations=_decode_tolerations(msgspec.json.encode(spec.get("tolerations") or ())),
            features=needed_features(spec),
        ),
        mounts=read_mounts(raw),
        unsupported=tuple(each.key for each in differences if each.refused),
    )
    if not (spec.get("affinity") or spec.get("topologySpreadConstraints")):
        return rules
    preferred_nodes = msgspec.convert(node_affinity.get(_PREFERRED) or (), tuple[PreferredNodes, ...])
    rules = _with_pod_rules(msgspec.structs.replace(rules, preferred_nodes=preferred_nodes), raw)
    about_pods = (
        rules.affinity,
        rules.anti_affinity,
        rules.preferred_pods,
        rules.spread,
        rules.preferred_spread,
    )
    if sum(map(len, about_pods)) <= MOST_POD_RULES:
        return rules
    excess = f"more than {MOST_POD_RULES} pod affinity terms and spread constraints"
    return msgspec.structs.replace(rules, unsupported=(*rules.unsupported, excess))


def _with_pod_rules(rules: Rules, raw: Json) -> Rules:
    meta, sides = raw["metadata"], raw["spec"].get("affinity") or {}
    near, apart = sides.get("podAffinity") or {}, sides.get("podAntiAffinity") or {}
    affinity = tuple(_term(term, meta, 1) for term in near.get(_REQUIRED) or ())
    spread = tuple(_spreads(raw, "DoNotSchedule"))
    looked_at = {each.key for rule in affinity + spread for each in rule.pods.labels}
    return msgspec.structs.replace(
        rules,
        affinity=affinity,
        anti_affinity=tuple(_term(term, meta, 0) for term in apart.get(_REQUIRED) or ()),
        spread=spread,
        own_labels=tuple(sorted(_own_labels(meta, looked_at).items())),
        preferred_pods=tuple(
            _term(each["podAffinityTerm"], meta, sign * each["weight"])
            for sign, side in ((1, near), (-1, apart))
            for each in side.get(_PREFERRED) or ()
            if each["weight"]
        ),
        preferred_spread=tuple(_spreads(raw, "ScheduleAnyway")),
    )


def _term(raw: Json, meta: Json, weight: int) -> Term:
    # The API server has folded matchLabelKeys and mismatchLabelKeys into the selector.
    labels, pods = read_requirements(raw.get("labelSelector")), PodSet()
    if labels is not None:
        namespace_labels = read_requirements(raw.get("namespaceSelector"))
        named = raw.get("namespaces") or ([meta["namespace"]] if namespace_labels is None else [])
        pods = PodSet(labels=labels, namespaces=tuple(sorted(set(named))), namespace_labels=namespace_labels)
    return Term(pods=pods, topology_key=raw["topologyKey"], weight=weight)


def _spreads(raw: Json, when: str) -> Iterator[Spread]:
    meta = raw["metadata"]
    for each in raw["spec"].get("topologySpreadConstraints") or ():
        if each["whenUnsatisfiable"] != when:
            continue
        labels = read_requirements(each.get("labelSelector"))
        if labels is not None:
            # Before 1.34 the API server leaves these to the scheduler.
            labels = canonical(
                [*labels, *requiring(_own_labels(meta, set(each.get("matchLabelKeys") or ())))]
            )
        yield Spread(
            # Here an empty selector counts no pods either.
            pods=PodSet(labels=labels, namespaces=(meta["namespace"],)) if labels else PodSet(),
            topology_key=each["topologyKey"],
            max_skew=each["maxSkew"],
            min_domains=each.get("minDomains") or 1,
            honors_affinity=each.get("nodeAffinityPolicy") != "Ignore",
            honors_taints=each.get("nodeTaintsPolicy") == "Honor",
        )


def _own_labels(meta: Json, keys: set[str]) -> dict[str, str]:
    return {key: value for key, value in (meta.get("labels") or {}).items() if key in keys}
