import os
import sys

import pytest
from hypothesis import HealthCheck, settings

from allot.cli import main
from allot.sandbox.crds import own_crds
from allot.sandbox.podgroups import install_crds
from allot.sandbox.role_processes import RoleProcess
from allot.sandbox.servers import running_servers
from runtime.event_loop import patch_wait_for
from runtime.kube import Kube
from runtime.service import relax_collector
from scheduler import claims
from tests.support.chart import account_objects
from tests.support.cluster import Cluster, collection_of
from tests.support.fork_server import start_role
from tests.support.proxy import running_proxy

patch_wait_for()  # Tests run roles in this process too.
settings.register_profile("seeded", derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
settings.load_profile("seeded")
RoleProcess.start = start_role
os.environ.setdefault("GOGC", "400")  # The servers in Go then spend memory, not CPU.

LONG_FILES = (
    "tests/chaos/test_run.py",
    "tests/core/test_busy_worlds.py",
    "tests/live/test_benchmarks.py",
    "tests/live/test_chart.py",
    "tests/live/test_dashboard.py",
    "tests/live/test_differential.py",
    "tests/live/test_dra_differential.py",
    "tests/live/test_end_to_end.py",
    "tests/live/test_gangs.py",
    "tests/live/test_guides.py",
    "tests/live/test_handover.py",
    "tests/live/test_recovery.py",
    "tests/live/test_release_guides.py",
    "tests/live/test_sandbox.py",
    "tests/live/test_vendors.py",
    "tests/released/test_running.py",
)


def pytest_collection_modifyitems(items):
    """Start the shared cluster late, as it costs CPU when idle, and long files early, to end together."""
    on_the_cluster = {item.path for item in items if "servers" in item.fixturenames}

    def turn(item):
        name = item.nodeid.partition("::")[0]
        return item.path in on_the_cluster, name not in LONG_FILES

    items.sort(key=turn)


def pytest_collection_finish():
    relax_collector()


@pytest.fixture(scope="session")
async def servers():
    async with running_servers() as running:
        yield running


@pytest.fixture(scope="session")
async def _shared_cluster(servers):
    async with Kube(str(servers.kubeconfig)) as kube:
        for manifest in await account_objects():
            await kube.post(collection_of(manifest), manifest)
        await install_crds(kube, own_crds())
        cluster = Cluster(servers, kube)
        yield cluster
        await cluster.stop()
        await cluster.redis.aclose()


@pytest.fixture
async def bare_cluster(_shared_cluster):
    """An empty cluster. The test calls `run` for the roles that it needs, or `stop` for none."""
    yield _shared_cluster
    logs = {role.name: role.log.read_text() for role in _shared_cluster.roles}
    for role in _shared_cluster.roles:
        print(f"--- {role.name}\n{role.log_tail(15)}")  # Shown only if the test fails.
        role.log.write_text("")
    await _shared_cluster.clear()
    assert not {name: text for name, text in logs.items() if "Traceback" in text or "forbidden: User" in text}


@pytest.fixture
async def cluster(bare_cluster):
    """An empty cluster with one watcher, three workers and two binders."""
    return await bare_cluster.run()


@pytest.fixture(scope="session")
async def proxy(servers):
    async with running_proxy(servers) as running:
        yield running


@pytest.fixture
async def proxied_cluster(bare_cluster, proxy):
    """An empty cluster whose roles reach the API server through `proxy`."""
    proxy.calls.clear()
    return await bare_cluster.run(workers=2, proxy=proxy)


@pytest.fixture
def allot(monkeypatch, capsys):
    """Run the command in this process, without the user's settings. Return what it prints."""
    for name in [name for name in os.environ if name.startswith("ALLOT_")]:
        monkeypatch.delenv(name)

    def run(*arguments, codes=(0,)):
        monkeypatch.setattr(sys, "argv", ["allot", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        output, errors = capsys.readouterr()
        assert stop.value.code in codes, errors
        return output

    return run


@pytest.fixture
def no_refreshes(monkeypatch):
    """A refresh would make up for a wake-up that was missed."""
    monkeypatch.setattr(claims, "REFRESHES_AT_ONCE", 0)
