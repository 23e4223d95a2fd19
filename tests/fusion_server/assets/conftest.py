import pytest

from tests.fusion_server.rest import ZONES, Served


@pytest.fixture
def site(room):
    return room.changed(zones=ZONES, tags={"cart": "Blue Cart"})


@pytest.fixture
def served(site, tmp_path):
    with Served(site, str(tmp_path / "h.db")) as served:
        yield served
