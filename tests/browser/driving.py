"""Starting Chromium, and finding things on the page as a reader does."""

import shutil
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

from tests.support.brokers import USERS

SCREENSHOTS = Path("build/screenshots")
OTHER_NAME = "cluster.test"  # It leads to loopback, but the browser and the head take it for another machine.


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
    assert path, "there is no Chromium on PATH; `make test-browser` installs it"
    flags = [
        "--disable-gpu",
        "--disable-quic",
        "--no-proxy-server",
        f"--host-resolver-rules=MAP {OTHER_NAME} 127.0.0.1",
    ]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


def card(page, title):
    return page.get_by_role("region", name=title, exact=True)


def rows(page, title, text=None):
    return card(page, title).locator("tbody tr", has_text=text)


def go(page, place):
    page.evaluate("place => { location.hash = place; }", f"/{place}")


def press(page, label):
    page.get_by_role("button", name=label, exact=True).click()


def sign_in(page, user, password=None):
    if not page.get_by_role("form", name="Sign in").count():
        page.get_by_role("banner").get_by_role("link", name="Sign in").click()
    page.get_by_label("User", exact=True).fill(user)
    page.get_by_label("Password").fill(password or USERS[user])
    press(page, "Sign in")
    if user in USERS and not password:
        expect(page.get_by_role("button", name="Sign out")).to_be_visible()
