"""Labels, and the annotations of groups: an object is read differently with each than without it."""

import copy

import pytest
import yaml
from msgspec.structs import replace

from schemas.gangs.membership import membership
from schemas.kinds import KINDS
from schemas.policy import Policy
from schemas.vendors import vendors_of
from tests.released.kept import RELEASES

VENDORS = vendors_of(Policy(stock_plugin_nodes=("!hami",)))
CASES = [
    pytest.param(case, field, key, id=f"{release.name} {case['kind']} {key}")
    for release in RELEASES
    for case in yaml.safe_load((release / "labels.yaml").read_text())
    for field in ("labels", "annotations")
    for key in case.get(field, ())
]


def meaning_of(case):
    """Return what is read of an object, without the labels and annotations that are only carried along."""
    metadata = {"name": "a", "namespace": "default", "uid": "a", "resourceVersion": "1"}
    metadata |= {field: case.get(field, {}) for field in ("labels", "annotations")}
    if "owner" in case:
        metadata["ownerReferences"] = [case["owner"] | {"name": "owner", "uid": "owner", "controller": True}]
    resources = case.get("allocatable", {})
    manifest = {
        "metadata": metadata,
        "spec": case.get("spec", {"containers": [{"name": "app"}]}),
        "status": {"allocatable": resources, "capacity": resources},
    }
    (kind,) = (kind for kind in KINDS if kind.name == case["kind"])
    fact = kind.reduce(manifest, VENDORS.annotation_keys)
    assert not fact.problem
    if kind.name == "pod":
        return membership(fact), replace(fact, labels={}, annotations={})
    if kind.name == "node":
        return fact.lock, [vendor.cards(fact) for vendor in VENDORS]
    return fact


@pytest.mark.parametrize(("case", "field", "key"), CASES)
def test_it_still_has_a_meaning(case, field, key):
    without = copy.deepcopy(case)
    del without[field][key]

    assert meaning_of(case) != meaning_of(without)
