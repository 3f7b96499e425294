"""A pod whose spec needs a feature of the kubelet goes only to a node that declares it."""

import pytest

from tests.support.builders import a_container, a_node, a_pod
from tests.support.world import World

RESTARTS_ALL = a_container() | {"restartPolicyRules": [{"action": "RestartAllContainers"}]}
RESTARTS_ITSELF = a_container() | {"restartPolicyRules": [{"action": "Restart"}]}
MOUNTS_WITH_OPTIONS = a_container() | {"volumeMounts": [{"name": "v", "bindMountOptions": ["noexec"]}]}


@pytest.mark.parametrize(
    ("fields", "feature"),
    [
        ({"containers": [RESTARTS_ALL]}, "RestartAllContainersOnContainerExits"),
        ({"init": [RESTARTS_ALL]}, "RestartAllContainersOnContainerExits"),
        ({"spec": {"hostNetwork": True, "hostUsers": False}}, "UserNamespacesHostNetworkSupport"),
        ({"containers": [MOUNTS_WITH_OPTIONS]}, "VolumeBindMountOptions"),
    ],
)
def test_the_pod_waits_until_a_node_declares_the_feature(fields, feature, no_refreshes):
    world = World(a_node("old"), a_node("upgraded"), a_pod("p", **fields))
    assert f"2 node(s) didn't declare the feature {feature}" in world.message("p")

    world.change("upgraded", {"status": {"declaredFeatures": ["Another", feature]}}, "node")
    assert world.node_of("p") == "upgraded"


@pytest.mark.parametrize(
    "fields",
    [{"containers": [RESTARTS_ITSELF]}, {"spec": {"hostNetwork": True}}, {"spec": {"hostUsers": False}}],
)
def test_like_fields_need_no_feature(fields):
    assert World(a_node(), a_pod("p", **fields)).node_of("p")
