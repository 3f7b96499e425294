"""Chooses from kubeconfig files the cluster and the user that kubectl would.

kubernetes-asyncio takes the last file's current-context, and looks for a user's files beside the cluster's.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from runtime.files import read_yaml
from schemas.errors import InputError
from schemas.fact import Json
from schemas.text import quoted

DEFAULT_KUBECONFIG = "~/.kube/config"

_MOST_BYTES = 16 * 2**20
_PATH_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")
_FIXED_CREDENTIALS = ("token", "tokenFile", "username", "client-certificate", "client-certificate-data")


@dataclass(frozen=True)
class Context:
    """The current context's two entries, without empty fields and with absolute paths."""

    cluster: Json
    user: Json
    namespace: str = ""


def current_context(kubeconfig: str, chosen: str = "") -> Context:
    """Of several files, the first that has a value gives it, and a named entry is taken whole."""
    files = _read_files(kubeconfig)
    names = list(filter(None, (chosen, *(content.get("current-context") for content in files.values()))))
    if not names:
        raise InputError("current-context is not set")
    context = _entry(files, "context", names[0])
    if context is None:
        source = "--context" if chosen else "current-context"
        raise InputError(f"{source} is {quoted(names[0])}, but no context has that name")
    cluster = _entry(files, "cluster", context.get("cluster"))
    if cluster is None:
        raise InputError(f"the cluster of context {quoted(names[0])} is not among the clusters")
    if not str(cluster.get("server")).startswith(("https://", "http://")):
        raise InputError(f"the server of cluster {quoted(context['cluster'])} must begin with https://")
    user = _entry(files, "user", context.get("user")) or {}
    return Context(cluster, _without_overridden(user), str(context.get("namespace", "")))


def impersonation_headers(user: Json) -> list[tuple[str, str]]:
    """Return a name and a value for each header. A name may come several times."""
    if "as" not in user:
        for field in ("as-uid", "as-groups", "as-user-extra"):
            if field in user:
                raise InputError(f"{field} needs a user to act as, in the field 'as'")
        return []
    headers = [("Impersonate-User", str(user["as"]))]
    if "as-uid" in user:
        headers.append(("Impersonate-Uid", str(user["as-uid"])))
    headers += [("Impersonate-Group", group) for group in _texts(user.get("as-groups", []), "as-groups")]
    extras = user.get("as-user-extra", {})
    if not isinstance(extras, dict):
        raise InputError("as-user-extra must be a mapping of lists")
    for key, values in extras.items():
        name = f"Impersonate-Extra-{quote(key, safe='')}"
        headers += [(name, value) for value in _texts(values, "each value of as-user-extra")]
    return headers


def _texts(value: object, field: str) -> list[str]:
    if not isinstance(value, list):
        raise InputError(f"{field} must be a list")
    return [str(each) for each in value]


def _read_files(kubeconfig: str) -> dict[Path, Json]:
    names = [kubeconfig] if os.path.lexists(kubeconfig) else kubeconfig.split(os.pathsep)
    paths = [Path(name).expanduser().absolute() for name in names if name]
    present = [path for path in paths if path.exists()]
    if not present:
        raise InputError("there is no such file")
    files = {}
    for path in present:
        documents = read_yaml(path, _MOST_BYTES, repeated_keys=True)
        if not documents:
            continue
        if not isinstance(documents[0], dict):
            raise InputError(f"{path} is not a YAML mapping")
        files[path] = documents[0]
    if not files:
        raise InputError("the file is empty")
    return files


def _entry(files: dict[Path, Json], kind: str, name: object) -> Json | None:
    for path, content in files.items():
        entries = content.get(f"{kind}s") or []
        if not isinstance(entries, list) or not all(isinstance(entry, dict) for entry in entries):
            raise InputError(f"{path}: {kind}s must be a list of entries, each with a name")
        found = [entry.get(kind) or {} for entry in entries if entry.get("name") == name]
        if len(found) > 1:
            raise InputError(f"{path} has several {kind}s named {quoted(name)}")
        if found:
            return _resolved(found[0], path.parent)
    return None


def _resolved(entry: Json, folder: Path) -> Json:
    fields = {field: value for field, value in entry.items() if value}
    for field in _PATH_FIELDS:
        if field in fields:
            fields[field] = str(folder / fields[field])
    # A command without a slash is looked up on PATH.
    if "exec" in fields and os.sep in str(fields["exec"].get("command")):
        fields["exec"] = fields["exec"] | {"command": str(folder / fields["exec"]["command"])}
    return fields


def _without_overridden(user: Json) -> Json:
    """Of two credentials, drop the one that kubectl would not use. The library prefers it."""
    overridden = set()
    if any(field in user for field in _FIXED_CREDENTIALS):
        overridden.add("exec")
    if "tokenFile" in user and Path(user["tokenFile"]).exists():
        overridden.add("token")
    return {field: value for field, value in user.items() if field not in overridden}
