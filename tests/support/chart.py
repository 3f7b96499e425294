"""The Helm chart: rendering it, and acting as its service accounts."""

import asyncio
import json
from pathlib import Path

import yaml

from allot.sandbox.install import find_programs
from schemas.vendors.volcano import VOLCANO

CHART = Path(__file__).parents[2] / "deploy/helm/allot"


async def run_tool(program, *arguments, given=""):
    """Return the output, or raise ValueError with the complaint."""
    path, pipe = (await find_programs(program))[program], asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        path, *map(str, arguments), stdin=pipe, stdout=pipe, stderr=pipe
    )
    output, errors = await process.communicate(given.encode())
    if process.returncode:
        raise ValueError((output + errors).decode())
    return output.decode()


async def render(namespace="allot", **values):
    """Return the chart's objects by (kind, name)."""
    options = ("--namespace", namespace, "--kube-version", "1.34.0", "--values", "-")
    text = await run_tool("helm", "template", "allot", CHART, *options, given=json.dumps(values))
    return {(each["kind"], each["metadata"]["name"]): each for each in yaml.safe_load_all(text) if each}


async def token_of(kube, namespace, account):
    path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"
    return (await kube.post(path, {"spec": {"expirationSeconds": 86400}}))["status"]["token"]


async def account_objects():
    """Return what gives the roles their identity and rights, where the Leases are kept by default."""
    wanted = ("ServiceAccount", "ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding", "FlowSchema")
    objects = await render(
        "kube-system", settings={"vendors": [{"name": VOLCANO.name, "rewrite_requests": False}]}
    )
    return [each for (kind, _), each in objects.items() if kind in wanted]
