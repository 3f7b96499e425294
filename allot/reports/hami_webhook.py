"""Finds a HAMi webhook that would stop the device plugins from serving Allot's pods."""

from runtime.kube import ApiError, Kube
from schemas.fact import Json

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"

WARNING = (
    "These webhooks of HAMi review updates of pods. They deny the device plugin's own writes to a pod of "
    "another scheduler, which then fails. Exclude Allot's namespaces with their namespaceSelector."
)


async def guarding_webhooks(kube: Kube) -> list[str]:
    """Name them. An account that may not list webhooks learns of none: nothing else needs that right."""
    try:
        configurations = (await kube.get(_CONFIGURATIONS))["items"]
    except ApiError:
        return []
    return [
        configuration["metadata"]["name"]
        for configuration in configurations
        if any(map(_guards_updates, configuration.get("webhooks") or ()))
    ]


def _guards_updates(webhook: Json) -> bool:
    operations = {operation for rule in webhook.get("rules") or () for operation in rule["operations"]}
    return webhook["name"].endswith(".hami.io") and bool(operations & {"UPDATE", "*"})
