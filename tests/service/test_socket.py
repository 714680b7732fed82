"""Deliveries are picked out of a connection's bytes before aiormq sees them."""

import asyncio
import random

from rmbus.bus.link import Brokers, Properties, finish_closing


async def open_queue(link, deliver):
    channel = await link.channel()
    queue = (await channel.raw.queue_declare(exclusive=True)).queue
    await channel.consume(queue, deliver, None)
    return channel, queue


def run_on_link(url, scenario):
    async def run():
        link = await Brokers(url).connect("test", 30)
        try:
            await asyncio.wait_for(scenario(link), 60)
            link.check()
        finally:
            link.abandon()
            await finish_closing()

    asyncio.run(run())


def test_messages_of_any_size_reach_their_own_consumer_whole_and_in_order(site):
    async def scenario(link):
        inboxes = asyncio.Queue(), asyncio.Queue()
        ends = [await open_queue(link, inbox.put_nowait) for inbox in inboxes]
        frame, rng = ends[0][0].raw.max_content_size, random.Random(1)
        bodies = [rng.randbytes(size) for size in (0, 1, frame - 1, frame, frame + 1, 0, 10 * frame, *range(50))]
        for number, body in enumerate(bodies):
            for channel, queue in ends:
                properties = Properties(message_id=queue, headers={"n": number} if number % 2 else None)
                await channel.publish("", queue, body, properties)
        for inbox, (_, queue) in zip(inboxes, ends, strict=True):
            for number, body in enumerate(bodies):
                got = await inbox.get()
                assert (got.delivery_tag, got.exchange, got.routing_key, got.body) == (number + 1, "", queue, body)
                assert got.header.properties.message_id == queue
                assert got.header.properties.headers == ({"n": number} if number % 2 else None)

    run_on_link(site.url, scenario)


def test_a_consumer_that_fails_gets_the_next_message(site):
    async def scenario(link):
        numbers = asyncio.Queue()
        channel, queue = await open_queue(link, lambda delivery: numbers.put_nowait(int(delivery.body)))
        for body in (b"not a number", b"7"):
            await channel.publish("", queue, body, Properties())
        assert await numbers.get() == 7

    run_on_link(site.url, scenario)


def test_a_connection_that_gets_nothing_but_deliveries_does_not_seem_stuck(site):
    async def scenario(link):
        inbox = asyncio.Queue()
        channel, queue = await open_queue(link, inbox.put_nowait)
        for _ in range(40):  # With this heartbeat aiormq waits 6 s for a frame, and looks once a second.
            await channel.publish("", queue, b"x", Properties())
            await inbox.get()
            await asyncio.sleep(0.2)

    run_on_link(site.url + "?heartbeat=1", scenario)
