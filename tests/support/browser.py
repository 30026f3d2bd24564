"""A real Chromium. A test fails on any console error or request that leaves the machine."""

from urllib.parse import urlsplit

import pytest

from tests.support.commands import require_program

# The whole browser draws an address bar for every test, at ten times the CPU that the shell takes to open a page.
BROWSERS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def launch_browser(playwright):
    return playwright.chromium.launch(executable_path=require_program(*BROWSERS), args=QUIET)


@pytest.fixture(scope="session")
def browser():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield launch_browser(playwright)


@pytest.fixture
def page(browser):
    """`page.problems` lists what went wrong; a test that provokes an error checks and clears it."""
    context = browser.new_context(viewport={"width": 1600, "height": 1000}, timezone_id="UTC", locale="en-US")
    page = context.new_page()
    page.set_default_timeout(60_000)
    page.problems = []

    def note_outside(request):
        address = urlsplit(request.url)
        if address.scheme not in ("data", "blob", "file") and address.hostname not in ("127.0.0.1", "localhost"):
            page.problems.append(f"outside request: {request.url}")

    page.on("request", note_outside)
    page.on("pageerror", lambda error: page.problems.append(str(error)))
    page.on("console", lambda entry: page.problems.append(entry.text) if entry.type == "error" else None)
    yield page
    problems = list(page.problems)
    context.close()
    assert problems == []
