"""The extender's answers, without its servers."""

import pytest

from allot.reports.why import explain_pod, find_pod
from runtime.settings import Settings
from scheduler.extender.filter import judging
from scheduler.extender.preempt import refine
from scheduler.extender.retry import Reminders
from scheduler.extender.role import check_settings
from scheduler.extender.wire import MetaPod, MetaVictims
from schemas import keys
from schemas.errors import InputError
from tests.support.binder import annotated
from tests.support.builders import a_node
from tests.support.preemption import HIGH, a_budget, a_high_pod, a_low_pod
from tests.support.quotas import a_quota
from tests.support.world import World

WHOLE = 16384
NAMES = ("default-scheduler",)
WEB = {"app": "web"}


def extended(*manifests, mib=8000, spec=None, **policy):
    pod = a_high_pod("h", mib, spec={"schedulerName": NAMES[0], **(spec or {})})
    return World(*manifests, pod, extender_scheduler_name=NAMES, **policy)


def judge_of(world, name="h"):
    return judging(world.view, find_pod(world.view, name), world.now)


def sort(world, *nodes):
    with judge_of(world) as judge:
        return judge.sort(nodes)


def refined(world, violations=0, **proposals):
    """Return, for each node that is kept, the names of its victims and the number of violations."""
    uid_of = {pod.name: pod.uid for pod in world.view.pods.values()}
    asked = {
        node: MetaVictims(pods=[MetaPod(uid=uid_of.get(name, name)) for name in names], violations=violations)
        for node, names in proposals.items()
    }
    with judge_of(world) as judge:
        reply = refine(judge, asked)
    return {node: ([p.uid.partition(".")[0] for p in v.pods], v.violations) for node, v in reply.items()}


def test_its_pods_are_never_queued():
    world = extended(a_node())
    assert world.rounds == 0 and world.orders == []
    assert "with Allot as its extender" in explain_pod(world.view, find_pod(world.view, "h")).message


def test_filter_tells_what_eviction_could_cure_from_what_it_could_not():
    sick = a_node("sick", [{}, {"health": False}])
    lows = a_low_pod("a", WHOLE, "full"), a_low_pod("b", WHOLE, "sick")
    world = extended(
        a_node("free"), a_node("full"), a_node("small", mib=4000), a_node("unasked"), sick, *lows
    )

    sorting = sort(world, "free", "full", "sick", "small", "unknown")

    assert sorting.fitting == ["free"]
    assert sorting.crowded.keys() == {"full", "sick"} and sorting.hopeless.keys() == {"small", "unknown"}
    assert sorting.crowded["full"] == "node(s) lacked free GPU memory (needs 8000 MiB, best card has 0)"


def test_filter_follows_changes_of_a_node_and_of_the_quota():
    world = extended(a_node())
    assert sort(world, "n").fitting == ["n"]
    assert sort(world.add(a_low_pod("a", WHOLE)), "n").fitting == []
    assert sort(world.remove("a"), "n").fitting == ["n"]
    assert "exceeds quota" in sort(world.add(a_quota(100)), "n").hopeless["n"]


def test_filter_refuses_a_bad_request_everywhere_and_leaves_claims_to_kube_scheduler():
    assert "counts MiB, not bytes" in sort(extended(a_node(), mib="8Gi"), "n").hopeless["n"]
    assert sort(
        extended(a_node(), spec={"resourceClaims": [{"name": "c", "resourceClaimName": "c"}]}), "n"
    ).fitting == ["n"]


def test_a_pod_of_a_scheduler_that_was_not_named_is_an_error():
    world = extended(a_node(), a_high_pod("other", 100, spec={"schedulerName": "second"}))
    with pytest.raises(InputError, match="--extender-scheduler-name"), judge_of(world, "other"):
        pass


@pytest.mark.parametrize(("priority", "fitting"), [(HIGH, []), (HIGH - 1, ["n"])])
def test_the_holds_of_allots_own_preemptors_count_by_priority(priority, fitting):
    world = extended(a_node(), a_low_pod("a", 4000), a_high_pod("holder", WHOLE, priority=priority))
    assert sort(world, "n").fitting == fitting


@pytest.mark.parametrize(("priority", "fitting"), [(HIGH, []), (HIGH - 1, ["n"])])
def test_the_cards_of_a_pod_that_kube_scheduler_nominated_are_kept_for_it(priority, fitting):
    nominee = a_high_pod("nominee", WHOLE, priority=priority, spec={"schedulerName": NAMES[0]})
    world = extended(a_node(), a_low_pod("victim", 4000), nominee | {"status": {"nominatedNodeName": "n"}})
    assert sort(world.terminate("victim"), "n").fitting == fitting
    assert sort(world.remove("nominee"), "n").fitting == ["n"]


def test_of_two_equal_nominees_for_one_room_one_gets_it():
    nominees = [a_high_pod(name, WHOLE, spec={"schedulerName": NAMES[0]}) for name in "ab"]
    world = extended(a_node(), *(pod | {"status": {"nominatedNodeName": "n"}} for pod in nominees))
    for name, fitting in (("a", ["n"]), ("b", [])):
        with judge_of(world, name) as judge:
            assert judge.sort(["n"]).fitting == fitting


def test_scores_follow_the_node_policy():
    lows = [a_low_pod(f"on-{node}", mib, node) for node, mib in (("b", 2000), ("c", 4000), ("d", WHOLE))]
    with judge_of(extended(*map(a_node, "abcd"), *lows, node_policy="binpack")) as judge:
        assert judge.scores("abcde") == {"a": 1, "b": 5, "c": 10, "d": 0, "e": 0}


def crowded(*more, **options):
    lows = (
        a_low_pod("proposed", 1000),
        a_low_pod("large", 12000, priority=20, labels=WEB),
        a_low_pod("small", 1000),
    )
    return extended(a_node(), *lows, *more, **options)


def test_preempt_keeps_the_proposal_and_adds_what_the_cards_need():
    assert refined(crowded(), n=["proposed"]) == {"n": (["large", "proposed"], 0)}
    assert refined(crowded(), n=["small", "large"]) == {"n": (["large", "small"], 0)}
    assert refined(crowded(), n=[]) == {"n": (["large"], 0)}


def test_preempt_breaks_no_budget_whether_it_adds_the_victim_or_kube_scheduler_proposed_it():
    assert refined(crowded(a_budget("web", 0, **WEB)), n=["proposed"]) == {}
    assert refined(crowded(a_budget("web", 0, **WEB)), n=["large"]) == {}
    assert refined(crowded(a_budget("web", 1, **WEB)), violations=1, n=["large"]) == {"n": (["large"], 0)}
    assert refined(crowded(a_budget("all", 1, selector={})), n=["proposed"]) == {}
    assert refined(crowded(a_budget("all", 2, selector={})), n=["proposed"])["n"][0] == ["large", "proposed"]


@pytest.mark.parametrize(
    ("pod", "policy"),
    [
        (a_low_pod("x", 100, priority=HIGH), {}),
        (a_low_pod("x", 100, annotations={"kubernetes.io/config.mirror": "hash"}), {}),
        (a_low_pod("x", 100, age=1), {"preemption_min_runtime_seconds": 60}),
        (a_low_pod("x", 100, priority=100, labels={"kai.scheduler/queue": "q"}), {}),
        (a_low_pod("x", 100, "elsewhere"), {}),
        (a_low_pod("x", 100), {"preemption": False}),
    ],
    ids=["equal priority", "mirror", "too young", "safe by KAI", "not on the node", "evictions off"],
)
def test_preempt_drops_a_node_whose_proposal_has_a_protected_pod(pod, policy):
    assert refined(crowded(pod, **policy), n=["x"]) == {}


def test_preempt_drops_a_hopeless_node_and_keeps_the_others():
    world = crowded(a_node("m"), a_low_pod("peer", 12000, "m", priority=HIGH), a_low_pod("x", 100, "m"))
    assert refined(world, n=["large"], m=["x"], unknown=[]).keys() == {"n"}


def test_preempt_evicts_nobody_if_ending_pods_make_room():
    world = crowded(a_node("m"), a_low_pod("ending", WHOLE, "m")).terminate("ending")
    assert refined(world, n=[], m=[]) == {}


def test_a_pod_that_was_turned_away_is_reminded_once_when_it_fits():
    world, reminders = crowded(), Reminders()
    reminders.note(find_pod(world.view, "h"), ["n"], fitted=False, now=world.now)
    assert list(reminders.due(world.view, world.now)) == []

    world.remove("large")
    assert [order.ticket.name for _ in range(2) for order in reminders.due(world.view, world.now)] == ["h"]


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"extender_scheduler_name": ()}, "serves no scheduler"),
        ({"scheduler_name": NAMES}, "schedules by itself"),
        ({"extender_address": "0.0.0.0:8888"}, "anyone could bind pods"),
        ({"extender_address": ":8888", "extender_cert_file": "c", "extender_key_file": "k"}, "anyone could"),
        ({"extender_client_ca_file": "ca"}, "needs both"),
    ],
)
def test_unsafe_or_useless_settings_are_refused(settings, words):
    with pytest.raises(InputError, match=words):
        check_settings(Settings(**{"extender_scheduler_name": NAMES, **settings}))


@pytest.mark.parametrize(("elsewhere", "reply"), [("n", {"n": (["g0", "g1"], 0)}), ("m", {})])
def test_preempt_takes_a_gang_only_if_all_of_it_is_on_the_node(elsewhere, reply):
    gang = {keys.GANG: "g", keys.GANG_MINIMUM: "2"}
    members = a_low_pod("g0", 12000, annotations=gang), a_low_pod("g1", 100, elsewhere, annotations=gang)
    world = extended(a_node(), a_node("m"), *members)
    assert refined(world, n=["g0"]) == refined(world, n=[]) == reply


def test_preempt_does_not_add_the_rest_of_a_gang_against_its_budget():
    gang = {"annotations": {keys.GANG: "g", keys.GANG_MINIMUM: "2"}, "labels": WEB}
    members = a_low_pod("g0", 12000, **gang), a_low_pod("g1", 100, **gang)
    assert refined(extended(a_node(), *members, a_budget("web", 1, **WEB)), n=["g0"]) == {}
    assert refined(extended(a_node(), *members, a_budget("web", 2, **WEB)), n=["g0"]) == {
        "n": (["g0", "g1"], 0)
    }


def test_unlike_pods_of_one_workload_are_judged_and_reminded_each_by_its_own_request():
    fields = {"annotations": {keys.VOLCANO_GROUP: "g"}, "spec": {"schedulerName": NAMES[0]}}
    pods = a_high_pod("large", WHOLE, **fields), a_high_pod("small", 1000, **fields)
    world, reminders = extended(a_node(), a_low_pod("a", 8000), *pods), Reminders()
    for name, fitting in (("small", ["n"]), ("large", [])):
        with judge_of(world, name) as judge:
            assert judge.sort(["n"]).fitting == fitting

    for name in ("large", "small"):
        reminders.note(find_pod(world.view, name), ["n"], fitted=False, now=world.now)
    assert [order.ticket.name for order in reminders.due(world.view, world.now)] == ["small"]


def test_a_pod_that_requires_a_topology_is_refused_and_one_that_prefers_it_is_not():
    world = extended(a_node(labels={"rack": "a"}))
    assert sort(world.change("h", annotated({keys.TOPOLOGY_PREFERRED: "rack"})), "n").fitting == ["n"]

    world.change("h", annotated({keys.TOPOLOGY_REQUIRED: "rack"}))

    assert "which an extender cannot keep" in sort(world, "n").hopeless["n"]
