"""Finds the servers' programs. Those not on PATH are installed into the user's cache, without root."""

import asyncio
import fcntl
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from importlib.util import find_spec
from pathlib import Path

from schemas.errors import InputError

_KUBERNETES = "kubernetes-server 1.34.*"
# Program -> its package in conda-forge.
_CONDA = {
    "etcd": "etcd",
    "kube-apiserver": _KUBERNETES,
    "kube-controller-manager": _KUBERNETES,
    "kube-scheduler": _KUBERNETES,
    "kubectl": "kubernetes-client 1.34.*",
    "redis-server": "redis-server >=7",
    "valkey-server": "valkey-server",
    "helm": "kubernetes-helm",
    "jaeger-all-in-one": "jaeger-all-in-one",
}
# Program -> its package in Debian, for those that conda-forge lacks.
_DEBIAN = {"nats-server": "nats-server", "promtool": "prometheus"}


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "allot"


async def find_programs(*names: str) -> dict[str, Path]:
    if not find_spec("rattler"):
        raise InputError("Allot's image leaves out what the sandbox needs. Use a copy that pip installed")
    if missing := [name for name in names if not _find(name)]:
        cache_folder().mkdir(parents=True, exist_ok=True)
        with (cache_folder() / "lock").open("w") as lock:
            await asyncio.to_thread(fcntl.flock, lock, fcntl.LOCK_EX)  # Two sandboxes may start at once.
            if missing := [name for name in missing if not _find(name)]:
                print(f"Installing {', '.join(missing)} into {cache_folder()}", file=sys.stderr, flush=True)
                await _install(missing)
    found = {name: path for name in names if (path := _find(name))}
    if absent := [name for name in names if name not in found]:
        raise InputError(
            f"the install gave no {', '.join(absent)}. Put it on PATH, or remove {cache_folder()}"
        )
    return found


def _find(name: str) -> Path | None:
    cached = cache_folder() / _folder(name)
    places = [
        os.environ.get("PATH", ""),
        "/usr/sbin",
        cached / "bin",
        cached / "usr/sbin",
        cached / "usr/bin",
    ]
    if not (cached / "complete").exists():
        places = places[:2]
    found = shutil.which(name, path=os.pathsep.join(map(str, places)))
    return Path(found) if found else None


def _folder(name: str) -> str:
    return _CONDA.get(name, name).split()[0]


async def _install(names: Iterable[str]) -> None:
    packages = {_CONDA[name] for name in names if name in _CONDA}
    others = [asyncio.to_thread(_install_from_debian, name) for name in names if name in _DEBIAN]
    await asyncio.gather(_install_from_conda(sorted(packages)), *others)


async def _install_from_conda(packages: list[str]) -> None:
    from rattler import VirtualPackage, install, solve

    for package in packages:
        prefix = cache_folder() / package.split()[0]
        try:
            records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
            await install(records, prefix, cache_dir=cache_folder() / "packages", show_progress=False)
        except Exception as error:  # noqa: BLE001  Rattler's errors share no base class.
            programs = ", ".join(name for name, source in _CONDA.items() if source == package)
            raise InputError(
                f"cannot install {package} from conda-forge ({error}). Put {programs} on PATH and try again"
            ) from None
        (prefix / "complete").touch()


def unpack_from_debian(prefix: Path, *packages: str, with_dependencies: bool = False) -> None:
    """It needs no root, since apt's state is in a folder of our own."""
    with tempfile.TemporaryDirectory() as folder:
        (Path(folder) / "lists/partial").mkdir(parents=True)
        options = [f"Dir::State::Lists={folder}/lists", f"Dir::Cache={folder}", "Debug::NoLocking=1"]
        apt = ["apt-get", "-qq", *(word for option in options for word in ("-o", option))]
        # One unreachable third-party source fails the update, yet leaves the lists that we need.
        subprocess.run([*apt, "update"], cwd=folder, capture_output=True, check=False)
        fetch = (
            ["install", "--download-only", "--no-install-recommends"] if with_dependencies else ["download"]
        )
        subprocess.run([*apt, *fetch, *packages], cwd=folder, capture_output=True, check=True)
        for package in Path(folder).rglob("*.deb"):
            subprocess.run(["dpkg", "-x", package, prefix], capture_output=True, check=True)


def _install_from_debian(name: str) -> None:
    prefix = cache_folder() / name
    try:
        unpack_from_debian(prefix, _DEBIAN[name])
    except (OSError, subprocess.CalledProcessError):
        raise InputError(
            f"{name} is not on PATH, and apt cannot fetch it here. "
            f"Install {_DEBIAN[name]} with your package manager, and try again"
        ) from None
    (prefix / "complete").touch()
