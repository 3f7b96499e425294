"""Manifests of queues, and a world in which teams keep asking."""

from collections import Counter

from schemas import keys
from schemas.queues.dialects import QUEUES
from schemas.queues.usage import FORMAT, PastUse, Sums, usage_manifest
from tests.support.builders import a_pod
from tests.support.world import World

APIS = {each.dialect: each.api for each in QUEUES}
KINDS = {each.dialect: each.kind() for each in QUEUES}
SERVING_ALL = {"scheduler_name": ("kai-scheduler", "volcano")}
_UNBOUND = {"quota": -1, "limit": -1, "overQuotaWeight": 1}


def _queue(dialect, name, spec):
    stated = {key: value for key, value in spec.items() if value is not None}
    return {"apiVersion": APIS[dialect], "kind": "Queue", "metadata": {"name": name}, "spec": stated}


def an_own_queue(name, quota=None, *, limit=None, guarantee=None, resources=None, **spec):
    stated = {"quota": quota, "limit": limit, "guarantee": guarantee}
    gpu = {key: str(value) for key, value in stated.items() if value is not None}
    return _queue("allot", name, {"resources": ({"gpu": gpu} if gpu else {}) | (resources or {}), **spec})


def a_kai_queue(name, quota=None, *, limit=None, weight=1, parent=None, resources=None, **spec):
    gpu = {"quota": quota or 0, "limit": -1 if limit is None else limit, "overQuotaWeight": weight}
    terms = {"gpu": gpu, "cpu": _UNBOUND, "memory": _UNBOUND} | (resources or {})
    return _queue("kai", name, {"resources": terms, "parentQueue": parent, **spec})


def a_volcano_queue(name, quota=None, *, limit=None, guarantee=None, **spec):
    def cards(count):
        return None if count is None else {"nvidia.com/gpu": str(count)}

    floor = {"resource": cards(guarantee)} if guarantee else None
    return _queue(
        "volcano", name, {"deserved": cards(quota), "capability": cards(limit), "guarantee": floor, **spec}
    )


MAKERS = {"allot": an_own_queue, "kai": a_kai_queue, "volcano": a_volcano_queue}


def a_definition(dialect):
    """It is added with `kind=f"{dialect}-queue-crd"`."""
    return {"metadata": {"name": f"queues.{APIS[dialect].partition('/')[0]}"}}


def a_usage(until, parts):
    """The saved sums, by which each queue, named by its id, has had this part of the cards."""
    names = ("gpu", "nvidia.com/gpu")
    queues = {queue: dict.fromkeys(names, part * 1e6) for queue, part in parts.items()}
    past = PastUse(cluster=dict.fromkeys(names, 1e6), queues=queues)
    return usage_manifest(Sums(format=FORMAT, until=until, past_use=past))


def in_queue(queue, name, dialect="allot", *, labels=None, annotations=None, **fields):
    """A pod that names its queue. It takes one whole card, unless it says what else."""
    labels, annotations = dict(labels or {}), dict(annotations or {})
    if dialect == "volcano":
        annotations[keys.VOLCANO_QUEUE] = queue
    else:
        labels[keys.QUEUE if dialect == "allot" else keys.KAI_QUEUE] = queue
    asks = {} if fields.keys() & {"mib", "percent", "cards", "containers"} else {"cards": 1}
    return a_pod(name, labels=labels, annotations=annotations, **asks, **fields)


def pods_in(queue, numbers, dialect="allot", **fields):
    """Pods QUEUE-0, QUEUE-1 and so on. `numbers` is a count or a range."""
    numbers = range(numbers) if isinstance(numbers, int) else numbers
    return [in_queue(queue, f"{queue}-{i}", dialect, **fields) for i in numbers]


class Teams(World):
    """A pod's team is what its name says before the first dash."""

    def running(self):
        live = (name for name in self.bound() if "deletionTimestamp" not in self.pod(name)["metadata"])
        return dict(Counter(name.partition("-")[0] for name in live))

    def replace_victims(self, rounds=8):
        """Let the victims end and their controllers create them again, until nobody is evicted any more."""
        for _ in range(rounds):
            self.wait(2)
            victims = [self.pod(name) for name in self.evicted if ("pod", name) in self.objects]
            if not victims:
                return self
            self.finish().add(*map(_replacement, victims))
        raise AssertionError(f"evictions go on: {self.evicted}")


def _replacement(pod):
    meta = pod["metadata"]
    notes = {key: text for key, text in meta["annotations"].items() if not key.startswith("hami.io/vgpu")}
    own = {key: text for key, text in notes.items() if key not in keys.WRITTEN_BY_ALLOT}
    metadata = {"name": f"{meta['name']}r", "namespace": meta["namespace"], "labels": meta["labels"]}
    spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata | {"annotations": own}, "spec": spec}
