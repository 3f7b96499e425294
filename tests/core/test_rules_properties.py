"""What must hold for every rule, on random clusters that use them all."""

import random
from collections import defaultdict

import msgspec
import pytest

from allot.offline.cluster import at_once
from scheduler.claims import Claims
from scheduler.commits import commit_for
from scheduler.core.decide import decide
from scheduler.core.pending import waiting_pods
from scheduler.core.plan import Draft
from scheduler.core.view.node import Plane
from scheduler.mirror import Mirror
from schemas.seat import Seat, Stage
from tests.support.builders import a_pod, merged
from tests.support.random_cluster import RandomCluster
from tests.support.rules import a_term, apart, near, spread, zoned
from tests.support.verdicts import verdicts
from tests.support.world import World

WEB = {"app": "web"}


def identified(manifests):
    return [each | {"metadata": {"uid": each["metadata"]["name"], **each["metadata"]}} for each in manifests]


def everything(cluster):
    return identified(cluster.objects + cluster.running + cluster.waiting + cluster.owned)


def disturb(world, chance, manifest):
    """Bring in an object of another cluster, or remove, replace, relabel or terminate its namesake."""
    kind, name = manifest["kind"].lower(), manifest["metadata"]["name"]
    if (kind, name) not in world.objects:
        world.add(manifest)
    elif chance.random() < 0.4:
        world.remove(name, kind)
    elif kind != "pod":
        old = world.objects[kind, name]["metadata"]
        world.publish(
            kind, merged(manifest, {"metadata": {"uid": old["uid"], "namespace": old.get("namespace")}})
        )
        world.settle()
    elif chance.random() < 0.5:
        world.terminate(name, grace=3600)
    else:
        world.change(name, {"metadata": {"labels": manifest["metadata"]["labels"]}})


def disturbances(seed, steps):
    chance, world = random.Random(seed), World(*everything(RandomCluster(seed, 25)))
    other = RandomCluster(-seed - 100, 25)
    for manifest in chance.choices(other.objects + other.running * 3 + other.waiting, k=steps):
        disturb(world, chance, manifest)
        yield world


def waiting(view):
    return waiting_pods(view, sorted(view.pods))


@pytest.mark.parametrize("seed", range(4))
def test_no_pod_sleeps_through_a_change_that_lets_it_fit(seed, no_refreshes):
    for world in disturbances(seed, 80):
        assert [
            pod.name for pod in waiting(world.view) if decide(world.view, [pod.key], world.now).plans
        ] == []


@pytest.mark.parametrize("seed", range(3))
def test_a_view_that_followed_changes_and_drafts_judges_like_a_new_one(seed):
    chance = random.Random(seed)
    for step, world in enumerate(disturbances(seed, 60)):
        if step % 6:
            continue
        views = world.view, at_once(Mirror.load(world.offline.ledger, world.view.policy)).view
        *victims, gone = chance.sample(sorted(world.view.seats), 3)
        holder, *pods = waiting(world.view)
        hold = Seat(stage=Stage.HELD, node=world.view.seats[gone].node, amounts={}, victims=tuple(victims))
        answers = []
        for view in views:
            with Draft(view) as draft:
                draft.seat(holder.key, hold)
                draft.seat(gone, None)
                drafted = [verdicts(view, pod, plane) for pod in pods for plane in Plane]
            answers.append(drafted + [decide(view, [pod.key], world.now) for pod in pods])
        for followed, new in zip(*answers, strict=True):
            assert followed == new


class Race:
    """Workers that decide on the view of one moment and commit at a later one."""

    def __init__(self, *manifests, guarded=True):
        self.world, self.guarded = World(), guarded
        self.ledger, self.view = self.world.offline.ledger, self.world.view
        self.violations = []
        self.add(*manifests)

    def add(self, *manifests):
        for manifest in identified(manifests):
            self.world.publish(manifest["kind"].lower(), manifest)

    def decide(self, worker):
        if claim := at_once(Claims(worker, self.world.offline.mirror).next(1, 0)):
            decision = decide(self.view, claim.keys, 0)
            return decision, commit_for(self.view, claim, decision, worker, 0)
        return None

    def commit(self, decision, commit):
        """Note it if the ledger accepts a seat that the rules refuse at this moment."""
        if not self.guarded:
            bare = tuple(msgspec.structs.replace(each, guards=()) for each in commit.transactions)
            commit = msgspec.structs.replace(commit, transactions=bare)
        accepted = at_once(self.ledger.commit(commit))
        for key, seat in decision.plans[0].seats.items() if accepted else ():
            if cause := verdicts(self.view, self.view.pods[key])[seat.node]:
                self.violations.append(cause.text)
        at_once(self.world.offline.mirror.advance())
        return accepted

    def run(self, chance, workers):
        undone = {}
        while True:
            for worker in range(workers):
                if worker not in undone and (decided := self.decide(str(worker))):
                    undone[worker] = decided
            if not undone:
                return self
            self.commit(*undone.pop(chance.choice(sorted(undone))))

    def clashing_choices(self):
        claims, sources = defaultdict(set), defaultdict(set)
        for seat in self.view.seats.values():
            for choice in seat.volumes:
                sources[choice.claim].add(choice.volume or seat.node)
                claims[choice.volume or choice.claim].add(choice.claim)
        return [each for each in (*claims.values(), *sources.values()) if len(each) > 1]


def test_no_interleaving_of_workers_breaks_a_rule_and_without_guards_some_do():
    def races(guarded):
        for seed in range(12):
            yield Race(*everything(RandomCluster(seed, 50)), guarded=guarded).run(random.Random(seed), 8)

    assert [fault for race in races(True) for fault in race.violations + race.clashing_choices()] == []
    assert any(race.violations for race in races(False))


@pytest.mark.parametrize(
    ("spec", "bound", "zones"),
    [(apart(a_term(app="web")), 5, 5), (near(a_term(app="web")), 30, 1), (spread(app="web"), 30, 5)],
    ids=["anti-affinity", "self-affinity", "spread"],
)
def test_thirty_shapes_on_three_workers_keep_a_rule_that_spans_five_zones(spec, bound, zones):
    pods = [a_pod(f"p{i}", labels=WEB, spec=spec, cpu=f"{i + 1}m") for i in range(30)]

    race = Race(*zoned(*(f"{zone}{i}" for zone in "abcde" for i in "12")), *pods).run(random.Random(0), 3)

    assert race.violations == []
    assert (len(race.view.seats), len({seat.node[0] for seat in race.view.seats.values()})) == (bound, zones)


@pytest.mark.parametrize(
    ("labels", "most_rounds"), [({"app": "db"}, 1), (WEB, 5)], ids=["unrelated", "selected"]
)
def test_a_constrained_pod_does_not_starve_behind_plain_ones_that_always_commit_first(labels, most_rounds):
    race = Race(*zoned("a1", "b1"), a_pod("constrained", spec=apart(a_term(app="web"))))
    for number in range(most_rounds):
        slow = race.decide("slow")
        race.add(
            a_pod(f"plain{number}", labels=labels, spec={"nodeSelector": {"kubernetes.io/hostname": "a1"}})
        )
        if quick := race.decide("quick"):
            assert race.commit(*quick)
        if race.commit(*slow):
            break

    assert "pod/constrained" in race.view.seats
