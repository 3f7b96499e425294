"""`allot pause` and `allot resume`. They need Kubernetes alone."""

import asyncio
from typing import Annotated

import typer

from allot.commands.options import with_settings
from allot.commands.release import installed_version
from runtime.kube import ApiError, Kube
from runtime.settings import Settings
from schemas.errors import InputError
from schemas.fact import Json
from schemas.pause import PAUSE_API, PAUSES, Activity

_EFFECTS = {
    Activity.EVICTIONS: "Allot evicts no pod. It still places those that fit.",
    Activity.BINDS: "Allot places no pod, and evicts none. Running pods stay.",
}
_What = Annotated[Activity, typer.Argument(case_sensitive=False, metavar="evictions|binds")]


@with_settings
def pause(
    settings: Settings,
    what: _What,
    reason: Annotated[str, typer.Option(help="Waiting pods, top and the dashboard show it.")] = "",
) -> None:
    """Stop all evictions, or all placing of pods, until they are resumed."""
    asyncio.run(_write(settings, what, {"paused": True, "reason": reason}))
    print(f"Paused {what}: {_EFFECTS[what]} `allot resume {what}` ends that.")


@with_settings
def resume(settings: Settings, what: _What) -> None:
    """End a pause. Everything is then decided afresh."""
    others = asyncio.run(_write(settings, what, {"paused": False, "reason": ""}))
    print(f"Resumed {what}.", *(f"{name.title()} are still paused." for name in others))


async def _write(settings: Settings, what: Activity, spec: Json) -> list[str]:
    """Return what else is paused. A resumed Pause stays, so that no order from before it can pass for new."""
    body = {"apiVersion": PAUSE_API, "kind": "Pause", "metadata": {"name": what}, "spec": spec}
    async with Kube.of(settings) as kube:
        try:
            applying = {"Content-Type": "application/apply-patch+yaml"}
            await kube.request(
                "PATCH", f"{PAUSES}/{what}", body, applying, {"fieldManager": "allot", "force": "true"}
            )
            listed = [] if spec["paused"] else (await kube.get(PAUSES))["items"]
        except ApiError as error:
            cure = (
                "Install the chart of 0.2.0 or later"
                if error.status == 404
                else "Check KUBECONFIG and its rights"
            )
            raise InputError(f"cannot write the Pause {what} of allot.io ({error}). {cure}") from None
        # The CRD outlasts a rollback. This comes last, so that it holds up no pause.
        if spec["paused"] and await installed_version(kube, settings.namespace) == "0.1.0":
            raise InputError(
                "the installed release is 0.1.0, which ignores a Pause. To stop it, scale its binders to 0. "
                f"The Pause is written, and holds after an upgrade unless you run `allot resume {what}`"
            )
    return [each["metadata"]["name"] for each in listed if each["spec"]["paused"]]
