"""Some memos list by hand what their answers depend on. These tests fail when a list falls behind."""

import dataclasses
import json

import msgspec
from msgspec.structs import replace

from scheduler.core.gangs import replicas
from scheduler.core.scoring.cache import first_alike
from scheduler.core.victims.candidates import _terms_of
from schemas import keys
from schemas.pod import _read_template
from schemas.template import template_of
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.world import World


class Watched(dict):
    """Notes the path of each key that is asked for, whether or not it is there."""

    def __init__(self, content, asked, path=()):
        super().__init__({key: watched(value, asked, (*path, key)) for key, value in content.items()})
        self._asked, self._path = asked, path

    def get(self, key, default=None):
        return self[key] if key in self else default  # noqa: SIM401  This is `get`.

    def __getitem__(self, key):
        self._asked.add((*self._path, key))
        return super().__getitem__(key)

    def __contains__(self, key):
        self._asked.add((*self._path, key))
        return super().__contains__(key)


def watched(value, asked, path=()):
    if isinstance(value, list):
        return [watched(each, asked, (*path, 0)) for each in value]
    return Watched(value, asked, path) if isinstance(value, dict) else value


def only(path):
    """Return a value that has nothing but this path."""
    if not path:
        return None
    return [only(path[1:])] if path[0] == 0 else {path[0]: only(path[1:])}


def test_a_template_has_every_field_that_is_read_from_it(monkeypatch):
    sized = {"name": "c", "resources": {"requests": {"cpu": "1"}}}
    containers = [sized | {"ports": [{"hostPort": 80}], "volumeMounts": [{}], "restartPolicyRules": [{}]}]
    spec = {"containers": containers, "initContainers": containers, "hostNetwork": True}
    spec |= {"resources": sized["resources"], "affinity": {"nodeAffinity": {}}}
    status = {"containerStatuses": [sized], "initContainerStatuses": [sized], "resources": {}}
    status |= {"conditions": [{"type": "PodResizePending"}]}
    asked = set()
    raw = watched({"metadata": {}, "spec": spec, "status": status}, asked)

    with monkeypatch.context() as patch:
        patch.setattr(msgspec.json, "decode", lambda _: raw)
        assert not _read_template(b"").problem

    assert ("status", "conditions", 0, "reason") in asked
    of_each_pod = {("spec", "volumes"), ("metadata",), ("metadata", "labels")}  # Or only for some rules.
    for path in asked - of_each_pod - {("spec",), ("status",)}:
        kept = json.loads(template_of({"metadata": {}, "spec": {}} | only(path)))
        assert kept[path[0]] == only(path[1:]), path


def test_replicas_are_told_apart_by_all_that_their_terms_of_eviction_depend_on():
    view = World(a_node(), a_running_pod("p", 100, labels={keys.PREEMPTABLE: "true"})).view
    (pod,), notes = view.pods.values(), set()
    pod = replace(pod, annotations=watched(pod.annotations, notes))

    class Noting:
        def __init__(self):
            self.fields = set()

        def __getattr__(self, name):
            if isinstance(derived := getattr(type(pod), name), property):
                return derived.fget(self)
            self.fields.add(name)
            return getattr(pod, name)

    read, in_key = Noting(), Noting()
    assert _terms_of(view, read)
    replicas._whose(in_key)

    # The UID only serves to check a note of eviction, and a pod that has one is judged by itself.
    assert read.fields - {"labels", "annotations", "uid"} <= in_key.fields
    assert {key for (key,) in notes} <= replicas._TELLING


def test_requests_that_differ_in_any_field_share_no_scores():
    view = World(a_pod("p", 1000)).view
    (request,) = map(view.request, view.pods.values())
    (ask,) = request.devices
    odd = {"resources": {"cpu": 1}, "devices": (), "vendor": view.vendors["Biren"]}
    implied = {"vendors", "unlisted"}  # By the devices, and by the claims.

    def variants(record):
        for name in {field.name for field in dataclasses.fields(record)} - implied:
            yield dataclasses.replace(record, **{name: odd.get(name, "other")})

    others = [*variants(request), *(dataclasses.replace(request, devices=(a,)) for a in variants(ask))]

    assert first_alike(view, dataclasses.replace(request)) is first_alike(view, request)
    assert all(first_alike(view, other) is other for other in others)
