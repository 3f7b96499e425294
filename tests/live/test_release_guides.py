"""Follows the guides to upgrading and migrating. Helm installs the chart, and its pods run as processes."""

import asyncio
import json
import re
from contextlib import asynccontextmanager
from itertools import count

import pytest

from allot.sandbox.kubelet import RUN_SECONDS
from allot.sandbox.servers import running_servers
from runtime.kube import Kube
from tests.support.builders import a_node, a_pod, a_running_pod, assignment_of
from tests.support.cluster import Cluster, eventually, run_allot
from tests.support.containers import Containers, SystemNode
from tests.support.gangs import a_gang
from tests.support.guides import GUIDES, ROOT, Shell, blocks_of
from tests.support.port_forward import forwarding_kubelet

FIRST_RELEASE = "56ed4e2"
ONE_OF_EACH = "".join(f"{role}: {{replicas: 1}}\n" for role in ("watcher", "scheduler", "binder"))
PLACEHOLDERS = {"TAG": "0.2.0", "NODE": "n", "YOUR_REGISTRY": "registry.invalid"}


class Site:
    """A cluster that has never seen Allot, and an operator who has only its kubeconfig."""

    def __init__(self, cluster, containers, shell):
        self.cluster, self.containers, self.shell = cluster, containers, shell
        self.node = SystemNode(containers)

    async def allot(self, *arguments, codes=(0,)):
        code, output, errors = await run_allot(*arguments, KUBECONFIG=str(self.cluster.servers.kubeconfig))
        assert code in codes, output + errors
        return output + errors

    async def follow(self, guide, heading):
        """Run the commands of one section, and write the files that it shows."""
        section = (GUIDES / guide).read_text().partition(f"# {heading}\n")[2].partition("\n## ")[0]
        blocks = blocks_of(section, "sh", "yaml")
        assert blocks
        output = ""
        for kind, text in blocks:
            if kind == "yaml":
                self.shell.save(text + ONE_OF_EACH)
            else:
                script = re.sub("|".join(PLACEHOLDERS), lambda word: PLACEHOLDERS[word[0]], text)
                for command in script.replace("\\\n", "").strip().splitlines():
                    output += await self.shell.run(command)
        return output


@pytest.fixture
async def site(tmp_path):
    async with running_servers() as servers, Kube(str(servers.kubeconfig)) as kube:
        cluster = Cluster(servers, kube)
        containers = Containers(cluster, servers.folder, "allot")
        site = Site(cluster, containers, await Shell.open(tmp_path, {"KUBECONFIG": str(servers.kubeconfig)}))
        async with forwarding_kubelet(servers.folder, containers.ports) as port:
            tending = asyncio.create_task(site.node.run(port))
            yield site
            cluster.stop_kubelets()
            tending.cancel()
            await asyncio.wait([tending])
        logs = {name: process.log.read_text() for name, process in site.node.processes.items()}
    for name, log in logs.items():
        print(f"--- {name}\n{log[-1500:]}")
    assert tending.cancelled(), tending.exception()
    assert not cluster.kubelets.rejections
    for name, log in logs.items():
        # As the guide says, the first release's auditor ends when it meets a later one's ledger.
        is_old_auditor = "auditor" in name and "old/allot/commands/auditor.py" in log
        assert is_old_auditor or not (name in site.node.crashed or "Traceback" in log), name


@asynccontextmanager
async def pods_arriving(cluster, prefix):
    """Keep asking for small shares, one after another. Each must come to run."""
    is_over = False

    async def arrive():
        for number in count():
            await cluster.create(a_pod(name := f"{prefix}-{number}", 100))
            await cluster.running(name)
            if is_over:
                return
            await asyncio.sleep(1)
            await cluster.delete(name, grace=1)

    task = asyncio.create_task(arrive())
    try:
        yield
        is_over = True
        await task
    finally:
        task.cancel()


async def first_release(shell):
    """Check it out, with the metadata from which it reads its own version."""
    await shell.run(f"mkdir old; git -C {ROOT} archive {FIRST_RELEASE} | tar -x -C old")
    metadata = shell.folder / "old/allot_scheduler-0.1.0.dist-info/METADATA"
    metadata.parent.mkdir()
    metadata.write_text("Metadata-Version: 2.1\nName: allot-scheduler\nVersion: 0.1.0\n")
    return shell.folder / "old"


async def test_an_upgrade_from_the_first_release_and_back_keeps_the_pods_and_the_history(site):
    cluster, shell = site.cluster, site.shell
    site.containers.sources["0.1.0"] = await first_release(shell)
    values = f"podAnnotations: {{{RUN_SECONDS}: '0'}}\nsettings: {{node_policy: spread}}\n"
    (shell.folder / "first.yaml").write_text(values + ONE_OF_EACH)
    await shell.run(
        "helm install allot old/deploy/helm/allot -n allot --create-namespace --wait -f first.yaml"
    )

    async def assignments():
        pods = [await cluster.running(name) for name in ("gang-0", "gang-1")]
        return [(pod["metadata"]["uid"], assignment_of(pod)) for pod in pods]

    async def hand_over(leaving, waiting):
        await cluster.waiting(waiting)
        await cluster.delete(leaving)
        await cluster.running(waiting)

    cluster.start_kubelets()
    await cluster.create(a_node(cards=3), *a_gang("gang", 2), a_pod("first", 10000))
    before = await assignments()
    await cluster.running("first")
    await cluster.create(a_pod("second", 10000))
    await cluster.waiting("second")

    async with pods_arriving(cluster, "up"):
        await site.follow("upgrade.md", "Upgrade, and go back")
    await hand_over("first", "second")
    await cluster.create(a_pod("third", 10000))
    await cluster.waiting("third")

    async with pods_arriving(cluster, "down"):
        await site.follow("upgrade.md", "Go back")
    await hand_over("second", "third")

    assert await assignments() == before
    assert "0.1.0, which ignores a Pause" in await site.allot("pause", "evictions", codes=(2,))
    whole = shell.folder / "whole.jsonl.gz"

    async def story(pod):
        told = json.loads(await site.allot("replay", whole, "--pod", pod, "--json"))
        return [each["event"] for each in told["events"]]

    async def is_recorded():
        await site.allot("record", "-o", whole)
        return "bound" in await story("third")

    await eventually(is_recorded, "the history to reach the last bind")
    for pod in ("first", "second"):
        assert [each for each in await story(pod) if each in ("bound", "gone")] == ["bound", "gone"]
    for file in ("before.jsonl.gz", "after.jsonl.gz", whole):
        replayed = json.loads(await site.allot("replay", shell.folder / file, "--json", codes=(0, 1)))
        assert replayed["decisions"] and not replayed["breaches"] and "cut" not in replayed


async def test_a_pool_moves_to_allot_which_then_takes_the_old_name_and_leaves(site):
    cluster = site.cluster
    old_name = {"schedulerName": "volcano"}
    await cluster.create(a_node(cards=2, spec={"unschedulable": True}), a_node("other", cards=2))
    await cluster.create(a_running_pod("old", 10000), a_pod("unmoved", 1000, spec=old_name))
    await cluster.set_status("old", phase="Running")
    cluster.start_kubelets()

    assert "Nothing is in Allot's way" in await site.follow("migrating.md", "1. See what would change")

    await site.follow("migrating.md", "2. Install Allot on an empty pool")
    await cluster.create(a_pod("moved", 10000))
    await cluster.waiting("moved")

    await site.follow("migrating.md", "3. Move a pool")
    assert assignment_of(await cluster.running("moved")) == [("GPU-n-1", 10000, 0)]
    assert "is bound on n" in await site.allot("why", "default/moved")
    assert not (await cluster.pod("unmoved"))["spec"].get("nodeName")

    await site.follow("migrating.md", "5. Take over the old name")
    await cluster.running("unmoved")

    await site.follow("migrating.md", "Going back")
    await eventually(
        lambda: not any(each.running for each in site.node.processes.values()), "the roles to end"
    )
    assert [pod["status"]["phase"] for pod in await cluster.pods() if pod["metadata"]["name"] == "moved"] == [
        "Running"
    ]
