import asyncio
from contextlib import asynccontextmanager, nullcontext

import pytest

from allot.commands import top
from allot.reports import sources
from allot.reports.sources import Picture, Source, one_picture
from runtime.settings import Settings
from schemas.errors import InputError


@pytest.fixture(autouse=True)
def _no_ledger(monkeypatch):
    """The default address is not ours to call, so both ends are stand-ins."""

    @asynccontextmanager
    async def absent(settings):
        raise InputError("cannot reach Redis")
        yield

    async def surveyed(kube, policy):
        return Picture(None, surveyed=True)

    monkeypatch.setattr(sources, "live_mirror", absent)
    monkeypatch.setattr(sources, "survey", surveyed)
    monkeypatch.setattr(sources, "Kube", nullcontext)


async def test_without_a_ledger_the_tools_read_kubernetes_and_say_so(capsys):
    assert (await one_picture(Settings(), Source.AUTO)).surveyed
    assert "without a ledger" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("settings", "source"), [(Settings(redis_url="redis://ledger"), Source.AUTO), (Settings(), Source.LEDGER)]
)
async def test_a_ledger_that_was_asked_for_must_answer(settings, source):
    with pytest.raises(InputError, match="cannot reach Redis"):
        await one_picture(settings, source)


@pytest.mark.parametrize("json", [True, False])
async def test_a_watch_that_is_piped_tells_of_an_outage_on_stderr(json, capsys):
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(top._watch(Settings(), Source.LEDGER, None, json), 0.05)

    assert capsys.readouterr() == ("", "allot: cannot reach Redis\n")
