"""Passes manifests through the webhook's decision, as the API server would."""

import copy

import jsonpatch

from runtime.settings import Settings
from scheduler.webhook.admission import admit
from tests.support.builders import a_pod


def unscheduled(pod):
    """Return the manifest as the API server completes one that names no scheduler."""
    pod = copy.deepcopy(pod)
    pod["spec"]["schedulerName"] = "default-scheduler"
    for container in pod["spec"]["initContainers"] + pod["spec"]["containers"]:
        container["resources"].setdefault("requests", dict(container["resources"]["limits"]))
    return pod


def a_new_pod(name="a", mib=None, *, spec=None, **words):
    pod = unscheduled(a_pod(name, mib, **words))
    pod["spec"] |= spec or {}
    return pod


def admitted(pod, **settings):
    """Return the patched manifest, having checked that a second review would leave it alone."""
    namespace = pod["metadata"]["namespace"]
    patched = jsonpatch.apply_patch(pod, admit(pod, namespace, Settings(**settings)).patch)
    assert admit(patched, namespace, Settings(**settings)).patch == []
    return patched


def limits_of(pod, position=0):
    resources = (pod["spec"].get("initContainers", []) + pod["spec"]["containers"])[position]["resources"]
    assert resources.get("requests", {}) == resources.get("limits", {})
    return resources.get("limits", {})
