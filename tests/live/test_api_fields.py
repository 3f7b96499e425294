"""The compatibility table against the API server's own schema, so that a new release's fields get a row."""

from schemas.compatibility.entry import On
from schemas.compatibility.table import TABLE

# Neither kube-scheduler nor Allot reads these.
NO_BEARING = {
    On.POD: "automountServiceAccountToken dnsConfig dnsPolicy enableServiceLinks ephemeralContainers "
    "hostAliases hostIPC hostPID hostname hostnameOverride imagePullSecrets os readinessGates restartPolicy "
    "securityContext serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain",
    On.NODE: "configSource externalID podCIDR podCIDRs providerID",
}


async def test_each_field_of_a_pods_and_a_nodes_spec_is_in_the_table_or_has_no_bearing(bare_cluster):
    schemas = (await bare_cluster.kube.get("/openapi/v3/api/v1"))["components"]["schemas"]

    for on, name in ((On.POD, "PodSpec"), (On.NODE, "NodeSpec")):
        keys = (key for entry in TABLE["Kubernetes"] if on in entry.on for key in entry.keys)
        listed = {key.split(".")[1] for key in keys if key.startswith("spec.")}
        fields = schemas[f"io.k8s.api.core.v1.{name}"]["properties"].keys()
        assert fields - listed == set(NO_BEARING[on].split())
