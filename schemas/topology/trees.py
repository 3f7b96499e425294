"""KAI's Topology and Volcano's HyperNode."""

from collections.abc import Container
from typing import Annotated, Any, ClassVar, Literal, Self

import msgspec
import re2

from schemas.errors import InputError
from schemas.fact import Fact, Json, identity
from schemas.selectors import LabelSelector, Spec
from schemas.text import quoted

MOST_LEVELS = 16
MOST_MEMBERS = 10_000  # Of one HyperNode.
LONGEST_PATTERN = 1024

Tier = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class TreeFact(Fact, frozen=True, kw_only=True):
    api: ClassVar[str]
    plural: ClassVar[str]

    @classmethod
    def read(cls, raw: Json, wanted: Container[str] = ()) -> Self:
        try:
            return cls(**identity(raw), **cls.read_spec(raw.get("spec") or {}))
        except ValueError as error:
            return cls(**identity(raw), problem=str(error).replace("`$", "`spec")[:200])

    @classmethod
    def read_spec(cls, spec: Json) -> Json:
        raise NotImplementedError

    @property
    def title(self) -> str:
        return f"{type(self).__name__} {self.name}"


class TopologyLevel(Spec, frozen=True):
    node_label: str
    alias: str = ""


class Topology(TreeFact, frozen=True, kw_only=True, tag="topology"):
    api, plural = "kai.scheduler/v1alpha1", "topologies"

    levels: tuple[TopologyLevel, ...] = ()  # The widest first.

    @classmethod
    def read_spec(cls, spec: Json) -> Json:
        levels = msgspec.convert(spec, _TopologySpec).levels
        if not 1 <= len(levels) <= MOST_LEVELS:
            raise InputError(f"it has {len(levels)} levels, and may have 1 to {MOST_LEVELS}")
        names = [name for level in levels for name in {level.node_label, level.alias} if name]
        if repeated := sorted(name for name in names if names.count(name) > 1):
            raise InputError(f"two of its levels are called {quoted(repeated[0])}")
        return {"levels": levels}


class _TopologySpec(Spec, frozen=True):
    levels: tuple[TopologyLevel, ...] = ()


class _ExactMatch(Spec, frozen=True):
    name: str


class _RegexMatch(Spec, frozen=True):
    pattern: Annotated[str, msgspec.Meta(max_length=LONGEST_PATTERN)]


class _Selector(Spec, frozen=True):
    exact_match: _ExactMatch | None = None
    regex_match: _RegexMatch | None = None
    label_match: LabelSelector = LabelSelector()


class _Member(Spec, frozen=True):
    type: Literal["Node", "HyperNode"]
    selector: _Selector = _Selector()


class _HyperNodeSpec(Spec, frozen=True):
    tier: Tier
    tier_name: str = ""
    members: Annotated[tuple[_Member, ...], msgspec.Meta(max_length=MOST_MEMBERS)] = ()


class HyperNode(TreeFact, frozen=True, kw_only=True, tag="hypernode"):
    api, plural = "topology.volcano.sh/v1alpha1", "hypernodes"

    tier: int = 0
    tier_name: str = ""
    children: tuple[str, ...] = ()
    # A node is a member if any of these matches it.
    nodes: tuple[str, ...] = ()
    patterns: tuple[str, ...] = ()
    selectors: tuple[LabelSelector, ...] = ()

    @classmethod
    def read_spec(cls, spec: Json) -> Json:
        read = msgspec.convert(spec, _HyperNodeSpec)
        of_children = [each.selector for each in read.members if each.type == "HyperNode"]
        of_nodes = [each.selector for each in read.members if each.type == "Node"]
        if not all(each.exact_match for each in of_children):
            raise InputError("a member of type HyperNode has no exactMatch")
        return {
            "tier": read.tier,
            "tier_name": read.tier_name,
            "children": tuple(sorted({each.exact_match.name for each in of_children if each.exact_match})),
            "nodes": tuple(each.exact_match.name for each in of_nodes if each.exact_match),
            "patterns": tuple(_checked(each.regex_match.pattern) for each in of_nodes if each.regex_match),
            # Unlike Kubernetes' own selectors, an empty one matches nothing.
            "selectors": tuple(each.label_match for each in of_nodes if each.label_match != LabelSelector()),
        }


TREE_KINDS: tuple[type[TreeFact], ...] = (Topology, HyperNode)


def pattern_options() -> Any:
    """Volcano's patterns are RE2's, which no name can make slow."""
    options = re2.Options()
    options.log_errors, options.max_mem = False, 64 << 20
    return options


def _checked(pattern: str) -> str:
    try:
        re2.compile(pattern, pattern_options())
    except re2.error:
        raise InputError(f"the pattern {quoted(pattern)} is no regular expression that RE2 accepts") from None
    return pattern
