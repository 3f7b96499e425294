"""The bodies of kube-scheduler's extender protocol, version 1. What a call does not use is null."""

import msgspec

from schemas.fact import Json


class _Body(msgspec.Struct, frozen=True, kw_only=True, rename="pascal"):
    pass


class _Metadata(msgspec.Struct):
    name: str
    uid: str = ""


class _Object(msgspec.Struct):
    metadata: _Metadata


class NodeList(msgspec.Struct):
    items: list[msgspec.Raw] | None = None  # They are only sent back, so just their names are read.


class NodesCall(_Body, frozen=True, kw_only=True):
    pod: Json
    nodes: NodeList | None = None
    node_names: list[str] | None = None

    def names(self) -> list[str]:
        if self.node_names is not None or self.nodes is None:
            return self.node_names or []
        return [_decode_object(raw).metadata.name for raw in self.nodes.items or ()]


class FilterReply(_Body, frozen=True, kw_only=True):
    nodes: NodeList | None = None
    node_names: list[str] | None = None
    failed_nodes: dict[str, str] = {}
    failed_and_unresolvable_nodes: dict[str, str] = {}
    error: str = ""


class HostScore(_Body, frozen=True, kw_only=True):
    host: str
    score: int


class BindCall(_Body, frozen=True, kw_only=True):
    pod_name: str
    pod_namespace: str
    pod_uid: str = msgspec.field(name="PodUID")
    node: str


class BindReply(_Body, frozen=True, kw_only=True):
    error: str = ""


class MetaPod(_Body, frozen=True, kw_only=True):
    uid: str = msgspec.field(name="UID")


class MetaVictims(_Body, frozen=True, kw_only=True):
    pods: list[MetaPod] | None = None
    violations: int = msgspec.field(default=0, name="NumPDBViolations")


class _Victims(_Body, frozen=True, kw_only=True):
    pods: list[_Object] | None = None


class PreemptCall(_Body, frozen=True, kw_only=True):
    pod: Json
    node_name_to_victims: dict[str, _Victims] | None = None
    node_name_to_meta_victims: dict[str, MetaVictims] | None = None

    def proposals(self) -> dict[str, MetaVictims]:
        return self.node_name_to_meta_victims or {
            node: MetaVictims(pods=[MetaPod(uid=pod.metadata.uid) for pod in victims.pods or ()])
            for node, victims in (self.node_name_to_victims or {}).items()
        }


class PreemptReply(_Body, frozen=True, kw_only=True):
    node_name_to_meta_victims: dict[str, MetaVictims]


_decode_object = msgspec.json.Decoder(_Object).decode
