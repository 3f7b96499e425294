"""The dashboard in a real browser."""

import json
import re
import signal
from contextlib import asynccontextmanager

import aiohttp
import pytest
from playwright.async_api import expect

from allot.dashboard.feeds import RecordedFeed
from allot.sandbox.role_processes import RoleProcess
from schemas.orders import Order
from tests.support.browser import open_page, running_browser
from tests.support.builders import a_node, a_pod, a_running_pod
from tests.support.cluster import eventually
from tests.support.dashboard import serving, showing
from tests.support.dra import a_mixed_cluster
from tests.support.gangs import a_gang, sla
from tests.support.history import all_relayed
from tests.support.preemption import a_high_pod, a_low_pod
from tests.support.queues import an_own_queue, pods_in
from tests.support.quotas import a_quota, for_classes
from tests.support.recordings import RecordedWorld
from tests.support.topology import a_rack, a_topology
from tests.support.world import World

MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"
expect.set_options(timeout=60_000)


@pytest.fixture(scope="module")
async def browser():
    async with running_browser() as running:
        yield running


@pytest.fixture
async def page(browser):
    async with open_page(browser) as opened:
        yield opened


@asynccontextmanager
async def command(folder, *arguments, **variables):
    """Give the process of `allot dashboard`, and its address."""
    flags = ("--json", "--probes", "--address=127.0.0.1:0")
    process = RoleProcess("dashboard", 0, folder, variables, *flags, *arguments)
    process.start()
    try:
        await process.ready()
        # The log also has the warnings on stderr.
        announced = await eventually(lambda: re.search(r'^\{"url".*\}$', process.log.read_text(), re.M))
        yield process, json.loads(announced[0])["url"]
    finally:
        assert await process.stop(signal.SIGINT) == 0


async def focused(page):
    return await page.evaluate("({...document.activeElement.dataset})")


async def test_the_page_follows_a_live_cluster_and_keeps_markup_as_text(cluster, page, tmp_path):
    foreign = a_running_pod("theirs", 6000, annotations={"allot.io/why": MARKUP})
    await cluster.create(a_node(cards=[{"type": MARKUP}]), a_quota(50_000))
    cluster.stop_kubelets()
    await cluster.given(foreign)
    variables = {**cluster.servers.environment, "ALLOT_TRACE_URL": "http://127.0.0.1:1"}

    async with command(tmp_path, **variables) as (_, url):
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
    await expect(page.locator("#stale")).to_contain_text("does not answer")


async def test_old_data_is_never_shown_as_current(cluster, page, tmp_path):
    await cluster.given(a_node(), a_pod("old", 1000))
    stale, updated = page.locator("#stale"), page.locator("#updated")

    async with command(tmp_path, "--node-policy=spread", **cluster.servers.environment) as (server, url):
        await page.goto(url)
        await expect(updated).to_have_text(re.compile(r"Updated \d\d:\d\d:\d\d UTC$"))
        await expect(stale).to_be_hidden()
        await expect(page.locator("#notice")).to_contain_text("runs with other settings")

        async with cluster.frozen(*cluster.role("watcher")):
            await cluster.delete("old")
            await cluster.create(a_pod("new", 1000))
            async with cluster.frozen(server):
                await expect(stale).to_contain_text("allot dashboard does not answer")
            await expect(stale).to_contain_text("no watcher answers")
            await expect(updated).to_contain_text("s ago")
            await expect(page).to_have_title("Allot (not up to date)")

        await expect(stale).to_be_hidden()
        await expect(page.locator("#map .share")).to_have_text(["new"])


async def test_what_is_drawn_says_what_is_free_and_the_address_keeps_the_selection(page):
    teams = (a_running_pod(f"p{i}", 100 + i, "m", namespace=f"team-{i}") for i in range(12))
    cordoned = a_node("c", spec={"unschedulable": True})
    quota = a_quota(50_000, scopeSelector=for_classes("In", "batch"))
    blind = a_pod("blind", cards=1, namespace="odd", spec={"nodeName": "b"})
    world = World(a_node(), a_node("m"), cordoned, a_running_pod("most", 16320), *teams, quota)
    world.add(a_node("b"), blind, a_quota(50_000, namespace="odd"))
    panel = page.locator("#why")

    async with showing(world) as url:
        await page.goto(url)
        await expect(page.locator(".node.closed h3")).to_have_text([re.compile("^c.*cordoned$")])
        await expect(page.locator("#quotas")).to_contain_text(
            re.compile("batch.*1 pod.s. take an unknown amount")
        )
        key = page.locator("#namespaces .share")
        await expect(key).to_have_count(11)
        colours = await key.evaluate_all("all => all.map(each => getComputedStyle(each).backgroundColor)")
        assert len(set(colours)) == 11

        card = page.locator("#map [data-card='GPU-n-0']")
        await expect(card.locator("span").last).to_have_text("64")
        await card.locator("span").last.click()
        await expect(panel).to_contain_text(re.compile("Free: 64 of 16,384 MiB.*default/most 16,320 MiB"))
        await expect(card).to_have_attribute("aria-current", "true")
        await panel.get_by_text("default/most").click()
        await page.fill("#search", "most")

        await page.reload()

        await expect(panel).to_contain_text("bound on n")
        await expect(page.locator("#map .share")).to_have_attribute("aria-current", "true")
        await expect(page.locator("#search")).to_have_value("most")
        await page.go_back()
        await expect(panel).to_contain_text("n, card 0")
        await page.goto(f"{url}?node={MARKUP}&at=never")
        await expect(panel).to_contain_text(f"{MARKUP}There is no such node.")


async def test_a_search_finds_any_pod_or_card_and_a_figure_is_the_present_one(page):
    gated = a_pod("gated", 1000, spec={"schedulingGates": [{"name": "hold"}]})
    theirs = a_pod("theirs", 1000, spec={"schedulerName": "volcano"})
    world = World(
        a_node(), a_node("m", mib=100), a_running_pod("r", 8000), a_pod("big", 12000), gated, theirs
    )
    assert "best card has 8384" in world.message("big")
    world.stalled.add(Order)  # So the pod's own condition stays as it is.
    world.add(a_running_pod("s", 8000))

    async with showing(world) as url:
        await page.goto(f"{url}?pod=default/big")
        for part in ("#pending", "#why"):
            await expect(page.locator(part)).to_contain_text("best card has 384")

        for name, answer in (("gated", "schedulingGates"), ("theirs", "volcano")):
            await page.fill("#search", name)
            await page.click(f"#others [data-pod='default/{name}']")
            await expect(page.locator("#why")).to_contain_text(answer)
        await page.fill("#search", "gpu-M-0")
        await expect(page.locator(".card.found button")).to_have_attribute("data-card", "GPU-m-0")
        await page.fill("#search", "absent")
        await expect(page.locator("#nothing")).to_contain_text("No domain, node, card or pod")
        await expect(page.locator("#pending")).to_have_text("Nothing here matches.")


async def test_the_keyboard_reaches_everything_and_keeps_its_place(page):
    world = World(*(a_node(f"n{i}", cards=2) for i in range(28)), a_running_pod("r", 1000, "n27", card=1))
    await page.set_viewport_size({"width": 420, "height": 700})
    share = {"pod": "default/r", "on": "GPU-n27-1"}

    async with showing(world) as url:
        await page.goto(url)
        await expect(page.locator(".node")).to_have_count(28)
        await page.keyboard.press("Tab")
        await page.keyboard.press("Enter")  # The first skip link.
        await page.evaluate(
            "stops = []; addEventListener('focusin', ({target}) => stops.push({...target.dataset}))"
        )
        for _ in range(28 * 3 + 1):
            await page.keyboard.press("Tab")
        places = [({}, {"card": f"GPU-n{i}-0"}, {"card": f"GPU-n{i}-1"}) for i in range(28)]
        wanted = [{"node": f"n{i}", **each} for i in range(28) for each in places[i]]
        assert await page.evaluate("stops") == [*wanted, share]

        world.add(a_running_pod("a", 1000, "n27", card=1))
        await expect(page.locator("#map .share")).to_have_count(2)
        assert await focused(page) == share

        await page.keyboard.press("Enter")
        await expect(page.locator("#why")).to_contain_text("bound on n27")
        await expect(page.locator("#why")).to_be_focused()
        await expect(page.locator("#why")).to_be_in_viewport(ratio=1)
        await page.keyboard.press("Escape")
        await expect(page.locator("#why")).to_be_hidden()
        assert await focused(page) == share

        world.remove("r")
        await expect(page.locator("#map .share")).to_have_count(1)
        assert await focused(page) == {"node": "n27"}
        await page.keyboard.press("ArrowUp")
        assert await focused(page) == {"node": "n26"}
    await expect(page.locator("#stale")).to_be_in_viewport(ratio=1)
    assert await page.evaluate("document.documentElement.scrollWidth") == 420


async def test_gangs_and_the_room_held_for_them_are_shown(page):
    world = World(a_node(cards=2), a_running_pod("r", 8000), *a_gang("wide", 2, annotations=sla("1s")))

    async with showing(world.wait(5)) as url:
        await page.goto(url)

        await expect(page.locator("#gangs")).to_contain_text("minimum 2: 0 placed, 2 waiting, 2 holding room")
        await expect(page.locator("#map .share.held")).to_have_count(2)
        await expect(page.locator("#held")).to_contain_text("32,768 MiB of 2 cards on 1 node.")


async def test_nodes_are_grouped_by_their_domains(page):
    racks = [*a_rack("r10", 1), *a_rack("r2", 1, 2), *a_rack("far", 1, zone="zz")]
    world = World(a_topology(), a_node("alone"), *racks, a_running_pod("p", 1000, "r2-1"))
    titles = page.locator("#map .domain, #map h3 button")

    async with showing(world) as url:
        await page.goto(url)
        near = [
            "zone z3 of 4 cards idle",
            "rack r22 of 3 cards idle",
            "r2-0",
            "r2-1",
            "rack r101 of 1",
            "r10-0",
        ]
        await expect(titles).to_contain_text([*near, "zone zz", "rack far", "far-0", "In no domain", "alone"])

        await page.fill("#search", "zone zz")

        await expect(titles).to_have_text([re.compile("^zone zz"), re.compile("^rack far"), "far-0"])


async def test_the_tree_of_queues_shows_who_has_borrowed_and_who_waits(page):
    teams = [an_own_queue(name, 2, parent="org", limit=5) for name in ("a", "b")]
    lost = an_own_queue("lost", 1, parent="absent")
    world = World(a_node(cards=4), an_own_queue("org", 4), *teams, lost, *pods_in("a", 5))
    rows = page.locator("#queues tr")

    async with showing(world) as url:
        await page.goto(url)
        await expect(rows).to_have_count(5)
        assert [text.split("\t") for text in await rows.all_inner_texts()][:4] == [
            ["In cards", "quota", "share", "held", "borrowed", "waiting"],
            ["org", "4", "4", "4", "0", "1"],
            ["a", "2", "4", "4", "2", "1"],
            ["b", "2", "0", "0", "0", "0"],
        ]
        await page.get_by_text("lost (broken)").click()
        await expect(page.locator("#why")).to_contain_text("absent")

        await page.goto(f"{url}?search=b&queue=allot/a")

        await expect(rows.locator("button")).to_have_text(["org", "b"])
        await expect(page.locator("#why")).to_contain_text(re.compile("4 pods placed, 1 waiting.*limit.*5"))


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

    async with command(tmp_path, path) as (_, url):
        await page.goto(url)
        await expect(page.locator("#map .share[data-pod='default/late']")).to_be_visible()
        ended = await page.input_value("#moment")

        await page.fill("#slider", "0")

        await expect(page.locator("#map .share[data-pod='default/late']")).to_have_count(0)
        assert await page.input_value("#moment") < ended
        await expect(page).to_have_url(re.compile(r"\?at=\d+"))


async def test_a_preemption_is_found_in_a_recording_by_its_mark_or_its_time(page, tmp_path):
    world = RecordedWorld(a_node(), a_low_pod("low", 12000)).wait(3600.25)
    world.add(a_high_pod("high", 12000)).wait(0.5).finish().wait(3600)
    happening, shares = page.locator("#happening"), page.locator("#map .share")

    async with serving(RecordedFeed(world.save(tmp_path / "run.jsonl"))) as url:
        await page.goto(url)
        await expect(page.locator("#marks .of-eviction")).to_have_count(1)
        await page.select_option("#kind", "eviction")
        await expect(page.locator("#marks i")).to_have_count(1)
        await page.click("#previous")
        await expect(happening).to_have_text("To be evicted for default/high: default/low.")

        await page.reload()

        await expect(page.locator("#moment")).to_have_value("2027-01-15T09:00:00.250Z")
        await expect(shares).to_have_text(["high", "low"])
        await page.select_option("#kind", "pod")
        await expect(happening).to_have_text("default/high arrives.")
        await page.click("#next")
        await expect(happening).to_have_text("default/low is gone. default/high gets room on n.")
        for typed, complaint in (("soon", "Give a duration like"), ("11:00", "The recording runs from")):
            await page.fill("#moment", typed)
            await page.keyboard.press("Enter")
            await expect(happening).to_contain_text(complaint)
        await page.fill("#moment", "8:30")
        await page.keyboard.press("Enter")
        await expect(shares).to_have_text(["low"])
        await expect(page.locator("#moment")).to_have_value("2027-01-15T08:30:00.000Z")


async def test_the_server_only_reads_and_only_under_a_loopback_name():
    async def status(method, url, **options):
        async with aiohttp.request(method, url, **options) as response:
            return response.status

    async with showing(World()) as url:
        assert await status("GET", f"{url}api/state") == 200
        assert await status("POST", f"{url}api/state") == 405
        assert await status("GET", f"{url}api/state?at=nan") == 400
        assert await status("GET", f"{url}api/state", headers={"Host": "site.example"}) == 403


async def test_dra_devices_are_drawn_as_cards_with_their_claims(page):
    async with showing(World(*a_mixed_cluster())) as url:
        await page.goto(url)
        await expect(page.locator("#pools")).to_have_text("links.example.com/rack: 1 of 2 devices in use.")
        await expect(page.locator(".node", has_text="compute-domain")).to_contain_text("1 of 2 devices")
        await expect(page.locator(".share.claim")).to_have_text(["claim kept"])
        await expect(page.locator(".share[data-pod='default/one']")).to_have_text("one+two")

        await page.click(".share[data-pod='default/share']")
        await expect(page.locator("#why")).to_contain_text("request gpu: 10 cores and 4Gi memory of")
        await page.click("#why .link")
        await expect(page.locator("#why")).to_contain_text("(hami-core-gpu.project-hami.io)")
        await expect(page.locator("#why")).to_contain_text("Free: 12,288 of 16,384 MiB, 90 of 100 cores.")
