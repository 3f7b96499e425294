"""A real browser: the Chromium on PATH, or else Debian's, unpacked into the cache."""

import asyncio
import os
import shutil
from contextlib import asynccontextmanager

from playwright.async_api import async_playwright

from allot.sandbox.install import cache_folder, unpack_from_debian

_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def _find_chromium():
    for name in ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return path, dict(os.environ)
    prefix = cache_folder() / "chromium"
    if not (prefix / "complete").exists():
        prefix.mkdir(parents=True, exist_ok=True)
        unpack_from_debian(prefix, "chromium-headless-shell", with_dependencies=True)
        (prefix / "complete").touch()
    libraries = sorted({str(library.parent) for library in prefix.rglob("lib*.so*")})
    environment = os.environ | {"LD_LIBRARY_PATH": ":".join(libraries)}
    return prefix / "usr/lib/chromium/chromium-headless-shell", environment


@asynccontextmanager
async def running_browser():
    program, environment = await asyncio.to_thread(_find_chromium)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=program, args=_FLAGS, env=environment)
        yield browser
        await browser.close()


@asynccontextmanager
async def open_page(browser, width=1280, height=720):
    """Fail if a script does, if markup opens a dialog, or if the page calls anything but its own server."""
    page, faults = await browser.new_page(viewport={"width": width, "height": height}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("dialog", lambda dialog: faults.append(dialog.message))
    page.on("request", lambda call: call.url.startswith("http://127.0.0.1:") or faults.append(call.url))
    yield page
    await page.close()
    assert faults == []
