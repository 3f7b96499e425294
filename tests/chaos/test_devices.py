"""The checker notices a DRA device that is given twice, taken away, leaked or left idle."""

from dataclasses import replace

import pytest

from allot.sandbox.dra.drivers import HAMI, NVIDIA
from allot.sandbox.dra.manifests import allocated, claim_manifest, result
from tests.chaos.checker import Checker
from tests.chaos.claimants import inventory
from tests.chaos.devices import ONE_CLAIM_FOR_ALL, read_claim
from tests.chaos.test_checker import node, waiting

CARDS = [result(NVIDIA, "nvidia", f"gpu-{minor}") for minor in range(2)]
SHARE = result(HAMI, "hami", "hami-gpu-0", shareID="any", consumedCapacity={"memory": "10Gi", "cores": "20"})
SMALL, LARGE = (result(NVIDIA, "mig", f"gpu-0-mig-{name}") for name in ("2g20gb-14-2", "3g40gb-9-0"))


def wanting(name, wants="card", **fields):
    return waiting(name, cards=0, wants=wants, **fields)


def claim(name, taken=None, users=None):
    raw = claim_manifest(name) | {"status": {}}
    raw["metadata"]["uid"] = name
    pods = [{"metadata": {"name": user, "uid": user}} for user in ([name] if users is None else users)]
    return read_claim(allocated(raw, taken["pool"], taken, pods=pods) if taken else raw)


def served(name, taken):
    pod = wanting(name)
    return [pod, claim(name, taken), replace(pod, node=taken["pool"], phase="Running")]


def verdict(*history, nodes=("nvidia", "hami", "mig")):
    judge = Checker({}, inventory())
    with_drivers = [replace(node(), name=name, cards=(), has_drivers=True) for name in nodes]
    for version, state in enumerate([*with_drivers, *history]):
        judge.see(version, state)
    return "\n".join([*judge.broken, *judge.unfinished()])


def test_a_sound_history_passes():
    assert verdict(*served("a", CARDS[0]), *served("b", SMALL), wanting("c", "pair")) == ""
    assert (
        verdict(
            *served("a", SHARE), *served("b", SHARE | {"device": "hami-gpu-1"}), wanting("c", "large-share")
        )
        == ""
    )
    assert verdict(claim("a", CARDS[0]), claim("a"), *served("b", CARDS[0])) == ""


@pytest.mark.parametrize(
    ("history", "complaint"),
    [
        ([*served("a", CARDS[0]), claim("b", CARDS[0]), claim("b")], "gpu-0 is allocated 2 times"),
        ([*served("a", SHARE), *served("b", SHARE)], "has less memory"),
        ([*served("a", SMALL), *served("b", LARGE)], "has less memory-slice-2"),
        ([*served("a", CARDS[0]), claim("a")], "lost the claim a while it ran"),
        ([wanting("a"), served("a", CARDS[0])[-1]], "with claims reserved on []"),
        ([claim("a", CARDS[0], users=[])], "leaked: a"),
        ([wanting("a", "attached"), claim("a", CARDS[0])], "leaked: a"),
        ([*served("a", SMALL), wanting("b", "pair")], "b fits, but is told"),
        ([*served("a", SMALL), wanting("b", "large-mig")], "b fits, but is told"),
        ([*served("a", SHARE), wanting("b", "small-share")], "b fits, but is told"),
    ],
)
def test_each_broken_promise_is_noticed(history, complaint):
    assert complaint in verdict(*history)


def test_a_gang_on_one_claim_needs_one_card_and_one_with_a_claim_each_needs_more():
    def with_one_card_free(wants):
        gang = [wanting(name, wants, gang="g", minimum=2) for name in "xy"]
        return verdict(*served("a", CARDS[0]), *gang, nodes=["nvidia"])

    assert with_one_card_free("card") == ""
    assert "x fits, but is told" in with_one_card_free(ONE_CLAIM_FOR_ALL)
