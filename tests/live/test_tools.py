import asyncio
import json
import signal
import sys

from allot.sandbox.role_processes import child_environment
from tests.support.builders import a_node, a_pod, assignment_of
from tests.support.cluster import eventually


async def test_top_and_why_show_who_got_what_and_who_waits(cluster):
    await cluster.create(a_node(), a_pod("placed", 12384, cores=25))
    await cluster.running("placed")
    await cluster.create(a_pod("waits", 8000, annotations={"nvidia.com/nouse-gputype": "[red]\x1b[2J"}))
    condition = await cluster.waiting("waits", "needs 8000 MiB, best card has 4000")

    top, drawn, placed, waits, typo, unlike = await asyncio.gather(
        cluster.allot("top", "--json"),
        cluster.allot("top"),
        cluster.allot("why", "default/placed"),
        cluster.allot("why", "waits", "--json"),
        cluster.allot("why", "default/wait\x1b"),
        cluster.allot("why", "waits", "--stock-plugin-nodes", "plugin=stock"),
    )

    (card,) = json.loads(top[1])["nodes"][0]["cards"]
    assert (card["used_memory_mib"], card["used_cores"], card["pods"][0]["pod"]) == (
        12384,
        25,
        "default/placed",
    )
    assert "placed" in drawn[1] and "12384" in drawn[1]
    assert "12384 MiB and 25 cores of GPU-n-0" in placed[1] and "policy" in placed[1]
    assert json.loads(waits[1])["message"] == condition["message"]
    assert typo[0] == 2 and "Did you mean default/waits?" in typo[2] and "\x1b" not in typo[2]
    assert "runs with other settings" in unlike[2] and waits[2] == ""
    (event,) = await eventually(lambda: cluster.events("waits"))
    assert (event["reason"], event["note"]) == ("FailedScheduling", condition["message"])


async def test_top_watch_follows_the_cluster_until_it_is_interrupted(cluster):
    await cluster.given(a_node())
    command = (sys.executable, "-m", "allot", "top", "--watch", "--json")
    environment = child_environment(cluster.servers.environment)
    top = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE, env=environment)
    assert b"default/a" not in await top.stdout.readline()

    await cluster.create(a_pod("a", 1000))

    async for line in top.stdout:
        if b"default/a" in line:
            break
    top.send_signal(signal.SIGINT)
    assert await top.wait() == 0


async def test_audit_exits_1_on_drift_and_names_it(cluster):
    await cluster.create(a_node(), a_pod("a", 1000))
    await cluster.running("a")
    assert (await cluster.allot("audit"))[0] == 0

    await cluster.redis.hincrby("{allot}:counters", "gap:node/n/memory:GPU-n-0", 7)
    code, output, _ = await cluster.allot("audit")
    await cluster.redis.flushall()

    assert (code, output) == (
        1,
        "counter now:node/n/memory:GPU-n-0 is off by +7 from the sum of its bookings\n",
    )


async def test_spread_sees_fractions_with_three_workers(cluster):
    policies = {"hami.io/node-scheduler-policy": "spread", "hami.io/gpu-scheduler-policy": "binpack"}
    for turn in range(3):
        await cluster.given(a_node("m", cards=2), a_node("n", cards=2))

        await cluster.create(*(a_pod(f"p{turn}{i}", percent=50, annotations=policies) for i in range(4)))

        bound, _ = await cluster.settled()
        cards = sorted(assignment_of(pod)[0][0] for pod in bound)
        assert cards[0] == cards[1] < cards[2] == cards[3] and cards[0][:5] != cards[2][:5]
        await cluster.clear()
        cluster.start_kubelets()


async def test_the_simulated_node_fails_a_pod_whose_hand_over_is_wrong(cluster):
    await cluster.create(a_node())  # First, or the pod may find no kubelet.
    await cluster.create(a_pod("smuggled", 1000, spec={"nodeName": "n"}))

    pod = await cluster.until_pod("smuggled", lambda pod: pod["status"]["phase"] == "Failed")

    assert pod["status"]["reason"] == "UnexpectedAdmissionError"
