import pytest
from playwright.sync_api import expect

from tests.browser.driving import chromium

expect.set_options(timeout=30_000)


@pytest.fixture(scope="session")
def browser():
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a window on a head's page. The windows of one test are of one browser profile, and so share its cookies.

    A script's error, a breach of the page's policy or a request elsewhere fails the test.
    """
    profile = browser.new_context(viewport={"width": 1280, "height": 900}, ignore_https_errors=True)
    faults = []

    def note(line):
        if not any(words in line.text for words in ("Failed to load resource", "WebSocket connection to")):
            faults.append(line.text)

    def open_page(head, place="", *, origin="http://127.0.0.1", prepare=lambda _: None):
        address = f"{origin}:{head.port}/"
        page = profile.new_page()
        page.on("pageerror", faults.append)
        page.on("console", note)
        page.on("request", lambda request: request.url.startswith(address) or faults.append(request.url))
        prepare(page)
        page.goto(f"{address}#/{place}")
        expect(page.get_by_role("status")).to_have_text("Live")
        expect(page.get_by_role("heading", level=1)).to_be_visible()
        return page

    yield open_page
    profile.close()
    assert not faults
