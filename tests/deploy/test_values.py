"""The values that shape the chart's pods, and the schema of its settings."""

import shutil

import pytest
import yaml

from runtime.config import read_settings_file
from schemas.errors import InputError
from schemas.policy import SHARE_A_LEDGER, Policy
from tests.released.kept import RELEASES
from tests.support import chart
from tests.support.chart import CHART, render

DIGEST = "sha256:" + "a" * 64


def pods_of(objects):
    pods = {name: each["spec"]["template"] for (kind, name), each in objects.items() if kind == "Deployment"}
    return {
        name.removeprefix("allot-"): pod
        for name, pod in (pods | {"test": objects["Pod", "allot-test"]}).items()
    }


async def test_common_values_reach_every_pod_and_a_components_own_replace_them():
    zone = {"maxSkew": 1, "topologyKey": "zone", "whenUnsatisfiable": "DoNotSchedule"}
    affinity = {"podAntiAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": []}}
    volume, mount = {"name": "ca", "secret": {"secretName": "ca"}}, {"name": "ca", "mountPath": "/ca"}

    objects = await render(
        image={"digest": DIGEST},
        commonLabels={"team": "1"},
        podLabels={"tier": "true", "app.kubernetes.io/component": "other"},
        nodeSelector={"pool": "system"},
        affinity=affinity,
        topologySpreadConstraints=[zone],
        securityContext={"procMount": "Default"},
        serviceAccount={"annotations": {"role": "common"}},
        extraVolumes=[volume],
        extraVolumeMounts=[mount],
        scheduler={"nodeSelector": {"size": "large"}, "serviceAccount": {"annotations": {"role": "own"}}},
        binder={"topologySpreadConstraints": [zone | {"labelSelector": {}}]},
        redis={"nodeSelector": {}},
    )

    pods = pods_of(objects)
    assert all(each["metadata"]["labels"]["team"] == "1" for each in [*objects.values(), *pods.values()])
    for name, pod in pods.items():
        labels, spec, (container,) = pod["metadata"]["labels"], pod["spec"], pod["spec"]["containers"]
        assert (labels["tier"], labels["app.kubernetes.io/component"]) == ("true", name)
        assert spec["nodeSelector"] == {"scheduler": {"size": "large"}, "redis": {}}.get(
            name, {"pool": "system"}
        )
        assert spec["affinity"] == affinity
        assert container["securityContext"].items() >= {
            ("procMount", "Default"),
            ("readOnlyRootFilesystem", True),
        }
        assert (container["image"] == f"allot@{DIGEST}") == (name not in ("nats", "redis"))
    watcher, selector = pods["watcher"]["spec"], objects["Deployment", "allot-watcher"]["spec"]["selector"]
    assert watcher["topologySpreadConstraints"] == [zone | {"labelSelector": selector}]
    assert pods["binder"]["spec"]["topologySpreadConstraints"] == [zone | {"labelSelector": {}}]
    assert (watcher["volumes"][-1], watcher["containers"][0]["volumeMounts"][-1]) == (volume, mount)
    for role, note in (("watcher", "common"), ("scheduler", "own")):
        assert objects["ServiceAccount", f"allot-{role}"]["metadata"]["annotations"] == {"role": note}


async def test_the_user_and_the_groups_can_be_left_to_openshift():
    objects = await render(podSecurityContext=dict.fromkeys(["runAsUser", "runAsGroup", "fsGroup"]))

    for pod in pods_of(objects).values():
        assert pod["spec"]["securityContext"] == {
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        }


async def test_an_upgrade_that_reuses_the_values_of_the_first_release_gets_the_same_pods(
    tmp_path, monkeypatch
):
    """Helm then ignores today's values.yaml."""
    today = pods_of(await render())
    values = yaml.safe_load((CHART / "values.yaml").read_text())
    old_keys = {key for each in yaml.safe_load_all((RELEASES[0] / "values.yaml").read_text()) for key in each}
    del values["image"]["digest"], values["nats"]["persistence"], values["webhook"]["failurePolicy"]
    copy = shutil.copytree(CHART, tmp_path / "allot")
    (copy / "values.yaml").write_text(yaml.safe_dump({key: values[key] for key in old_keys}))
    monkeypatch.setattr(chart, "CHART", copy)

    assert pods_of(await render()) == today


@pytest.mark.parametrize("existing", ["", "mine"])
async def test_nats_can_keep_its_history_on_a_volume(existing):
    persistence = {"enabled": True, "size": "9Gi", "storageClass": "fast", "existingClaim": existing}

    objects = await render(nats={"persistence": persistence})

    volume = {"name": "data", "persistentVolumeClaim": {"claimName": existing or "allot-nats"}}
    assert volume in pods_of(objects)["nats"]["spec"]["volumes"]
    assert {"name": "data", "emptyDir": {}} in pods_of(objects)["redis"]["spec"]["volumes"]
    claims = [each["spec"] for (kind, _), each in objects.items() if kind == "PersistentVolumeClaim"]
    made = [(claim["storageClassName"], claim["resources"]["requests"]["storage"]) for claim in claims]
    assert made == ([] if existing else [("fast", "9Gi")])


async def test_a_webhook_that_must_answer_leaves_out_the_pods_that_it_depends_on():
    objects = await render(webhook={"enabled": True, "failurePolicy": "Fail"})

    (hook,) = objects["MutatingWebhookConfiguration", "allot-webhook"]["webhooks"]
    assert hook["failurePolicy"] == "Fail"
    spared = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system"]}
    assert spared in hook["namespaceSelector"]["matchExpressions"]


@pytest.mark.parametrize(("service", "host"), [(False, "127.0.0.1"), (True, "[$(POD_IP)]")])
async def test_the_dashboard_is_on_the_network_only_with_its_service(service, host):
    objects = await render(dashboard={"enabled": True, "service": service})

    assert f"--address={host}:8787" in pods_of(objects)["dashboard"]["spec"]["containers"][0]["command"]
    assert (("Service", "allot-dashboard") in objects) == service


async def test_helm_takes_settings_in_every_form_that_a_role_does(tmp_path):
    settings = {
        "version": 1,
        "nodePolicy": " Spread",
        "CARD-POLICY": "binpack",
        "preemption": "off",
        "legacy_metrics": 1,
        "audit_seconds": "0.5",
        "lease_seconds": "20",
        "linger_seconds": 0,
        "trace_url": None,
        "scheduler_name": "a,b",
        "node_selector": ["gpu=on", "!spot"],
        "vendors": [
            {"name": "DCU", "defaultCores": 5, "locks": None, "templates": [{"name": "t", "memoryMib": 1}]}
        ],
    }

    objects = await render(settings=settings)

    (file := tmp_path / "allot.yaml").write_text(objects["ConfigMap", "allot-settings"]["data"]["allot.yaml"])
    assert len(read_settings_file(file)) == len(settings.keys() - {"version", "trace_url"})


@pytest.mark.parametrize(
    "settings",
    [
        {"version": 2},
        {"node_policy": "sprad"},
        {"preemption": "maybe"},
        {"lease_seconds": 1},
        {"lease_seconds": "2.5"},
        {"audit_seconds": "5m"},
        {"sla_waiting_time": 90},
        {"node_selector": ["a in (b)"]},
        {"vendors": [{"name": "DCU", "default_coers": 5}]},
    ],
    ids=str,
)
async def test_helm_refuses_the_settings_that_a_role_would(settings, tmp_path):
    file = tmp_path / "allot.yaml"
    file.write_text(yaml.safe_dump(settings))
    with pytest.raises(InputError):
        read_settings_file(file)
    with pytest.raises(ValueError, match=f"settings.{next(iter(settings))}"):
        await render(settings=settings)


async def test_a_watcher_is_restarted_only_for_settings_that_it_may_read():
    async def restarted(**values):
        after = pods_of(await render(**values))
        return {role for role in ("watcher", "scheduler") if after[role] != before[role]}

    before = pods_of(await render())
    for_workers = {name: getattr(Policy(), name) for name in (*SHARE_A_LEDGER, "preemption", "backfill")}

    assert await restarted(settings=for_workers) == {"scheduler"}
    assert await restarted(settings={"nodePolicy": "spread"}) == {"scheduler"}
    assert await restarted(settings={"vendors": [{"name": "NVIDIA"}]}) == {"watcher", "scheduler"}
    assert await restarted(hamiConfig="nvidia: {}") == {"watcher", "scheduler"}
