"""Each fault does its harm and undoes it, and returns the seconds that the cluster took to work again."""

import asyncio
import signal
from contextlib import ExitStack

from tests.support.brokers import delete_queues, frozen, kill_nodes, wipe_nodes


async def kill_master(arena):
    master = await arena.master()
    master.kill()
    master.start()
    return await arena.progress()


async def freeze_master(arena):
    """It wakes up beside its successor, with input in its hands."""
    with frozen((await arena.master()).popen):
        return await arena.progress()


async def stall_master(arena):
    """For about a lease, so that its records race with a claim."""
    with frozen((await arena.master()).popen):
        await asyncio.sleep(arena.lease * arena.random.uniform(0.8, 1.1))
    return await arena.progress()


async def kill_broker_node(arena):
    """A head must also be able to start while the node is down."""
    node = arena.next_node()
    kill_nodes([node])
    seconds = await arena.progress()
    backup = arena.random.choice([head for head in arena.heads.values() if not head.metric("rmbus_nodes")])
    backup.kill()
    await asyncio.to_thread(backup.start().wait_until_ready, 60)
    await arena.progress()
    await _start([node])
    return seconds


async def freeze_broker_node(arena):
    """For long enough that the other nodes give it up."""
    node = arena.next_node()
    with frozen(node.process):
        seconds, _ = await asyncio.gather(arena.progress(), asyncio.sleep(16))
    # The broker heals the split by restarting one side.
    await asyncio.sleep(4)
    for each in arena.nodes:
        await asyncio.to_thread(each.wait)
    return seconds


async def stall_broker(arena):
    with frozen(arena.next_node().process):
        await asyncio.sleep(1.5 * arena.lease)
    return await arena.progress()


async def restart_broker(arena):
    await asyncio.to_thread(kill_nodes, arena.nodes, arena.random.choice((signal.SIGTERM, signal.SIGKILL)))
    await _start(arena.nodes)
    return await arena.progress()


async def wipe_broker(arena):
    await arena.read_stream()
    await arena.submitted.journal.catch_up()
    wipe_nodes(arena.nodes)
    arena.submitted.journal.start_again()
    arena.checker.start_again()
    # A queue has replicas only on the nodes that had joined when it was declared, so the heads must wait for all.
    with ExitStack() as stack:
        for head in arena.heads.values():
            stack.enter_context(frozen(head.popen))
        await _start(arena.nodes)
    return await arena.progress()


async def delete_journal(arena):
    await arena.submitted.journal.catch_up()
    await asyncio.to_thread(delete_queues, arena.nodes[0], ["rmbus.journal"])
    arena.submitted.journal.start_again()
    return await arena.progress()


async def _start(nodes):
    for node in nodes:
        node.launch()
    for node in nodes:
        await asyncio.to_thread(node.wait)
