"""The webhook as a child process, and its registration with the API server."""

import asyncio
import base64
import time
from collections.abc import Mapping
from pathlib import Path

from allot.sandbox.certificates import write_certificate
from allot.sandbox.manifests import pod_manifest
from allot.sandbox.processes import free_port
from allot.sandbox.role_processes import RoleProcess
from runtime.kube import ApiError, Kube
from scheduler.webhook.admission import OPT_OUT
from scheduler.webhook.role import ROUTE
from schemas import keys
from schemas.errors import InputError
from schemas.fact import Json

REGISTRATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
_PATIENCE_SECONDS = 60


def registration(client_config: Json) -> Json:
    selector = {"matchExpressions": [{"key": OPT_OUT, "operator": "NotIn", "values": ["ignore"]}]}
    pods = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "scope": "Namespaced"}
    webhook = {
        "name": "pods.allot.io",
        "clientConfig": client_config,
        "rules": [{"operations": ["CREATE"], **pods}],
        "namespaceSelector": selector,
        "objectSelector": selector,
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "failurePolicy": "Ignore",  # An outage of Allot must not keep other pods from being created.
        "reinvocationPolicy": "IfNeeded",  # Another webhook may add a container that asks for a GPU.
        "timeoutSeconds": 5,
    }
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": "allot"},
        "webhooks": [webhook],
    }


class WebhookProcess(RoleProcess):
    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        address = f"127.0.0.1:{free_port()}"
        self.url = f"https://{address}{ROUTE}"
        self.certificate, key = write_certificate(folder, "webhook")
        flags = {"address": address, "cert-file": self.certificate, "key-file": key}
        super().__init__("webhook", 0, folder, environment, *(f"--webhook-{k}={v}" for k, v in flags.items()))

    async def register(self, kube: Kube) -> None:
        """Return once the API server calls the webhook, which is a moment after it takes the registration."""
        authority = base64.b64encode(self.certificate.read_bytes()).decode()
        await kube.post(REGISTRATIONS, registration({"url": self.url, "caBundle": authority}))
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not await is_called(kube):
            if time.monotonic() > deadline:
                raise InputError(f"the API server does not call the webhook. Its log:\n{self.log_tail()}")
            await asyncio.sleep(0.05)


async def is_called(kube: Kube) -> bool:
    """Try out a pod that only the webhook would deny."""
    pod = pod_manifest("webhook-probe", {})
    pod["metadata"]["annotations"] = {keys.KAI_FRACTION: "0"}
    try:
        await kube.request("POST", "/api/v1/namespaces/default/pods", pod, query={"dryRun": "All"})
    except ApiError as error:
        return keys.KAI_FRACTION in error.message
    return False
