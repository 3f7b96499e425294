"""The dashboard in a real browser."""

import asyncio
import json
import signal
import sys
from contextlib import asynccontextmanager

import aiohttp
import pytest
from playwright.async_api import expect

from allot.dashboard.feeds import Frame
from allot.dashboard.server import dashboard_app
from allot.reports.sources import Picture
from allot.sandbox.role_processes import child_environment
from runtime.health import listening
from runtime.settings import Settings
from tests.support.browser import running_browser
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.gangs import a_gang, sla
from tests.support.history import all_relayed
from tests.support.quotas import a_quota
from tests.support.world import World

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
async def browser():
    async with running_browser() as running:
        yield running


@pytest.fixture
async def page(browser):
    page, faults = await browser.new_page(viewport={"width": 1280, "height": 720}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda call: call.url.startswith("http://127.0.0.1:") or faults.append(call.url))
    yield page
    await page.close()
    assert faults == []


@asynccontextmanager
async def command(*arguments, **variables):
    words = (sys.executable, "-m", "allot", "dashboard", "--json", "--address=127.0.0.1:0", *arguments)
    process = await asyncio.create_subprocess_exec(
        *words, stdout=asyncio.subprocess.PIPE, env=child_environment(variables)
    )
    try:
        yield json.loads(await process.stdout.readline())["url"]
    finally:
        process.send_signal(signal.SIGINT)
        assert await process.wait() == 0


@asynccontextmanager
async def showing(world):
    class Feed:
        async def frame(self, at):
            return Frame(picture=Picture(world.view), at=world.now, version=str(world.view.position))

    async with listening(dashboard_app(Feed(), Settings(), "127.0.0.1"), "127.0.0.1:0") as address:
        yield f"http://{address}/"


async def test_the_page_follows_a_live_cluster_and_keeps_markup_as_text(cluster, page):
    foreign = a_running_pod("theirs", 6000, annotations={"allot.io/why": MARKUP})
    await cluster.create(a_node(cards=[{"type": MARKUP}]), a_quota(50_000))
    cluster.stop_kubelets()
    await cluster.given(foreign)
    variables = {**cluster.servers.environment, "ALLOT_TRACE_URL": "http://127.0.0.1:1"}

    async with command(**variables) as url:
        await page.goto(url)
        await expect(page.locator(".node")).to_contain_text(MARKUP)
        await expect(page.locator("#quotas")).to_contain_text("6,000 of 50,000")
        await page.click(".share[data-pod='default/theirs']")
        await expect(page.locator("#why")).to_contain_text(MARKUP)
        assert "/trace/" in await page.get_attribute("#why a", "href")

        odd = a_pod("odd", 1000, annotations={"hami.io/device-scoring-weights": "<b>bold</b>"})
        await cluster.create(odd, *(a_pod(f"big-{i}", 12000) for i in range(2)))

        await expect(page.locator("#pending .row")).to_contain_text(["best card has 10384", "<b>bold</b>"])
        await expect(page.locator("#pending .row").first).to_contain_text("2 pods")
        assert await page.locator("img, b").count() == 0
    await expect(page.locator("#notice")).to_contain_text("does not answer")


async def test_gangs_and_the_room_held_for_them_are_shown(page):
    world = World(a_node(cards=2), a_running_pod("r", 8000), *a_gang("wide", 2, annotations=sla("1s")))

    async with showing(world.wait(5)) as url:
        await page.goto(url)

        await expect(page.locator("#gangs")).to_contain_text("minimum 2: 0 placed, 2 waiting, 2 holding room")
        await expect(page.locator("#map .share.held")).to_have_count(2)


async def test_a_thousand_nodes_are_drawn_as_they_scroll_by_and_can_be_searched(page):
    pods = (a_running_pod(f"p{i}", 4096, f"n{i}", namespace=f"team-{i % 100}") for i in range(1000))
    world = World(*(a_node(f"n{i}", cards=8) for i in range(1000)), *pods)

    async with showing(world) as url:
        await page.goto(url)
        await expect(page.locator(".node")).to_have_count(1000)
        await expect(page.locator("#map .share").first).to_be_visible()
        assert await page.locator(".card").count() < 1000
        await page.locator(".node").last.scroll_into_view_if_needed()
        await expect(page.locator(".node").last.locator(".card")).to_have_count(8)

        await page.fill("#search", "TEAM-42/")
        await expect(page.locator(".node")).to_have_count(10)
        await page.fill("#search", "p999")
        await page.click("#map .share")
        await expect(page.locator("#why")).to_contain_text("4,096 MiB")


async def test_a_recording_has_a_slider_that_goes_back_in_time(cluster, page, tmp_path):
    await cluster.redis.flushall()  # The history of a new ledger starts with this empty cluster.
    await cluster.create(a_node(), a_pod("late", 4000))
    await cluster.running("late")
    await cluster.settled()
    await all_relayed(cluster)
    path = tmp_path / "incident.jsonl.gz"
    assert (await cluster.allot("record", "--since", "1h", "-o", path))[0] == 0

    async with command(path) as url:
        await page.goto(url)
        await expect(page.locator("#map .share[data-pod='default/late']")).to_be_visible()
        ended = await page.inner_text("#moment")

        await page.fill("#slider", "0")

        await expect(page.locator("#map .share[data-pod='default/late']")).to_have_count(0)
        assert await page.inner_text("#moment") < ended


async def test_the_server_only_reads_and_only_under_a_loopback_name():
    async def status(method, url, **options):
        async with aiohttp.request(method, url, **options) as response:
            return response.status

    async with showing(World()) as url:
        assert await status("GET", f"{url}api/state") == 200
        assert await status("POST", f"{url}api/state") == 405
        assert await status("GET", f"{url}api/state?at=nan") == 400
        assert await status("GET", f"{url}api/state", headers={"Host": "site.example"}) == 403
