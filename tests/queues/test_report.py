"""The tree of queues as data, and as it is drawn."""

import msgspec

from allot.reports.queue_table import draw_queues
from allot.reports.queues import queue_uses
from allot.reports.terminal import console
from allot.sandbox.crds import own_crd
from schemas.queues.dialects import _OwnSpec, _OwnTerms
from tests.support.builders import a_node
from tests.support.queues import Teams, a_kai_queue, a_volcano_queue, an_own_queue, in_queue, pods_in


def drawn(world, **options):
    with console.capture() as capture:
        console.print(draw_queues(queue_uses(world.view), **options), width=200)
    return capture.get()


def test_the_crd_has_exactly_the_fields_that_are_read():
    spec = own_crd("queue")["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]
    terms = spec["properties"]["resources"]["additionalProperties"]
    for schema, struct in ((spec, _OwnSpec), (terms, _OwnTerms)):
        assert set(schema["properties"]) == {field.encode_name for field in msgspec.structs.fields(struct)}


def test_each_queue_has_its_figures_with_those_of_the_queues_below():
    tree = [
        an_own_queue("b", 2, guarantee=1, parent="p"),
        an_own_queue("p", limit=7),
        an_own_queue("a", 1.5, limit=4, parent="p", models={"A10": {"limit": 9}}),
    ]
    world = Teams(a_node(cards=8), *tree, *pods_in("a", 6), in_queue("b", "b-0", percent=25))

    uses = queue_uses(world.view)

    assert [(each.id, each.parent, each.depth, each.pods, each.waiting_pods) for each in uses.queues] == [
        ("allot/p", "", 0, 5, 2),
        ("allot/a", "allot/p", 1, 4, 2),
        ("allot/b", "allot/p", 1, 1, 0),
    ]
    assert uses.total["gpu"] == 8
    assert [line.split() for line in drawn(world).splitlines()[:5]] == [
        ["QUEUE", "RESOURCE", "QUOTA", "GUARANTEE", "LIMIT", "SHARE", "HELD", "BORROWED", "WAITING"],
        ["p", "GPUs", "3.5", "-", "7", "7", "4.25", "0.75", "2"],
        ["a", "GPUs", "1.5", "-", "4", "4", "4", "2.5", "2"],
        ["A10", "0", "-", "9", "6", "4", "4", "2"],
        ["b", "GPUs", "2", "1", "-", "1", "0.25", "0", "0"],
    ]
    assert drawn(world).endswith("\n\nTo divide: cpu 64, GPUs 8, memory 512Gi, A10 8\n")
    assert drawn(world, all_resources=True).count("memory") == 4


def test_broken_closed_and_missing_queues_are_shown_with_their_pods_and_users_text_stays_text():
    world = Teams(
        a_node(),
        a_kai_queue("lost", parent="[red]\x1b[2J"),
        a_volcano_queue("shut") | {"status": {"state": "Closed"}},
        an_own_queue("odd", models={"[bold]\x1b": {"limit": 1}}),
        in_queue("lost", "one", "kai"),
        in_queue("nowhere", "two"),
    )

    text = drawn(world)

    assert "kai/lost (broken)" in text
    assert "  shut (closed)" in text
    assert "! Queue lost has the parent '[red]\\x1b[2J', which was not found." in text
    assert "! default/two: Queue 'nowhere' (allot.io/v1alpha1) was not found." in text
    assert "[BOLD]\\x1b" in text
    assert "\x1b" not in text


def test_a_cluster_without_queues_says_so():
    assert drawn(Teams(a_node())) == "There are no queues.\n"
