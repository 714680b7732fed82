from contextlib import closing

import pytest

from rmbus.history.index import Index


@pytest.fixture
def path(tmp_path):
    return tmp_path / "history.sqlite"


@pytest.fixture
def index(path):
    with closing(Index(path)) as opened:
        yield opened
