import csv
import random
from collections import Counter
from pathlib import Path
from xml.etree import ElementTree

import pytest

TRACES = Path(__file__).parents[3] / "shared" / "traces"
NODES = "sn,cpu_milli,memory_mib,gpu,model\nsmall,8000,16384,1,A10\nlarge,64000,262144,4,A100\n"
HEADER = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec\n"
PODS = f"""{HEADER}a,1000,1024,1,600,A10
b,1000,1024,1,600,A10
pair,12000,2048,2,1000,
c,1000,1024,1,400,T4|A10
cpu,32000,1024,0,0,
"""
PLACED = [("a", "small", "0"), ("pair", "large", "0|1"), ("c", "small", "0"), ("cpu", "large", "")]


def a_random_trace(seed, nodes=12, pods=150):
    dice = random.Random(seed)
    hosts = [
        f"n{i},{dice.choice([16, 96])}000,131072,{dice.choice([0, 2, 8])},M{i % 2}" for i in range(nodes)
    ]
    sizes = ["0,0", "1,1000", "2,1000", "1,500", "1,333", "1,125", "1,810"]
    work = [
        f"p{i},{dice.choice([1, 4, 9])}000,{dice.choice([2048, 30000])},"
        f"{dice.choice(sizes)},{dice.choice(['', '', 'M1'])}"
        for i in range(pods)
    ]
    return {"nodes": "\n".join([NODES.split()[0], *hosts]), "pods": HEADER + "\n".join(work)}


def test_pods_are_offered_once_in_order_and_models_match_whole(placements):
    assert placements("--policy", "least-waste", nodes=NODES, pods=PODS) == PLACED


def test_the_report_counts_what_was_placed_and_says_why_the_rest_was_not(simulate):
    (result,) = simulate(nodes=NODES, pods=PODS)["results"]

    assert (result["policy"], result["allocated_percent"]) == ("least-waste", 60)
    assert (result["pods_offered"], result["pods_placed"]) == (5, 4)
    assert "lacked free GPU memory (needs 600 MiB, best card has 400)" in result["commonest_refusal"]


@pytest.mark.parametrize("policy", ["least-waste", "binpack/spread"])
def test_nothing_is_overbooked_and_a_pod_is_dropped_only_if_it_fits_nowhere(placements, policy):
    files = a_random_trace(1)
    placed = {pod: (node, cards) for pod, node, cards in placements("--policy", policy, **files)}
    nodes = {
        name: [int(cpu), int(memory), [1000] * int(cards), model]
        for name, cpu, memory, cards, model in csv.reader(files["nodes"].split()[1:])
    }

    for name, *numbers, spec in csv.reader(files["pods"].split()[1:]):
        cpu, memory, count, milli = map(int, numbers)
        fitting = [
            node
            for node, (free_cpu, free_memory, cards, model) in nodes.items()
            if cpu <= free_cpu and memory <= free_memory and sum(left >= milli for left in cards) >= count
            if not count or spec in ("", model)
        ]
        assert placed[name][0] in fitting if name in placed else not fitting
        if name in placed:
            node, cards = nodes[placed[name][0]], {int(i) for i in placed[name][1].split("|") if i}
            node[:3] = (
                node[0] - cpu,
                node[1] - memory,
                [n - milli * (i in cards) for i, n in enumerate(node[2])],
            )
            assert len(cards) == count
            assert min(node[2], default=0) >= 0


def test_no_placement_depends_on_later_pods(placements):
    files = a_random_trace(2, pods=90)
    other = "\n".join(files["pods"].split()[:61] + [f"p{i},1000,1024,8,1000," for i in range(60, 90)])

    first, second = placements(**files), placements(**files | {"pods": other})

    assert [row for row in first if int(row[0][1:]) < 60] == [row for row in second if int(row[0][1:]) < 60]


@pytest.mark.parametrize(("load", "offered"), [("0.5", 5), ("1.3", 13), ("3", 30)])
def test_a_load_drops_or_copies_pods(simulate, load, offered):
    pods = HEADER + "".join(f"p{i},1,1,1,500,\n" for i in range(8))

    (result,) = simulate("--load", load, nodes=NODES, pods=pods)["results"]

    assert (result["pods_offered"], result["pods_placed"]) == (offered, min(offered, 10))


def test_a_seed_fixes_the_order(placements):
    runs = [placements("--load", "0.8", "--seed", seed, **a_random_trace(3)) for seed in (1, 1, 2)]

    assert runs[0] == runs[1] != runs[2]
    assert {node for _, node, _ in runs[0]} <= {f"n{i}" for i in range(12)}


def test_churn_of_whole_cards_gives_erlangs_figure(simulate):
    """Five servers under a load of five lose 28.5% of their arrivals."""
    pods = HEADER + "p,1,1,1,1000,\n"

    report = simulate("--churn", "--seeds", "40", "--policy", "binpack", nodes=NODES, pods=pods)

    assert report["results"][0]["allocated_percent"] == pytest.approx(71.5, abs=5)


def test_several_policies_share_one_table_and_one_plot(allot, tmp_path):
    code, output, _ = allot("simulate", "--policy", "least-waste,spread", "--plot", tmp_path / "plot.svg")

    rows = {
        words[0]: float(words[2][:-1])
        for line in output.splitlines()
        if (words := line.split())[1:] and "%" in words[1]
    }
    assert code == 0
    assert rows["least-waste"] > rows["spread"] + 3
    tags = Counter(
        element.tag.rpartition("}")[2] for element in ElementTree.parse(tmp_path / "plot.svg").iter()
    )
    assert tags["polyline"] == 2


def test_a_long_run_shows_progress(allot, monkeypatch):
    monkeypatch.setattr("allot.commands.simulate._QUIET_SECONDS", 0)

    _, _, errors = allot("simulate", "--policy", "spread", "--load", "0.1")

    assert "100% done, now spread" in errors


@pytest.mark.parametrize(
    "save",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(",", "\t").encode("utf-16"),
        lambda text: (
            "sep=;\n" + text.replace(",", ";").replace(";12000;", ";12.000;").replace(";600;", ";600,00;")
        ),
        lambda text: "Cluster plan,,\n,,\n" + text.replace("\n", ",,\n") + ",,,,\n\n",
        lambda text: (
            text.replace("cpu_milli", " CPU Milli ")
            .replace(",12000,", ',"12,000",')
            .replace(",600,", ",600.0,")
        ),
        lambda text: "\n".join(
            ",".join(f'"{cell}"' for cell in line.split(",")[::-1]) for line in text.split()
        ),
    ],
)
def test_a_spreadsheets_csv_gives_the_same_result(placements, save):
    assert placements(nodes=save(NODES), pods=save(PODS)) == PLACED


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("x,lots,1,1,500,", "line 7, column cpu_milli: it is 'lots'"),
        ("x,1,-1,1,500,", "line 7, column memory_mib: it is '-1'"),
        ("x,1,1,1,0.5,", "line 7, column gpu_milli: it is '0.5'"),
        ("x,1,1,1,1001,", "line 7, column gpu_milli: it is '1001'. Write a whole number from 0 to 1000"),
        ("x,1,1,0,500,", "line 7, column gpu_milli: it is 500, but num_gpu is 0"),
        ("x,1.000,1,1,500,", "line 7, column cpu_milli: '1.000' may be thousands or a fraction"),
        ("x,1,1", "line 7, column num_gpu: it is empty"),
        ("x,1,1,1,500,T4,A10", "line 7, column 7: the header has only 6 columns"),
        ("a,1,1,1,500,", "line 7, column name: 'a' is also on line 2"),
        ("=A1,1,1,1,500,", "line 7, column name: '=A1' is no name"),
        ('"x,1,1,1,500,', "line 7: unexpected end of data"),
    ],
)
def test_a_bad_row_is_named_by_line_and_column(simulate, row, message):
    assert f"pods, {message}" in simulate(nodes=NODES, pods=PODS + row)


@pytest.mark.parametrize(
    ("arguments", "files", "message"),
    [
        ((), {"nodes": PODS, "pods": NODES}, "nodes, line 1: the header lacks sn, gpu, model"),
        ((), {"nodes": NODES}, "has no pods"),
        ((), {"nodes": NODES, "pods": HEADER}, "pods has no pods"),
        ((), {"dump": NODES}, "name it with --nodes or --pods"),
        (
            (),
            {"nodes": NODES.replace(",1,A", ",0,A").replace(",4,A", ",0,A"), "pods": PODS},
            "no node has a healthy",
        ),
        (("--load", "130"), {}, "1.3 is 130%"),
        (("--load", "nan"), {}, "1.3 is 130%"),
        (("--load", "1"), {"nodes": NODES, "pods": HEADER + "cpu,1,1,0,0,"}, "pods that ask for GPUs"),
        (("--policy", "best"), {}, "one of binpack, least-waste, spread"),
        (("--policy", "binpack,spread", "--placements", "out.csv"), {}, "writes one run"),
        (("--placements", "pods"), {"nodes": NODES, "pods": PODS}, "is also an input"),
        (("--plot", "missing/plot.svg"), {}, "a folder that exists"),
    ],
)
def test_a_mistake_is_refused_with_its_cure(simulate, arguments, files, message):
    assert message in simulate(*arguments, **files)


@pytest.mark.skipif(not TRACES.is_dir(), reason="Alibaba's trace is not part of the project")
def test_on_alibabas_trace_it_beats_the_published_figures_of_fgd(simulate):
    files = (
        "--nodes",
        TRACES / "openb_node_list_gpu_node.csv",
        "--pods",
        TRACES / "openb_pod_list_default.csv",
    )

    (result,) = simulate(*files, "--load", "1.3")["results"]

    assert result["allocated_percent_at_full_load"] > 95.23
    assert result["allocated_percent"] > 95.39
