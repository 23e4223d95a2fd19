import os

# Before NumPy loads: its threads would only fight the other workers for cores, as they would a site's other processes.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The tests start hundreds of processes, and each would otherwise compile Crossfix afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import is_hypothesis_test, settings

from crossfix.shared.site import load_site
from crossfix.simulator import channel, conditions
from tests.helpers import ROOM_TOML
from tests.live import Lab, Postgres

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
# `pytest -k fuzz --hypothesis-profile long`
settings.register_profile("long", settings.get_profile("seeded"), max_examples=100_000)
settings.load_profile("seeded")

#: A test is `slow` if it starts servers or a browser, or fuzzes, trains, exports or fits a site.
SLOW_FIXTURES = {"lab", "postgres", "browser", "driver", "depot", "clinic"}
SLOW_FOLDERS = ("tests/fuzz", "tests/models", "tests/released", "tests/survey/*")


def pytest_itemcollected(item):
    in_folder = any(folder.match(pattern) for folder in item.path.parents for pattern in SLOW_FOLDERS)
    if in_folder or SLOW_FIXTURES.intersection(item.fixturenames) or is_hypothesis_test(item.obj):
        item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def room_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("room") / "site.toml"
    path.write_text(ROOM_TOML)
    return path


@pytest.fixture(scope="session")
def room(room_file):
    return load_site(room_file)


@pytest.fixture
def lab(tmp_path):
    lab = Lab(tmp_path)
    yield lab
    lab.close()


@pytest.fixture(scope="session")
def postgres():
    with Postgres() as server:
        yield server


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def location(request, tmp_path):
    """Where a new history can be kept."""
    if request.param == "sqlite":
        yield str(tmp_path / "h.db")
        return
    server = request.getfixturevalue("postgres")
    yield (url := server.new_database())
    server.drop_database(url)


@pytest.fixture
def exact(monkeypatch):
    """Make the simulator put walls and anchors just where the site file has them, with antennas that hear the walls."""

    def scene(site, rng):
        ordinary = conditions.ordinary_conditions(site, rng)
        box_m, margin_m = np.array([[site.area.min_m, site.area.max_m]], float), np.zeros((1, 2, 3))
        return replace(ordinary, box_m=box_m, margin_m=margin_m, slack_m=np.zeros(1), pattern_exponent=np.full(1, 0.5))

    monkeypatch.setattr(channel, "ordinary_conditions", scene)
