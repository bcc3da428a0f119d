"""One browser and one server for all of these tests. `TEST_BROWSER=firefox` picks Firefox."""

import os
import shutil
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.browser.site import Site
from tests.support.application import StubApplication
from tests.support.hosts import serving
from tests.support.releases import by_overlap
from tests.support.stub_judge import StubJudge

QUIET = "gpu quic background-networking component-update sync"
expect.set_options(timeout=30_000)


def program(*names):
    found = next(filter(None, map(shutil.which, names)), None)
    return found or pytest.skip(f"{names[0]} is not on PATH")


@pytest.fixture(scope="package")
def browser():
    with sync_playwright() as playwright:
        if os.environ.get("TEST_BROWSER") == "firefox":
            found = program("firefox", "firefox-esr")
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=found)
        else:
            found = program("chromium", "chromium-browser", "chrome")
            flags = ["--no-first-run", *(f"--disable-{each}" for each in QUIET.split())]
            yield playwright.chromium.launch(executable_path=found, args=flags)


@pytest.fixture(scope="package")
def tab(browser):
    return browser.new_page(timezone_id="Asia/Tokyo", locale="en-GB")


@pytest.fixture
def page(tab):
    """It fails the test on a script error, a breach of the content policy or a foreign request."""
    faults, own = [], ("file:", "data:", "blob:", "about:", "http://127.0.0.1:")
    watchers = {
        "pageerror": lambda error: faults.append(error),
        "console": lambda said: "Content Security" in said.text and faults.append(said.text),
        "request": lambda sent: sent.url.startswith(own) or faults.append(sent.url),
    }
    for event, watcher in watchers.items():
        tab.on(event, watcher)
    tab.set_viewport_size({"width": 1280, "height": 800})
    yield tab
    for event, watcher in watchers.items():
        tab.remove_listener(event, watcher)
    tab.unroute_all()
    tab.goto("about:blank")
    tab.context.clear_cookies()
    assert faults == []


@pytest.fixture(scope="package")
def server(tmp_path_factory):
    """`opengrade serve`, with its `judge` and the `app` that its targets may call."""
    with StubJudge() as judge, StubApplication() as app, ExitStack() as running:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("LLM_MODEL", "openai/gpt-4o-mini")
            patch.setenv("LLM_API_BASE", judge.url)
            patch.setenv("LLM_API_KEY", "sk-test-key")
            patch.setenv("OPENGRADE_TARGET_HOSTS", app.host)
            service = running.enter_context(serving(tmp_path_factory.mktemp("server")))
        service.judge, service.app = judge, app
        yield service


@pytest.fixture
def site(server, page):
    server.judge.respond = by_overlap
    return Site(server, page)
