"""The chart and the Dockerfile, without a cluster."""

import json
import re
import subprocess
import sys
import tomllib

import pytest
import yaml

from runtime.config import SETTINGS
from schemas.kinds import KINDS
from schemas.vendors.volcano import VOLCANO
from tests.support.chart import CHART, render, run_tool

EVERYTHING = {
    "webhook": {"enabled": True},
    "extender": {"enabled": True},
    "dashboard": {"enabled": True},
    "scheduler": {"autoscaling": {"enabled": True}},
    "binder": {"autoscaling": {"enabled": True}},
    "monitoring": {"podMonitor": True, "alerts": True, "dashboard": True, "labels": {"release": "metrics"}},
    "hamiConfig": "nvidia:\r\n  defaultMemory: 0\r\n",
}
ROLES = ("watcher", "scheduler", "binder", "auditor", "webhook", "extender", "dashboard")


@pytest.fixture(scope="module")
async def everything():
    return await render(**EVERYTHING)


def pod_of(objects, role):
    return objects["Deployment", f"allot-{role}"]["spec"]["template"]


def variables_of(objects, role):
    return {each["name"]: each for each in pod_of(objects, role)["spec"]["containers"][0]["env"]}


async def test_helm_finds_no_fault():
    assert "0 chart(s) failed" in await run_tool("helm", "lint", "--strict", "--kube-version=1.34.0", CHART)


@pytest.mark.parametrize(("role", "verbs"), [("watcher", ("list", "watch")), ("auditor", ("list",))])
def test_readers_may_read_exactly_the_kinds_that_allot_follows(everything, role, verbs):
    paths = (kind.path.partition("?")[0].split("/") for kind in KINDS)
    needed = {(path[2] if path[1] == "apis" else "", path[-1], verb) for path in paths for verb in verbs}

    rules = everything["ClusterRole", f"allot-{role}"]["rules"]

    given = {
        (g, name, verb)
        for r in rules
        for g in r["apiGroups"]
        for name in r["resources"]
        for verb in r["verbs"]
    }
    assert given == needed, "bring `followed` in deploy/helm/allot/files/rights.yaml in line with KINDS"


@pytest.mark.parametrize("role", ROLES)
def test_each_role_has_probes_resources_a_budget_and_only_real_settings(everything, role):
    (container,) = pod_of(everything, role)["spec"]["containers"]

    assert {"readinessProbe", "livenessProbe"} <= container.keys()
    assert container["resources"]["requests"].keys() >= {"cpu", "memory"}
    assert container["securityContext"]["readOnlyRootFilesystem"]
    budget = everything["PodDisruptionBudget", f"allot-{role}"]["spec"]
    assert budget["selector"]["matchLabels"].items() <= pod_of(everything, role)["metadata"]["labels"].items()
    known = {setting.variable for setting in SETTINGS.values()} | {"ALLOT_CONFIG", "POD_IP"}
    assert variables_of(everything, role).keys() <= known


@pytest.mark.parametrize("component", [*ROLES, "nats", "redis"])
def test_no_pod_of_allot_depends_on_allot(everything, component):
    pod = pod_of(everything, component)

    assert pod["spec"]["schedulerName"] == "default-scheduler"
    assert pod["metadata"]["labels"]["hami.io/webhook"] == "ignore"


@pytest.mark.parametrize(
    ("store", "clients"),
    [
        ("nats", {"watcher", "scheduler", "binder", "extender"}),
        ("redis", {"scheduler", "auditor", "webhook", "extender", "dashboard"}),
    ],
)
def test_only_the_roles_that_use_a_store_get_its_password_and_may_reach_it(everything, store, clients):
    (rule,) = everything["NetworkPolicy", f"allot-{store}"]["spec"]["ingress"]

    assert {
        peer["podSelector"]["matchLabels"]["app.kubernetes.io/component"] for peer in rule["from"]
    } == clients
    assert {
        role for role in ROLES if f"ALLOT_{store.upper()}_PASSWORD" in variables_of(everything, role)
    } == clients


@pytest.mark.parametrize("role", ["webhook", "extender"])
def test_a_front_outlasts_its_removal_from_the_service(everything, role):
    assert pod_of(everything, role)["spec"]["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"] >= 5


@pytest.mark.parametrize("store", ["nats", "redis"])
def test_a_new_release_does_not_restart_a_store_and_lose_the_history(everything, store):
    version = yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"]

    assert f'"{version}"' not in json.dumps(pod_of(everything, store))


@pytest.mark.parametrize("store", ["nats", "redis"])
def test_a_store_listens_on_every_address_since_a_port_forward_arrives_on_loopback(everything, store):
    command = pod_of(everything, store)["spec"]["containers"][0]["command"]

    assert not {"--addr", "--bind"} & set(command)


@pytest.mark.parametrize(
    ("namespaces", "tests"),
    [
        (["*"], []),
        (["a", "b"], [{"operator": "In", "values": ["a", "b"]}]),
        ([], [{"operator": "DoesNotExist"}]),
    ],
)
async def test_the_webhook_gets_only_the_namespaces_that_are_listed(namespaces, tests):
    objects = await render(webhook={"enabled": True, "namespaces": namespaces})

    (hook,) = objects["MutatingWebhookConfiguration", "allot-webhook"]["webhooks"]
    by_name = [{"key": "kubernetes.io/metadata.name", **each} for each in tests]
    assert hook["namespaceSelector"]["matchExpressions"][1:] == by_name


def test_an_autoscaler_owns_the_replicas_of_its_role(everything):
    assert "replicas" not in everything["Deployment", "allot-binder"]["spec"]
    assert everything["HorizontalPodAutoscaler", "allot-binder"]["spec"]["minReplicas"] == 2
    assert everything["Deployment", "allot-watcher"]["spec"]["replicas"] == 2


def test_files_reach_the_cluster_unchanged(everything):
    assert everything["ConfigMap", "allot-settings"]["data"]["device-config.yaml"] == EVERYTHING["hamiConfig"]
    assert (
        everything["ConfigMap", "allot-monitoring"]["data"]["allot.json"]
        == (CHART / "files/dashboard.json").read_text()
    )
    rules = everything["PrometheusRule", "allot-monitoring"]
    assert rules["spec"] == yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert rules["metadata"]["labels"]["release"] == "metrics"


async def test_stores_of_your_own_replace_the_bundled_ones():
    nats = {
        "url": "tls://a:4222,tls://b:4222",
        "streamReplicas": 3,
        "caSecret": "ca",
        "clientSecret": "client",
    }
    redis = {
        "url": "rediss+sentinel://c,d/ledger",
        "user": "allot",
        "passwordSecret": "login",
        "caSecret": "ca",
    }

    objects = await render(nats=nats, redis=redis)

    assert not [key for key in objects if key[0] in ("Secret", "NetworkPolicy", "Service")]
    variables, pod = variables_of(objects, "scheduler"), pod_of(objects, "scheduler")["spec"]
    assert variables["ALLOT_NATS_URL"]["value"] == nats["url"]
    assert variables["ALLOT_NATS_REPLICAS"]["value"] == "3"
    assert "ALLOT_NATS_PASSWORD" not in variables
    assert variables["ALLOT_REDIS_SENTINEL_PASSWORD"]["valueFrom"]["secretKeyRef"]["name"] == "login"
    folders = {each["value"].rpartition("/")[0] for name, each in variables.items() if name.endswith("_FILE")}
    assert folders | {"/etc/allot/settings"} == {
        each["mountPath"] for each in pod["containers"][0]["volumeMounts"]
    }
    assert {each["secret"]["secretName"] for each in pod["volumes"][1:]} == {"ca", "client"}


@pytest.mark.parametrize(
    ("values", "complaint"),
    [
        ({"scheduler": {"replica": 3}}, "replica"),
        ({"binder": {"replicas": "many"}}, "binder/replicas|binder.replicas"),
        ({"redis": {"url": "redis://:secret@host"}}, "Use redis.user and redis.passwordSecret"),
        ({"redis": {"url": "redis://host?password=secret"}}, "Use redis.user and redis.passwordSecret"),
        ({"nats": {"streamReplicas": 3}}, "Set nats.url too"),
        ({"settings": {"redis_password": "secret"}}, "Put it in a Secret"),
        ({"settings": {"natsUrl": "nats://host"}}, "is set by the chart"),
        ({"settings": {"hami_config": "device-config.yaml"}}, "names a file"),
        ({"settings": {"webhook-cert-file": "tls.crt"}}, "names a file"),
        (
            {"settings": {"extenderSchedulerName": ["mine"]}, "extender": {"enabled": True}},
            "Use extender.schedulerNames",
        ),
        ({"settings": {"preemptoin": False}}, "preemptoin"),
        ({"image": {"digest": "abc"}}, "digest"),
        ({"redis": {"extraVolumes": []}}, "extraVolumes"),
        ({"nats": {"url": "nats://host", "persistence": {"enabled": True}}}, "is for the bundled server"),
        ({"webhook": {"enabled": True, "tlsSecret": "mine"}}, "Set webhook.caBundle"),
    ],
)
async def test_a_mistake_in_the_values_is_named(values, complaint):
    with pytest.raises(ValueError, match=complaint):
        await render(**values)


def test_the_image_has_every_package_and_the_chart_its_version():
    project = tomllib.loads((CHART.parents[2] / "pyproject.toml").read_text())
    dockerfile = (CHART.parents[1] / "Dockerfile").read_text()

    copied = re.findall(r"^COPY (\w+) \1$", dockerfile, re.MULTILINE)
    assert copied == project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    assert "\nUSER 65532:65532\n" in dockerfile
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == project["project"]["version"]


def test_the_commands_need_nothing_that_the_image_leaves_out():
    absent = "import sys; sys.modules.update(rattler=None, cryptography=None, cffi=None, pip=None)"
    roles = "import binders.role, scheduler.role, scheduler.webhook.role, watchers.role, runtime.kube_client"
    code = f"{absent}; {roles}; import allot.cli; allot.cli.build_app(); allot.cli.main()"

    ended = subprocess.run(
        [sys.executable, "-c", code, "sandbox"], capture_output=True, text=True, check=False
    )

    assert (ended.returncode, "image leaves out what the sandbox needs" in ended.stderr) == (2, True), (
        ended.stderr
    )


@pytest.mark.parametrize(("values", "present"), [({}, True), (None, True), ({"enabled": False}, False)])
async def test_the_admission_policy_is_there_unless_it_is_switched_off(values, present):
    """None is what an upgrade from 0.1.0 with --reuse-values has."""
    kinds = {kind for kind, _ in await render(admissionPolicy=values)}

    assert ("ValidatingAdmissionPolicy" in kinds, "ValidatingAdmissionPolicyBinding" in kinds) == (
        present,
        present,
    )


@pytest.mark.parametrize("rewrites", [None, True, False])
async def test_binders_may_list_pods_only_where_they_drive_volcanos_plugin(rewrites):
    vendors = [] if rewrites is None else [{"name": VOLCANO.name, "rewrite_requests": rewrites}]
    objects = await render(settings={"vendors": vendors})

    [role] = [each for (kind, name), each in objects.items() if kind == "ClusterRole" and "binder" in name]

    listable = {name for rule in role["rules"] if "list" in rule["verbs"] for name in rule["resources"]}
    assert listable == ({"pauses", "pods"} if rewrites is False else {"pauses"})
