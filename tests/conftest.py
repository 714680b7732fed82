import asyncio
import inspect

import pytest

from rmbus.scheduler import Scheduler
from tests.support.brokers import private_broker
from tests.support.site import Site

Scheduler.validate = True


@pytest.fixture
def unvalidated(monkeypatch):
    """For tests of cost and of large clusters."""
    monkeypatch.setattr(Scheduler, "validate", False)


@pytest.fixture(scope="session")
def broker():
    with private_broker() as running:
        yield running


@pytest.fixture
def site(broker, tmp_path):
    site = Site(broker, tmp_path)
    yield site
    site.close()


@pytest.fixture(scope="module")
def shared_site(broker, tmp_path_factory):
    """For a module whose tests can share one cluster. Such a module does not use `site`."""
    site = Site(broker, tmp_path_factory.mktemp("site"))
    yield site
    site.close()


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Tests that share a cluster stay on one worker. Those with a broker are the slowest, so they start first."""
    items.sort(key=lambda item: "broker" not in item.fixturenames)
    for item in items:
        if item.get_closest_marker("xdist_group"):
            continue
        folder = item.path.parent.name
        item.add_marker(pytest.mark.xdist_group(folder if folder in ("access", "day", "slurm") else item.path.stem))


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run `async def` tests."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    asyncio.run(
        pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in inspect.signature(pyfuncitem.obj).parameters})
    )
    return True
