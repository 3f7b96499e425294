"""Counts the pods that the real schedulers evict, by what each of them leaves behind."""

from contextlib import aclosing

from runtime.health import Backoff, Health
from runtime.kube import ApiError, Kube
from schemas.fact import Json, annotations_of, labels_of
from schemas.gangs.podgroups import KaiGroup
from schemas.gangs.precedence import is_kais
from watchers.discovery import Discovery

EVENTS = "/api/v1/events"
KAI_GROUPS = f"/apis/{KaiGroup.api}/{KaiGroup.plural}"

# The type and reason of a victim's condition. The second is all that Volcano wrote before 1.13.
_SIGNS = {("DisruptionTarget", "PreemptionByScheduler"), ("Ready", "Evict")}
_KAI_EVICTIONS = f"reason=Evict,involvedObject.kind=PodGroup,involvedObject.apiVersion={KaiGroup.api}"
_PART = "Kubernetes (KAI's Events)"


class RealEvictions:
    """KAI writes one Event on the PodGroup for each victim, and marks the victim only if a flag says so."""

    def __init__(self) -> None:
        self._marked: set[str] = set()  # The keys of victims that are not gone yet.
        self._kai_events = self._kai_marks = self._other_marks = 0

    @property
    def count(self) -> int:
        return self._other_marks + max(self._kai_events, self._kai_marks)

    def note_pod(self, key: str, raw: Json, *, has_begun: bool) -> None:
        conditions = (raw.get("status") or {}).get("conditions") or ()
        if key in self._marked or _SIGNS.isdisjoint(
            (each["type"], each.get("reason")) for each in conditions
        ):
            return
        self._marked.add(key)
        if not has_begun:
            return
        if is_kais(raw["spec"].get("schedulerName", ""), labels_of(raw), annotations_of(raw)):
            self._kai_marks += 1
        else:
            self._other_marks += 1

    def forget(self, key: str) -> None:
        self._marked.discard(key)

    async def follow_kai(self, kube: Kube, discovery: Discovery, health: Health) -> None:
        """The API server reads every Event for such a watch, so a cluster without KAI is spared it."""
        backoff, version = Backoff(), ""
        while True:
            try:
                if not await discovery.serves(KAI_GROUPS):
                    await discovery.until_served(KAI_GROUPS)
                version = version or (await kube.get(EVENTS, limit=1))["metadata"]["resourceVersion"]
                health.up(_PART)
                async with aclosing(kube.watch(EVENTS, version, fieldSelector=_KAI_EVICTIONS)) as stream:
                    async for changes in stream:
                        # A repeat, or one of many that are alike, changes an earlier Event.
                        self._kai_events += sum(
                            1 for each in changes if each["type"] in ("ADDED", "MODIFIED")
                        )
                        version = changes[-1]["object"]["metadata"]["resourceVersion"]
                backoff.reset()
            except ApiError as error:
                if error.status == 410:
                    version = ""
                    backoff.reset()
                else:
                    health.down(_PART, error)
            await backoff.wait()
