import os

# Before NumPy loads: its threads would only fight the other workers for cores, as they would a site's other processes.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The tests start hundreds of processes, and each would otherwise compile Crossfix afresh.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

import pytest
from hypothesis import settings

from crossfix.shared.site import load_site
from tests.helpers import ROOM_TOML
from tests.live import Lab, Postgres

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
# `pytest -k fuzz --hypothesis-profile long`
settings.register_profile("long", settings.get_profile("seeded"), max_examples=100_000)
settings.load_profile("seeded")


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


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    """Where a new history can be kept."""
    if request.param == "sqlite":
        yield str(tmp_path / "h.db")
        return
    server = request.getfixturevalue("postgres")
    yield (url := server.new_database())
    server.drop_database(url)
