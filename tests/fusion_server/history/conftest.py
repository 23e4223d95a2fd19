import time

import pytest

from crossfix.fusion_server.history.store import Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.locating.engines import open_engine
from crossfix.shared.transport.drops import Drops
from tests.bus import Bus


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    """With PostgreSQL, unwritten rows wait in the working folder."""
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def site(room):
    return room.changed(zones=[{"name": "west", "polygon_m": [[0, 0], [4, 0], [4, 6], [0, 6]]}])


@pytest.fixture
def writer(site):
    """Start a writer on some history."""
    started = []

    def writer(location, site=site, partitions=None, **options):
        started.append(HistoryWriter(Store(location), site, Drops(), partitions, **options))
        return started[-1]

    yield writer
    for each in started:
        each.close()


@pytest.fixture
def start(site, writer):
    """Start a server on some history, each with a later clock than the last."""
    epochs_s = iter(time.time() + 100 * number for number in range(1, 10))
    return lambda location: Bus(site, open_engine(site), writer(location), next(epochs_s))
