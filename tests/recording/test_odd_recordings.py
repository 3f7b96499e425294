"""Seeded: a recording that is well-formed but odd gives a result or a clear error, and never a traceback."""

import json
from random import Random

import pytest

from tests.support.builders import a_node, a_pod
from tests.support.gangs import a_gang
from tests.support.odd import SEEDS, made_odd
from tests.support.preemption import a_high_pod, a_low_pod
from tests.support.quotas import a_quota
from tests.support.recordings import RecordedWorld, read_lines, write_lines


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    world = RecordedWorld(a_node(cards=2), a_quota(40000), a_low_pod("low", 16384), a_pod("a", 4000))
    world.add(a_high_pod("high", 16384)).wait(2).finish().add(*a_gang("g", 2, 4000))
    return read_lines(world.wait(2).remove("high").save(tmp_path_factory.mktemp("odd") / "sound.jsonl"))


@pytest.mark.parametrize("options", [[], ["--pod", "high"], ["--until", "3s"], ["--config"]], ids=str)
def test_an_odd_recording_raises_nothing(lines, options, allot, tmp_path):
    (settings := tmp_path / "settings.yaml").write_text("node_policy: spread\n")
    options = [*options, settings] if options == ["--config"] else options
    codes = set()
    for seed in range(2 * len(SEEDS)):
        odd = write_lines(tmp_path / "odd.jsonl", made_odd(Random(f"{options[:1]} {seed}"), lines))

        code, _, errors = allot("replay", odd, *options)

        assert code in (0, 1) or (code == 2 and "odd.jsonl" in errors), errors
        codes.add(code)
    assert codes >= {0, 2}


def test_a_fact_under_anothers_key_is_named(lines, allot, tmp_path):
    text = "".join(json.dumps(line) + "\n" for line in lines)
    (odd := tmp_path / "odd.jsonl").write_text(text.replace('"key": "node/', '"key": "pod/', 1))

    code, _, errors = allot("replay", odd)

    assert code == 2
    assert "the fact under the key 'pod/n.1' is 'node/n.1'" in errors


def test_a_clock_that_jumps_by_years_while_a_pod_waits_is_replayed(allot, tmp_path):
    world = RecordedWorld(a_node(), a_pod("a", 16384), a_pod("b", 16384)).wait(10**9).remove("a")
    (settings := tmp_path / "settings.yaml").write_text("node_policy: spread\n")

    _, output, _ = allot("replay", world.save(tmp_path / "long.jsonl"), "--config", settings, "--json")

    assert json.loads(output)["other"]["longest_wait_seconds"] == 10**9
