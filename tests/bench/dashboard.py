"""The dashboard in Chromium, with 10,000 nodes and 50,000 allocations: its first view, and typing in its filter."""

import asyncio
import statistics

from tests.bench.devtools import chromium_tab
from tests.bench.live import cpu_seconds, live_site, show
from tests.browser.clusters import CONFIG, fill_large

VIEWS = 5
TYPED = ["user12", "n9999", "n1*", "job77 running"]
KEY_SECONDS = 0.12  # About 100 words a minute.
# The page's clock, which starts with its navigation, at the frame that shows this text under this filter.
SHOWN = """(text, filter) => new Promise((resolve) => {
  const isFiltered = () => (new URLSearchParams(location.hash.split("?")[1]).get("q") ?? "") === filter;
  const look = () => isFiltered() && document.body?.textContent.includes(text)
    ? requestAnimationFrame(() => setTimeout(() => resolve(performance.now())))
    : setTimeout(look, 10);
  look();
})"""
# For each key, milliseconds from when it was pressed until the next frame.
TIME_KEYS = """() => {
  window.delays = [];
  document.querySelector(".filter").focus();
  addEventListener("keydown", ({ timeStamp }) => {
    window.lastKey = timeStamp;
    requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - timeStamp)));
  });
}"""


async def time_views(tab, head):
    def used():
        return cpu_seconds({pid: pid for pid in (head.popen.pid, *tab.pids())})

    seconds, efforts = [], []
    for _ in range(VIEWS):
        await tab.call("Page.navigate", url="about:blank")
        await tab.call("Network.clearBrowserCache")
        await asyncio.sleep(2)
        before = used()
        await tab.call("Page.navigate", url=f"http://127.0.0.1:{head.port}/")
        seconds.append(await tab.run(SHOWN, "50,000 allocations", "") / 1000)
        efforts.append(sum(now - before.get(pid, 0) for pid, now in used().items()))
    show("First view, as the head's first follower, s", seconds[0], 2, digits=2)
    show("First view after that, with an empty cache, median, s", statistics.median(seconds[1:]), 2, digits=2)
    show("Its processor time in the browser and the head, s", statistics.median(efforts[1:]), digits=2)


async def time_typing(tab, wire):
    """The cluster changes with every key, so the page is also being rendered for that."""

    async def type_keys(keys):
        for number, key in enumerate(keys):
            await asyncio.sleep(KEY_SECONDS)
            wire.send({"type": "vary_on", "nodes": ["n0"]} if number % 2 else drain)
            await tab.press(key)

    drain, answers = {"type": "vary_off", "nodes": ["n0"], "deadline": "1h"}, []
    await tab.run(TIME_KEYS)
    for words in TYPED:
        await type_keys(words)
        answers.append(await tab.run(SHOWN, "of 10,000 match", words) - await tab.run("() => lastKey"))
        await type_keys(["Backspace"] * len(words))
        await tab.run(SHOWN, "Map 10,000", "")
    delays = await tab.run("() => delays")
    show("A key in the filter, to the next frame, median, ms", statistics.median(delays), 50)
    show("A key in the filter, to the next frame, worst, ms", max(delays), 200)
    show("From the last key to the filtered page, worst, ms", max(answers))


async def measure(head, wire):
    async with chromium_tab() as tab:
        await time_views(tab, head)
        await time_typing(tab, wire)


def main():
    with live_site() as site:
        head, wire = site.head(config=CONFIG), site.wire()
        fill_large(wire)
        wire.ask("query_state", fresh=True)
        asyncio.run(measure(head, wire))


if __name__ == "__main__":
    main()
