"""A `World`'s binder. It patches manifests, so what it writes comes back through the real readers."""

from allot.offline.cluster import GRACE_SECONDS, Binder, setback_note
from binders.pods import may_still_bind
from schemas import keys
from schemas.dra.writes import extended_status
from schemas.evictions import EvictionNote
from schemas.gangs.kubernetes import ALL_POD_GROUPS
from schemas.orders import Void
from schemas.queues.dialects import QUEUE_KINDS
from schemas.queues.status import FIELD_MANAGER
from schemas.queues.usage import USAGE_NAME, read_usage, usage_manifest
from schemas.quota import WARNING
from schemas.seat import assigned_condition, read_assigned
from schemas.storage import SELECTED_NODE
from schemas.text import to_json, write_time
from tests.support.builders import merged
from tests.support.dra import allocate, release


def annotated(notes):
    return {"metadata": {"annotations": notes}}


class ManifestBinder(Binder):
    def __init__(self, world):
        self._world = world

    def annotate(self, order):
        self._patch(
            "pod" if order.namespace else "node", order.name, annotated({order.key: order.text or None})
        )

    def bind(self, order):
        if order.claims and not allocate(self._world, order):
            self.void(Void(ticket=order.ticket, node=order.node, message="a resourceclaim changed"))
            return
        if order.only_allocates:
            if order.mark:
                status = {"conditions": [assigned_condition(order.mark)], **extended_status(order.claims)}
                self._patch_if_unchanged(
                    order.ticket, annotated({keys.MARK: to_json(order.mark)}) | {"status": status}
                )
            return
        notes = {keys.WHY: order.why, **order.annotations}
        status = {"conditions": None, "nominatedNodeName": None, **extended_status(order.claims)}
        if order.has_devices:
            notes[keys.ASSIGNED_NODE] = order.node
        if order.mark:
            status["conditions"] = [assigned_condition(order.mark)]
        if not self._world.slow_kubelets:
            status["startTime"] = write_time(self._world.now)
        patch = annotated(notes) | {"spec": {"nodeName": order.node}, "status": status}
        self._patch_if_unchanged(order.ticket, patch)

    def claim_volumes(self, order):
        for choice in order.choices:
            namespace, name = choice.claim.split("/")
            if choice.volume:
                reference = {"namespace": namespace, "name": name}
                self._patch("persistentvolume", choice.volume, {"spec": {"claimRef": reference}})
            else:
                self._patch(
                    "persistentvolumeclaim", name, annotated({SELECTED_NODE: choice.made_for or order.node})
                )
        status = {"nominatedNodeName": order.node, "conditions": [assigned_condition(order.mark)]}
        self._patch_if_unchanged(
            order.ticket, annotated({keys.MARK: to_json(order.mark)}) | {"status": status}
        )

    def clear_nomination(self, order):
        self._patch("pod", order.ticket.name, {"status": {"nominatedNodeName": None}})

    def create_queue(self, order):
        self._world.publish("queue", merged(order.manifest, {"metadata": {"uid": order.name}}))

    def evict(self, order):
        """Evict every victim, or none if any eviction would be refused."""
        world = self._world
        refused = [victim for victim in order.victims if victim.ticket.name in world.refusing]
        if refused:
            for victim in refused:
                note = _eviction_note(order, victim, refusal="a webhook says no", until=int(world.now) + 5)
                self._patch("pod", victim.ticket.name, annotated(note))
            return
        for victim in order.victims:
            world.evicted.append(victim.ticket.name)
            self._spend(victim.budget)
            metadata = {
                "annotations": _eviction_note(order, victim),
                "deletionTimestamp": write_time(world.now + GRACE_SECONDS),
            }
            self._patch("pod", victim.ticket.name, {"metadata": metadata})

    def record_assignment(self, order):
        earlier = read_assigned(order.ticket.uid, self._world.pod(order.ticket.name).get("status", {}))
        conditions = [*self._other_conditions(order.ticket), assigned_condition(order.mark.added_to(earlier))]
        self._patch("pod", order.ticket.name, {"status": {"conditions": conditions}})

    def release_claim(self, order):
        release(self._world, order)

    def report(self, order):
        told = {"reason": order.condition.reason, "message": order.condition.message}
        condition = {"type": "PodScheduled", "status": "False", **told}
        status = {"conditions": [condition], "nominatedNodeName": order.nominated or None}
        self._patch_if_unchanged(order.ticket, {"status": status})

    def save_usage(self, order):
        current = self._world.objects.get(("usage", USAGE_NAME))
        if order.follows(read_usage(current) if current else None):
            metadata = (
                current["metadata"] if current else {"name": USAGE_NAME, "uid": f"at-{order.sums.until}"}
            )
            self._world.publish("usage", usage_manifest(order.sums) | {"metadata": metadata})

    def tell_group(self, order):
        current = self._world.objects[order.kind, order.name].get("status", {})
        dialect = next(each for each in ALL_POD_GROUPS if each.kind() == order.kind)
        status = dialect.status_patch(order.progress, current, write_time(self._world.now))
        notice = annotated({keys.NOTICE: order.progress.notice or None})
        self._patch(order.kind, order.name, notice | {"status": status})

    def tell_queue(self, order):
        queue, time = self._world.objects[order.kind, order.name], write_time(self._world.now)
        patch = annotated({keys.NOTICE: order.notice or None})
        if order.status:
            status = QUEUE_KINDS[order.kind].status_format.patch(order.status, queue.get("status", {}), time)
            managers = [{"manager": FIELD_MANAGER, "subresource": "status", "time": time}]
            patch = {"metadata": patch["metadata"] | {"managedFields": managers}, "status": status}
        self._patch(order.kind, order.name, patch)

    def unlock(self, order):
        """No lock is still needed, since the plugins here serve their pods at once."""
        locks = (keys.NODE_LOCK, *keys.TIME_LOCKS, keys.LOCK_TICKET)
        self._patch("node", order.node, annotated(dict.fromkeys(locks)))

    def void(self, order):
        earlier = self._world.pod(order.ticket.name)["metadata"].get("annotations", {})
        notes = {keys.MARK: None, keys.SETBACK: setback_note(order, earlier, self._world.now)}
        status = {
            "conditions": self._other_conditions(order.ticket) or None,
            "extendedResourceClaimStatus": None,
        }
        self._patch("pod", order.ticket.name, annotated(notes) | {"status": status})

    def warn_quota(self, order):
        self._patch("resourcequota", order.name, annotated({WARNING: order.warning or None}))

    def _other_conditions(self, ticket):
        conditions = self._world.pod(ticket.name).get("status", {}).get("conditions", ())
        return [each for each in conditions if each["type"] != keys.ASSIGNED]

    def _spend(self, name):
        if budget := self._world.objects.get(("poddisruptionbudget", name)):
            left = budget["status"]["disruptionsAllowed"] - 1
            assert left >= 0, f"budget {name} is broken"
            self._patch("poddisruptionbudget", name, {"status": {"disruptionsAllowed": left}})

    def _patch_if_unchanged(self, ticket, patch):
        pod = self._world.objects.get(("pod", ticket.name))
        if pod and may_still_bind({"status": {}} | pod, ticket):
            self._patch("pod", ticket.name, patch)

    def _patch(self, kind, name, patch):
        self._world.publish(kind, merged(self._world.objects[kind, name], patch))


def _eviction_note(order, victim, **refusal):
    message = victim.message or order.message
    note = EvictionNote(uid=victim.ticket.uid, message=message, reason=order.reason, **refusal)
    return {keys.EVICTION: to_json(note)}
