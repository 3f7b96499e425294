"""Saves and restores all that NATS holds.

`python -m tests.released.streams VERSION` keeps the streams of a small run in that release's folder.
"""

import asyncio
import base64
import json
import os
import sys

import nats

from allot.sandbox.servers import running_servers
from runtime.kube import Kube
from tests.released.kept import HERE
from tests.support.builders import a_node, a_pod
from tests.support.chart import account_objects
from tests.support.cluster import Cluster, collection_of
from tests.support.gangs import a_gang
from tests.support.history import URGENT, a_priority_class, all_relayed

EVER = "2000-01-01T00:00:00Z"


async def ask(client, subject, body=None):
    """JetStream's own JSON is kept, since a client's classes differ between its versions."""
    reply = await client.request(f"$JS.API.{subject}", json.dumps(body).encode() if body else b"", timeout=30)
    answer = json.loads(reply.data)
    assert "error" not in answer, answer
    return answer


async def read_messages(client, stream):
    jetstream, messages = client.jetstream(), []
    state = (await jetstream.stream_info(stream)).state
    for sequence in range(state.first_seq, state.first_seq + state.messages):
        message = await jetstream.get_msg(stream, sequence)
        data = base64.b64encode(message.data).decode()
        messages.append({"subject": message.subject, "headers": message.headers, "data": data})
    return messages


async def read_streams(client):
    streams = {}
    for info in (await ask(client, "STREAM.LIST"))["streams"]:
        name = info["config"]["name"]
        consumers = (await ask(client, f"CONSUMER.LIST.{name}"))["consumers"]
        streams[name] = {
            "config": info["config"],
            "consumers": [consumer["config"] for consumer in consumers],
            "messages": await read_messages(client, name),
        }
    return streams


async def delete_streams(client):
    for name in (await ask(client, "STREAM.NAMES"))["streams"] or ():
        await ask(client, f"STREAM.DELETE.{name}")


async def restore_streams(client, streams):
    for name, stream in streams.items():
        await ask(client, f"STREAM.CREATE.{name}", stream["config"])
        for config in stream["consumers"]:
            subject = f"CONSUMER.DURABLE.CREATE.{name}.{config['durable_name']}"
            await ask(client, subject, {"stream_name": name, "config": config})
        for message in stream["messages"]:
            data = base64.b64decode(message["data"])
            await client.jetstream().publish(message["subject"], data, headers=message["headers"])


async def run_a_gang_and_a_preemption(cluster):
    await cluster.given(a_node("a", cards=2), a_node("b", cards=2), a_priority_class("urgent", 1000))
    await cluster.create(*a_gang("train", 3, spec=URGENT), a_pod("notebook", 9000))
    await cluster.settled()
    await cluster.create(a_pod("urgent", 12000, spec=URGENT))
    await cluster.running("urgent")
    await cluster.create(a_pod("huge", 99999))
    await cluster.settled()
    await all_relayed(cluster)


async def keep(folder):
    async with running_servers() as servers, Kube(str(servers.kubeconfig)) as kube:
        for manifest in await account_objects():
            await kube.post(collection_of(manifest), manifest)
        # Workers sign their decisions with the host's name.
        (servers.folder / "sitecustomize.py").write_text(
            'import socket\nsocket.gethostname = lambda: "sandbox"'
        )
        path = os.pathsep.join([str(servers.folder), str(HERE.parents[1])])
        cluster = await Cluster(servers, kube).run(workers=2, binders=1, environment={"PYTHONPATH": path})
        try:
            await run_a_gang_and_a_preemption(cluster)
        finally:
            cluster.stop_kubelets()
            await cluster.stop()
        async with await nats.connect(servers.nats_url) as client:
            with (folder / "streams.json").open("x") as file:
                print(json.dumps(await read_streams(client), indent=1), file=file)
        code, _, errors = await cluster.allot("record", "--since", EVER, "-o", folder / "recording.jsonl.gz")
        assert code == 0, errors


if __name__ == "__main__":
    asyncio.run(keep(HERE / sys.argv[1]))
