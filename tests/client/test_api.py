import asyncio
from contextlib import aclosing

import pytest

from rmbus.client import BrokerRefusal, Client, Follower, Orchestrator, RequestFailed, Unanswered, Unreachable, Work
from rmbus.local.broker import free_ports
from tests.support.wire import job


async def test_each_failure_has_its_own_error(site):
    closed = f"amqp://head:secret-of-head@127.0.0.1:{free_ports(1)[0]}/"
    async with Client(closed, timeout=2) as client:
        with pytest.raises(Unreachable, match="Connection refused") as caught:
            await client.load()
        assert "secret" not in str(caught.value)
    for wrong, cause in ((site.url.replace("secret", "wrong"), "password"), (site.url + "nowhere", "nowhere")):
        async with Client(wrong) as client:
            with pytest.raises(BrokerRefusal, match=cause):
                await client.load()
    head = site.head()
    async with Client([closed, site.url]) as client:
        assert (await client.heads()).master == "h1"
        with pytest.raises(RequestFailed, match="no orchestrator") as caught:
            await client.drop_orchestrator("nobody")
        assert caught.value.error == "not_found"
        head.stop()
        client.timeout = 0.5
        with pytest.raises(Unanswered):
            await client.vary_off("n1")


async def test_an_orchestrator_hears_of_each_grant_once_through_a_restart_of_the_head(site):
    head = site.head()
    site.wire().add_nodes("n1")
    async with Client(site.url, timeout=30) as client:
        orchestrator, granted = Orchestrator(client, "main"), []
        orchestrator.want(Work("a", "alice", {"memory_mb": 1024}, processes=2))
        async with aclosing(orchestrator.updates()) as updates:
            async for work in updates:
                granted += [grant.id for grant in work.granted]
                if len(granted) == 2 and work.granted:
                    head.kill()
                    head.start()
                    orchestrator.mark("a", granted[0], "ended")
                if len(granted) >= 3:
                    break
        assert len(set(granted)) == len(granted) == 3
        assert set(orchestrator.follower.picture.work["main", "a"].allocations) == set(granted[1:])


@pytest.mark.long
async def test_a_follower_recovers_when_the_state_stream_is_deleted(site):
    site.head()
    wire = site.wire()
    wire.add_nodes("n1")
    async with Client(site.url) as client, asyncio.timeout(40):
        follower = Follower(client)
        async with aclosing(aiter(follower)) as states:
            assert (await anext(states)).full
            wire.channel.queue_delete("rmbus.state")
            wire.report(job("a", "alice", 3))
            while ("main", "a") not in follower.picture.work:
                await anext(states)
        assert len(follower.picture.work["main", "a"].allocations) == 3
