"""Each fault harms a node and mends it, and returns the seconds from then until a task started there again."""

import asyncio
import signal

from tests.chaos.nodes import Node
from tests.support.brokers import frozen


def _of_a_node(harm):
    async def fault(arena):
        node = arena.random.choice(list(arena.submitted.nodes.values()))
        await arena.submitted.next_start(node)  # So that it has something to lose.
        with node.outage():
            await harm(arena, node)
        return await arena.submitted.next_start(node)

    fault.__name__ = harm.__name__
    return fault


async def _a_while(arena):
    await asyncio.sleep(arena.lease * arena.random.uniform(0, 2))


@_of_a_node
async def kill_agent(arena, node):
    node.agent.kill()
    await _a_while(arena)
    node.agent.start()


@_of_a_node
async def stop_agent(arena, node):
    assert await asyncio.to_thread(node.agent.stop, signal.SIGTERM) == 0, node.agent.log[-2000:]
    await _a_while(arena)
    node.agent.start()


@_of_a_node
async def freeze_agent(arena, node):
    with frozen(node.agent.popen):
        await _a_while(arena)


@_of_a_node
async def kill_supervisor(arena, node):
    node.supervisor.kill()


@_of_a_node
async def freeze_supervisor(arena, node):
    with frozen(node.supervisor):
        await _a_while(arena)
        await _a_while(arena)


@_of_a_node
async def kill_both(arena, node):
    """The tasks run on, with nobody to hear how they end."""
    node.agent.kill()
    node.supervisor.kill()
    await _a_while(arena)
    node.agent.start()


@_of_a_node
async def lose_node(arena, node):
    """It returns after its tasks have been requeued."""
    with frozen(node.agent.popen), frozen(node.supervisor):
        await asyncio.sleep(arena.seconds_to_requeue + 2)


@_of_a_node
async def second_agent(arena, node):
    """It has the name of a live one, and another state folder."""
    second = Node(node.name, node.state_dir.parent, arena.urls, home=f"{node.name}-second")
    try:
        await asyncio.sleep(5)
    finally:
        second.close()
