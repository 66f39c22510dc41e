"""The web app in headless Chromium, with a scripted model behind an OpenAI stand-in."""

import contextlib
import os
import sys
import urllib.request
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support import servers

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@contextlib.contextmanager
def chromium():
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        program = servers.program(
            "chromium", debian="--no-install-recommends chromium fonts-dejavu-core"
        )
        browser = playwright.chromium.launch(executable_path=program, args=QUIET)
        yield browser.new_context(
            viewport={"width": 1300, "height": 1500}
        )  # one cache for all pages


@contextlib.contextmanager
def app(folder, *flags, **environment):
    """Yields its address."""
    url = f"http://127.0.0.1:{(port := servers.free_port())}"
    command = [sys.executable, "-m", "lakewright", "ui", "--port", str(port), *flags]
    with servers.running(
        command,
        folder,
        lambda: urllib.request.urlopen(url).close(),
        env=os.environ | environment,
    ):
        yield url


def downloaded(page, label):
    with page.expect_download(timeout=60_000) as started:
        page.get_by_test_id("stDownloadButton").get_by_text(label).first.click()
    return Path(started.value.path()).read_bytes()


def photograph(page, name):
    """For a person to look at, if SCREENSHOTS names a folder."""
    if folder := os.environ.get("SCREENSHOTS"):
        page.wait_for_timeout(2500)
        page.screenshot(path=Path(folder) / f"{name}.png")
