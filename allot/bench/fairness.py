"""Six teams whose demand shifts by the hour: queues, beside no queues and beside fixed partitions.

It takes Alibaba's trace if the two files are in the current folder, and otherwise a made-up workload.
"""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from random import Random
from statistics import fmean
from typing import NamedTuple

from msgspec.structs import replace

from allot.bench.figure import Figure, scaled
from allot.simulation import inputs
from allot.simulation.example import example
from allot.simulation.placer import Cluster
from allot.simulation.queued import HOUR
from allot.simulation.scenario import Scenario
from allot.simulation.timed import TICK_SECONDS, Job, TimedCluster
from allot.simulation.trace import in_queue
from schemas.ledger import Entry
from schemas.node import Node
from schemas.pod import Pod
from schemas.policy import Policy
from schemas.queues.dialects import AllotQueue
from schemas.queues.queue import GPU, ONE, Terms
from schemas.rules import NodeRules, Rules
from schemas.vendors import vendors_of

_NODES, _PODS = Path("openb_node_list_gpu_node.csv"), Path("openb_pod_list_default.csv")
_NODES_AT_FULL_SCALE = 60
_DEMAND = (35, 25, 15, 10, 10, 5)  # Percent of the arrivals. Each hour, every team takes the next one's.
_TEAMS = range(len(_DEMAND))
_LOAD = 1.3
# The cluster is full after an hour and a half, and the backlog then grows.
_HOURS, _FIRST_MEASURED_HOUR = 3, 2
_SAMPLE_SECONDS = 60
_TEAM_LABEL = "team"


class _Arrival(NamedTuple):
    job: Job
    team: int
    size: float  # In thousandths of a card.


@dataclass
class _Outcome:
    allocated: list[float] = field(default_factory=list)  # In percent, as is the next.
    distances: list[float] = field(default_factory=list)
    evictions: int = 0
    reclaimed: float = 0  # Cards that went to pods which evicted for them.


async def run(scale: float) -> list[Figure]:
    (source, scenario), dice = _workload(), Random(0)
    count = min(max(scaled(_NODES_AT_FULL_SCALE, scale), len(_TEAMS)), len(scenario.nodes))
    nodes = dice.sample(scenario.nodes, count)
    sizer = Cluster(Policy(), nodes, 0)
    arrivals = _arrivals(scenario.pods, sizer, dice)
    quota = {GPU: Terms(quota=sizer.capacity // len(_TEAMS))}
    queues = [AllotQueue(uid=f"t{team}", name=f"t{team}", version="", terms=quota) for team in _TEAMS]

    def outcome(facts: Sequence[Node | AllotQueue], pods: Sequence[Pod]) -> _Outcome:
        dealt = [
            each._replace(job=Job(pod, each.job.seconds)) for each, pod in zip(arrivals, pods, strict=True)
        ]
        return _simulate(TimedCluster(Policy(), facts, 0), dealt, sizer.capacity)

    fair = outcome([*nodes, *queues], [in_queue(each.job.pod, queues[each.team]) for each in arrivals])
    free = outcome(nodes, [each.job.pod for each in arrivals])
    fixed = outcome(_partitioned(nodes), [_confined(each.job.pod, each.team) for each in arrivals])
    allocated = f"% of {sizer.capacity // ONE} GPUs allocated"
    distance = "mean distance of a team from its ideal share, in % of an equal share"
    return [
        _beside(f"{allocated}, on {source}", fair.allocated, "no queues", free.allocated),
        _beside(allocated, fair.allocated, "fixed partitions", fixed.allocated),
        Figure(
            measure="points of allocation lost to no queues",
            value=max(0, fmean(free.allocated) - fmean(fair.allocated)),
            at_most=1,
        ),
        _beside(distance, fair.distances, "no queues", free.distances),
        _beside("the same distance", fair.distances, "fixed partitions", fixed.distances),
        Figure(measure="evictions for each reclaimed GPU", value=fair.evictions / (fair.reclaimed or 1)),
        Figure(measure="evictions for each 100 pods", value=100 * fair.evictions / len(arrivals)),
    ]


def _workload() -> tuple[str, Scenario]:
    if _NODES.exists() and _PODS.exists():
        return "Alibaba's trace", inputs.load((), _NODES, _PODS, vendors_of(Policy()))
    return "a made-up workload", example()


def _beside(measure: str, samples: Sequence[float], peer: str, peers: Sequence[float]) -> Figure:
    return Figure(measure=measure, value=fmean(samples), peer=peer, peer_value=fmean(peers))


def _arrivals(pods: Sequence[Pod], sizer: Cluster, dice: Random) -> list[_Arrival]:
    """Random pods arrive as a Poisson process, and each runs for an hour on average."""
    sized = [(pod, sizer.size_of(pod)) for pod in pods]
    rate = _LOAD * sizer.capacity / fmean(size for _, size in sized) / HOUR
    arrivals, now = list[_Arrival](), dice.expovariate(rate)
    while now < _HOURS * HOUR:
        (pod, size), name = dice.choice(sized), f"p{len(arrivals)}"
        team = (dice.choices(_TEAMS, _DEMAND)[0] + int(now // HOUR)) % len(_TEAMS)
        job = Job(replace(pod, uid=name, name=name, created=int(now)), dice.expovariate(1 / HOUR))
        arrivals.append(_Arrival(job, team, size))
        now += dice.expovariate(rate)
    return arrivals


def _partitioned(nodes: Sequence[Node]) -> list[Node]:
    """Deal whole nodes, the largest first, each to the team that has the fewest cards."""
    cards = {node.name: Cluster(Policy(), [node], 0).capacity for node in nodes}
    owned, dealt = dict.fromkeys(_TEAMS, 0), []
    for node in sorted(nodes, key=lambda each: -cards[each.name]):
        team = min(owned, key=owned.__getitem__)
        owned[team] += cards[node.name]
        dealt.append(replace(node, labels=node.labels | {_TEAM_LABEL: str(team)}))
    return dealt


def _confined(pod: Pod, team: int) -> Pod:
    return replace(pod, rules=Rules(node=NodeRules(selector=((_TEAM_LABEL, str(team)),))))


def _simulate(cluster: TimedCluster, arrivals: Sequence[_Arrival], capacity: int) -> _Outcome:
    outcome, view, coming = _Outcome(), cluster.view, deque(arrivals)
    by_name, claimants = {each.job.pod.name: each for each in arrivals}, dict[str, float]()

    def note_claimants(_: Entry) -> None:
        for key, hold in view.holds.items():
            if hold.reclaims and key in view.pods:
                claimants[key] = by_name[view.pods[key].name].size

    cluster.offline.mirror.listeners.append(note_claimants)
    for now in range(0, _HOURS * HOUR, TICK_SECONDS):
        jobs = []
        while coming and coming[0].job.pod.created <= now:
            jobs.append(coming.popleft().job)
        cluster.tick(jobs)
        if now >= _FIRST_MEASURED_HOUR * HOUR and now % _SAMPLE_SECONDS == 0:
            held, demand = Counter[int](), Counter[int]()
            for pod in view.pods.values():
                arrival = by_name[pod.name]
                demand[arrival.team] += round(arrival.size)
                held[arrival.team] += round(arrival.size) if pod.node else 0
            ideal = _ideal_shares(demand, capacity)
            outcome.distances.append(100 * sum(abs(held[team] - ideal[team]) for team in ideal) / capacity)
            outcome.allocated.append(100 * cluster.allocated / capacity)
    outcome.evictions = cluster.meter.finish(cluster.offline.now).evictions
    outcome.reclaimed = sum(claimants.values()) / ONE
    return outcome


def _ideal_shares(demand: Mapping[int, int], capacity: float) -> dict[int, float]:
    """Max-min fairness over all the cards, worked out apart from the scheduler's own division."""
    shares: dict[int, float] = {}
    for team in sorted(demand, key=demand.__getitem__):
        shares[team] = min(demand[team], capacity / (len(demand) - len(shares)))
        capacity -= shares[team]
    return shares
