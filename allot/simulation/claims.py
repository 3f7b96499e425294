"""What the claim controller would do: make claims from templates, and free them once their pods are gone."""

from collections.abc import Mapping

from msgspec.structs import replace

from allot.simulation.scenario import Scenario
from scheduler.core.view.view import View
from schemas.dra.claims import EXTENDED_RESOURCES, PodClaim, ResourceClaim
from schemas.fact import Fact
from schemas.pod import Pod


def make_claims(scenario: Scenario) -> None:
    """Give each pod the claims of its templates. One whose template is missing is dropped for that later."""
    # A claim that stands for extended resources now counts as any other that was made for one pod.
    scenario.others = [
        replace(fact, is_extended=False) if isinstance(fact, ResourceClaim) else fact
        for fact in scenario.others
    ]
    for position, pod in enumerate(scenario.pods):
        if pod.claims:
            entries = tuple(
                replace(entry, template=entry.name) if entry.name == EXTENDED_RESOURCES else entry
                for entry in pod.claims
            )
            templates = {
                entry: scenario.templates[path]
                for entry in entries
                if not entry.claim and (path := f"{pod.namespace}/{entry.template}") in scenario.templates
            }
            scenario.pods[position], claims = _with_claims(replace(pod, claims=entries), templates)
            scenario.others += claims


def free_claims(scenario: Scenario) -> None:
    """Take the pods that are to be placed anew off their claims."""
    unbound = {pod.uid for pod in scenario.pods if not pod.node}

    def freed(fact: Fact) -> Fact:
        if not isinstance(fact, ResourceClaim) or not (fact.mark or unbound.intersection(fact.pods)):
            return fact
        staying = tuple(uid for uid in fact.pods if uid not in unbound)
        allocation = fact.allocation if staying or fact.other_consumers else None
        return replace(fact, pods=staying, allocation=allocation, mark=None)

    scenario.others = list(map(freed, scenario.others))


def with_own_claims(view: View, pod: Pod) -> tuple[Pod, list[ResourceClaim]]:
    """Return a copy or a successor of another pod with new claims, in place of those made for that one."""
    originals = {}
    for entry in pod.claims:
        state = view.claims.states.get(f"{pod.namespace}/{entry.claim}")
        if entry.template and state and state.claim and state.claim.owner != pod.uid:
            originals[entry] = state.claim
    return _with_claims(pod, originals)


def _with_claims(pod: Pod, models: Mapping[PodClaim, ResourceClaim]) -> tuple[Pod, list[ResourceClaim]]:
    if not models:
        return pod, []
    made = {
        entry: ResourceClaim(
            uid=f"{pod.uid}.{entry.name}",
            name=f"{pod.uid}.{entry.name}",
            namespace=pod.namespace,
            version="1",
            owner=pod.uid,
            spec=model.spec,
            problem=model.problem,
        )
        for entry, model in models.items()
    }
    entries = (replace(entry, claim=made[entry].name) if entry in made else entry for entry in pod.claims)
    return replace(pod, claims=tuple(entries)), list(made.values())
