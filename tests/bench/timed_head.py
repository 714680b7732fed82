"""`rmbus`, whose head also prints each new record for the processor time of one turn of its event loop."""

import asyncio
import json
import time

from rmbus.__main__ import start
from rmbus.head.service import Head

run_head = Head.run


def watch(before, longest):
    now = time.thread_time()
    if now - before > longest:
        longest = now - before
        print(json.dumps({"longest_step": longest}), flush=True)
    asyncio.get_running_loop().call_later(0.001, watch, now, longest)


async def run_watched(head, stopping):
    watch(time.thread_time(), 0)
    await run_head(head, stopping)


if __name__ == "__main__":
    Head.run = run_watched
    start()
