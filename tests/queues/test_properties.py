"""Random trees and demands, under three workers that race. `QUEUE_SEEDS=300` searches longer."""

import os
from collections import Counter
from itertools import count
from math import inf
from random import Random

import pytest

from allot.recording.reader import Recording
from allot.replay.verify import verify
from scheduler.core.placement.seats import view_of
from scheduler.core.queues.accounts import accounts_of
from scheduler.core.queues.shares import shares_of
from schemas import keys
from schemas.orders import Bind
from schemas.queues.queue import GPU, ONE
from tests.support.builders import a_node
from tests.support.gangs import a_gang
from tests.support.queues import KINDS, MAKERS, Teams, in_queue
from tests.support.recordings import RecordedWorld

SEEDS = range(int(os.environ.get("QUEUE_SEEDS", "6")))


class Story(Teams, RecordedWorld):
    """It keeps its own books, in percent of a card. With `odd`, there are fractions, gangs and priorities."""

    dialects = tuple(sorted(MAKERS))

    def __init__(self, seed, *, odd):
        self.dice, self._odd, self._numbers = Random(seed), odd, count()
        self.dialect = self.dice.choice(self.dialects)
        self.cards = self.dice.choice((2, 4)) * 4
        self.parents, self.terms, self.sizes = {}, {}, {}
        super().__init__(*map(self._node, range(4)), seed=seed, volcano_queue_plugin="capacity")
        names = [f"q{i}" for i in range(self.dice.randint(2, 7))]
        for i, name in enumerate(names):
            self.parents[name] = self.dice.choice([None, None, *names[:i]])
        self.leaves = [name for name in names if name not in self.parents.values()]
        self.add(*map(self._random_queue, names))

    def _node(self, number):
        return a_node(f"n{number}", self.cards // 4)

    def _further_asks(self):
        return {}

    def _random_queue(self, name):
        dice, quota = self.dice, self.dice.randint(0, self.cards // 2)
        terms = {"limit": dice.choice((None, None, quota + dice.randint(0, 4)))}
        if self.dialect != "kai" and name in self.leaves and dice.random() < 0.2:
            terms["guarantee"] = min(quota, 2)
        self.terms[name] = terms
        more = {"weight": dice.randint(1, 3), "priority": dice.choice((100, 100, 200))}
        return MAKERS[self.dialect](name, quota, parent=self.parents[name], **terms, **more)

    def path(self, name):
        return [name, *self.path(self.parents[name])] if name else []

    def held(self):
        held = Counter()
        for name in self.bound():
            held.update(dict.fromkeys(self.path(name.partition("-")[0]), self.sizes[name.rstrip("r")]))
        return held

    def waiting(self):
        return {
            name.partition("-")[0] for kind, name in self.objects if kind == "pod" and not self.node_of(name)
        }

    def carry_out(self, order):
        super().carry_out(order)
        if isinstance(order, Bind):
            held = self.held()
            for name in self.path(order.ticket.name.partition("-")[0]):
                assert self.terms[name]["limit"] is None or held[name] <= 100 * self.terms[name]["limit"]

    def go_on(self):
        dice, pods = self.dice, [name for kind, name in self.objects if kind == "pod"]
        if dice.random() < 0.15:
            name = dice.choice(sorted(self.terms))
            self.publish(
                KINDS[self.dialect],
                self.objects[KINDS[self.dialect], name] | {"spec": self._random_queue(name)["spec"]},
            )
        elif dice.random() < 0.4:
            self.remove_all(dice.sample(pods, min(len(pods), dice.randint(1, 8))))
        else:
            self.add(*(pod for _ in range(dice.randint(1, 3)) for pod in self._job(dice.choice(self.leaves))))
        self.replace_victims(rounds=40)

    def _job(self, leaf):
        dice, stem = self.dice, f"{leaf}-{next(self._numbers)}"
        percent = dice.choice((100, 100, 50, 25)) if self._odd else 100
        fields = {"percent": percent, "spec": {"priority": dice.choice((0, 0, 5)) if self._odd else 0}}
        fields |= self._further_asks()
        pods = [in_queue(leaf, f"{stem}-{i}", self.dialect, **fields) for i in range(dice.randint(1, 6))]
        if self._odd and dice.random() < 0.3:
            named = {field: pods[0]["metadata"][field] for field in ("labels", "annotations")}
            pods = a_gang(stem, len(pods), minimum=dice.randint(1, len(pods)), **named, **fields)
        elif self._odd and dice.random() < 0.2:
            for pod in pods:
                pod["metadata"]["annotations"][keys.PREEMPTIBLE] = "false"
        self.sizes |= {pod["metadata"]["name"]: percent for pod in pods}
        return pods

    def may_take_a_card(self, leaf):
        """Say whether one more card is within every limit, and outside the guarantees of others."""
        held = self.held()

        def kept(top):
            below = (name for name in self.leaves if name != leaf and (top is None or top in self.path(name)))
            return sum(max(0, 100 * self.terms[name].get("guarantee", 0) - held[name]) for name in below)

        is_guaranteed = held[leaf] + 100 <= 100 * self.terms[leaf].get("guarantee", 0)
        used = Counter({None: sum(held[name] for name in self.leaves)}) + held
        sizes = {name: self.terms[name]["limit"] for name in self.path(leaf)} | {None: self.cards}
        return all(
            size is None or used[name] + 100 + (0 if is_guaranteed else kept(name)) <= 100 * size
            for name, size in sizes.items()
        )


class MixedStory(Story):
    """Its cards are of two models, CPU is scarce too, and the queues state terms for any of these."""

    dialects = ("allot",)
    MODELS = ("H100", "A10")

    def _node(self, number):
        cards = [{"type": f"NVIDIA {self.MODELS[number % 2]}"}] * (self.cards // 4)
        return a_node(f"n{number}", cards, allocatable={"cpu": str(self.cards // 2)})

    def _further_asks(self):
        return {"cpu": self.dice.randint(1, 3)}

    def _random_queue(self, name):
        queue, dice = super()._random_queue(name), self.dice
        for resource in dice.sample((*self.MODELS, "cpu"), dice.randint(0, 3)):
            quota = dice.randint(0, self.cards if resource == "cpu" else self.cards // 4)
            terms = {"quota": quota} | ({"limit": quota + dice.randint(0, 3)} if dice.random() < 0.4 else {})
            queue["spec"].setdefault("resources" if resource == "cpu" else "models", {})[resource] = terms
        return queue

    def carry_out(self, order):
        super().carry_out(order)
        if not isinstance(order, Bind):
            return
        pod = order.ticket.name
        for name in self.path(pod.partition("-")[0]):
            spec = self.objects[KINDS["allot"], name]["spec"]
            below = [each for each in self.bound() if name in self.path(each.partition("-")[0])]
            model = self._model_of(pod)
            percent = sum(self.sizes[each.rstrip("r")] for each in below if self._model_of(each) == model)
            assert percent <= 100 * spec.get("models", {}).get(model, {}).get("limit", inf)
            assert sum(map(self._cpu_of, below)) <= spec["resources"].get("cpu", {}).get("limit", inf)

    def _model_of(self, pod):
        return self.MODELS[int(self.node_of(pod).removeprefix("n")) % 2]

    def _cpu_of(self, pod):
        return self.view.pods[f"pod/{self.pod(pod)['metadata']['uid']}"].requests["cpu"] // 1000


def books(view):
    accounts = accounts_of(view)
    return {
        name: (
            balance.now,
            balance.held,
            balance.waiting,
            balance.idle_below,
            [shares_of(accounts).of(queue, resource) for resource in accounts.tree.resources],
        )
        for name, queue in accounts.tree.queues.items()
        for balance in [accounts.balance(queue)]
    }


def rebuilt(view):
    return view_of(view.policy, [fact for facts in view.fact_tables() for fact in facts.values()])


def could_reclaim(story, leaf):
    """Say whether the leaf and all above it have room in their shares, while a rival is above its own."""
    accounts, held = accounts_of(rebuilt(story.view)), story.held()
    queues = {each.name: each for each in accounts.tree.queues.values()}
    is_flat = story.dialect == "volcano"

    def cards(measure, name):
        return measure(queues[name], "nvidia.com/gpu" if is_flat else GPU) * 100 // ONE

    shares, path = shares_of(accounts), story.path(leaf)
    if any(held[name] + 100 > cards(shares.of, name) for name in (path[:1] if is_flat else path)):
        return False
    for rival in (name for name in story.leaves if name != leaf and held[name]):
        side = rival if is_flat else [name for name in story.path(rival) if name not in path][-1]
        keeps_guarantee = held[rival] - 100 >= 100 * story.terms[rival].get("guarantee", 0)
        if held[side] > cards(shares.allowance, side) and keeps_guarantee:
            name = next(name for name in story.bound() if name.startswith(f"{rival}-"))
            pod = story.objects.pop(("pod", name))
            would_fit = story.may_take_a_card(leaf)
            story.objects["pod", name] = pod
            if would_fit:
                return True
    return False


@pytest.mark.parametrize("seed", SEEDS)
def test_whole_cards_come_to_rest_fairly_and_none_idles(seed):
    story = Story(seed, odd=False)
    for _ in range(12):
        story.go_on()
        for leaf in story.waiting():
            assert not story.may_take_a_card(leaf), f"a card idles while {leaf} waits"
            assert not could_reclaim(story, leaf), f"{leaf} stays below its share"


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", [Story, MixedStory])
def test_any_work_keeps_the_limits_comes_to_rest_and_replays(kind, seed, tmp_path):
    story = kind(seed, odd=True)
    for _ in range(12):
        story.go_on()
        evicted = len(story.evicted)
        assert len(story.wait(30).evicted) == evicted
        if not story.view.holds:
            assert books(story.view) == books(rebuilt(story.view))

    result = verify(Recording(story.save(tmp_path / "run.jsonl")))

    assert result.breaches == []
    assert result.same == result.decisions > 0


@pytest.mark.parametrize("limited", ["leaf", "parent"])
def test_workers_that_decide_at_once_do_not_pass_a_limit(limited):
    class Racing(Teams, RecordedWorld):
        pass

    limits = {limited: 2}
    queues = (
        MAKERS["allot"]("p", limit=limits.get("parent")),
        MAKERS["allot"]("a", limit=limits.get("leaf"), parent="p"),
    )
    world = Racing(*(a_node(f"n{i}") for i in range(6)), *queues)
    pins = [{"nodeSelector": {"kubernetes.io/hostname": f"n{i}"}} for i in range(6)]
    assert world.add(*(in_queue("a", f"a-{i}", spec=pin) for i, pin in enumerate(pins))).running() == {"a": 2}
