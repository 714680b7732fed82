"""The dashboard in Chromium, with 10,000 nodes and 50,000 allocations: its first view, and typing in its filter."""

import statistics
import time

from tests.bench.live import live_site, show
from tests.browser.clusters import CONFIG, fill_large

WINDOWS = 5
TYPED = ["user12", "n9999", "n1*", "job77 running"]
KEY_MS = 120  # About 100 words a minute.
# The page's clock, which starts with its navigation, at the frame that shows this text under this filter.
SHOWN = """([text, filter]) => new Promise((resolve) => {
  const isFiltered = () => (new URLSearchParams(location.hash.split("?")[1]).get("q") ?? "") === filter;
  const look = () => isFiltered() && document.body?.textContent.includes(text)
    ? requestAnimationFrame(() => setTimeout(() => resolve(performance.now())))
    : setTimeout(look, 5);
  look();
})"""
# For each key, milliseconds from when it was pressed until the next frame.
TIME_KEYS = """() => {
  window.delays = [];
  addEventListener("keydown", ({ timeStamp }) => {
    window.lastKey = timeStamp;
    requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - timeStamp)));
  });
}"""


def main():
    from tests.browser.driving import chromium  # Only this benchmark needs Playwright, but all are imported.

    with live_site() as site, chromium() as browser:
        head, wire = site.head(config=CONFIG), site.wire()
        fill_large(wire)
        wire.ask("query_state", fresh=True)
        views = []
        for _ in range(WINDOWS):
            for earlier in browser.contexts:
                earlier.close()
            page = browser.new_page(viewport={"width": 1280, "height": 900})  # With an empty cache.
            page.goto(f"http://127.0.0.1:{head.port}/", wait_until="commit")
            views.append(page.evaluate(SHOWN, ["50,000 allocations", ""]) / 1000)
        show("First view, as the head's first follower, s", views[0], 2, digits=2)
        show("First view of later windows, median, s", statistics.median(views[1:]), 2, digits=2)

        time.sleep(2)
        page.evaluate(TIME_KEYS)
        box, answers = page.get_by_label("Filter"), []
        for words in TYPED:
            box.press_sequentially(words[:-1], delay=KEY_MS)
            box.press(words[-1])
            answers.append(page.evaluate(SHOWN, ["of 10,000 match", words]) - page.evaluate("lastKey"))
            for _ in words:
                box.press("Backspace", delay=KEY_MS)
            page.evaluate(SHOWN, ["Map 10,000", ""])
        delays = page.evaluate("delays")
        show("A key in the filter, to the next frame, median, ms", statistics.median(delays), 50)
        show("A key in the filter, to the next frame, worst, ms", max(delays), 200)
        show("From the last key to the filtered page, worst, ms", max(answers))


if __name__ == "__main__":
    main()
