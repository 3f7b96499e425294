"""Writes kubeconfigs, and calls the server that one names."""

import yaml

from runtime.kube import Kube

EXEC_API = "client.authentication.k8s.io/v1"


def write(path, *, current=None, **entries):
    config = {
        f"{kind}s": [{"name": name, kind: body} for name, body in entries.get(f"{kind}s", {}).items()]
        for kind in ("cluster", "user", "context")
    }
    path.parent.mkdir(exist_ok=True)
    path.write_text(yaml.safe_dump(config | {"current-context": current}))
    return str(path)


async def caller(kubeconfig):
    async with Kube(kubeconfig) as kube:
        return await kube.get("/caller")
