"""An array of 1,000 tasks of 5 s on ten real nodes, of which one fails every task at once."""

import asyncio

from rmbus.client import Apps, Client
from tests.bench.live import CONFIG, live_site, show
from tests.support.agents import real_agents

NODES, SLOTS, TASKS = [f"n{number}" for number in range(10)], 16, 1000
BAD_NODE = NODES[0]
COMMAND = ["sh", "-c", f'[ "$RMBUS_NODE" != {BAD_NODE} ] && exec sleep 5']


async def failed_tasks(url, retries):
    async with Client(url) as client:
        apps = Apps(client)
        app = await apps.wait((await apps.submit(COMMAND, tasks=TASKS, retries=retries)).id)
    assert app.counts.succeeded + app.counts.failed == TASKS
    return app.counts.failed


def main():
    with live_site() as site:
        site.head(config=CONFIG)
        with real_agents(site, NODES, "--single-user", "--capacity", f"cpu={SLOTS},memory={SLOTS}GB"):
            show("Tasks that fail with --retries 1", asyncio.run(failed_tasks(site.url, 1)), 0, 0)
            lost = asyncio.run(failed_tasks(site.url, 0))
            show(f"Tasks that fail with no retries, at {SLOTS} slots a node", lost, 2 * SLOTS + 5, 0)


if __name__ == "__main__":
    main()
