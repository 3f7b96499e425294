"""Replicas are read once, and each still gets what its own manifest says."""

import json

import pytest

from schemas.compatibility.entry import On, Treatment
from schemas.compatibility.table import TABLE
from schemas.memo import Memo
from schemas.pod import read_pod
from schemas.resources import pod_requests
from schemas.rules import read_rules
from schemas.scopes import scopes_of
from schemas.template import template_of
from tests.support.builders import a_pod, merged
from tests.support.random_cluster import RandomCluster


def created(manifest):
    return merged(manifest, {"metadata": {"uid": "u", "resourceVersion": "1"}})


def a_replica(name, node):
    pod = a_pod(name, 1000, labels={"job-name": name}, spec={"nodeName": node, "hostname": name})
    pod["spec"]["volumes"] = [{"name": f"kube-api-access-{name}", "projected": {}}]
    pod["spec"]["containers"][0] |= {
        "env": [{"name": "SECRET", "value": name}],
        "volumeMounts": [{"name": f"kube-api-access-{name}"}],
    }
    status = {
        "conditions": [{"type": "Ready", "status": "True", "lastTransitionTime": name}],
        "containerStatuses": [{"name": "app0", "containerID": name}],
    }
    return created(pod | {"status": status})


def test_replicas_have_one_template_without_their_environment():
    assert template_of(a_replica("a", "n1")) == template_of(a_replica("b", "n2"))
    assert b"SECRET" not in template_of(a_replica("a", "n1"))


@pytest.mark.parametrize("seed", range(10))
def test_a_pod_has_what_its_whole_manifest_gives(seed):
    cluster = RandomCluster(seed, waiting=40)

    for raw in map(created, (*cluster.running, *cluster.waiting)):
        pod = read_pod(raw, ())

        assert pod.rules == read_rules(raw, pod.differences)
        assert (pod.requests, pod.scopes) == (pod_requests(raw["spec"], {}), scopes_of(raw["spec"]))


def test_a_resize_of_one_replica_is_not_taken_for_the_others():
    status = {
        "conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}],
        "containerStatuses": [{"name": "app0", "resources": {"requests": {"cpu": "1"}}}],
    }
    raw = created(a_pod("p", cpu=4))

    asked = [read_pod(each, ()).requests["cpu"] for each in (raw, raw | {"status": status}, raw)]

    assert asked == [4000, 1000, 4000]


def test_the_template_has_every_field_that_is_refused_or_reported():
    entries = (each for group in TABLE.values() for each in group if On.POD in each.on)
    checked = (each for each in entries if each.form or each.treatment is not Treatment.HONOURED)

    for key in (key for each in checked for key in each.keys if key.startswith("spec.")):
        value = "stated"
        for name in reversed(key.split(".")):
            value = {name: [value] if name.lower().endswith("containers") else value}
        assert json.loads(template_of(value | {"metadata": {}}))["spec"] == value["spec"], key


def test_a_memo_is_bounded_in_all_and_for_each_text():
    memo, sizes = Memo(len, most_mib=1), range(5000)

    assert [memo[b"x" * size] for size in sizes] == [*sizes]
    assert 0 < sum(map(len, memo)) <= 2**20 and max(memo.values()) <= 4096
