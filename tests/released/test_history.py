"""A history that release 0.1.0 wrote, to SQLite (`history.db`) and to PostgreSQL (`history.sql`). Never remake them.

`history.json` is what that release read back from both.
"""

import json
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest

from crossfix.fusion_server.history.backup import back_up, restore
from crossfix.fusion_server.history.database import RefusedError
from crossfix.fusion_server.history.migrations import version_of
from crossfix.fusion_server.history.store import Filter, Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.locating.engines import open_engine
from crossfix.shared.transport.drops import Drops
from tests.bus import Bus
from tests.helpers import plane_waves
from tests.live import wait_for

HERE = Path(__file__).parent
WRITTEN = json.loads((HERE / "history.json").read_text(encoding="utf-8"))
STAGE = {"name": "Bühne", "polygon_m": [[0, 0], [8, 0], [8, 2], [0, 2]]}


@pytest.fixture
def released(location):
    if "://" in location:
        with psycopg.connect(location) as connection:
            connection.execute((HERE / "history.sql").read_text(encoding="utf-8"))
    else:
        shutil.copy(HERE / "history.db", location)
    return location


def check_whole(store):
    for name, rows in (("positions", store.positions(Filter(), None, 100)), ("events", store.events(Filter(), 0, 100))):
        assert rows == [row | {"zones": tuple(row["zones"]), "floor": "", "inside": True} for row in WRITTEN[name]]
    assert [row["tag"] for row in store.last_known()] == WRITTEN["present"]


def test_it_opens_whole_and_its_site_carries_on(released, room):
    site = room.changed(zones=[STAGE], history={"retention_days": 36_500})
    with closing(HistoryWriter(Store(released), site, Drops())) as writer:
        check_whole(writer.store)
        bus = Bus(site, open_engine(site), writer, epoch_s=1_798_800_010)
        bus.hear(plane_waves(site, [[5.75, 1, 1.2]], tag="cart", first_sequence=14))
        bus.wait(0.5)
        assert ([row["zones"] for row in bus.rows("positions")], bus.rows("events")) == ([["Bühne"]], [])
        wait_for(lambda: len(writer.store.positions(Filter(), None, 100)) == len(WRITTEN["positions"]) + 1)


def test_a_site_with_none_of_its_zones_is_refused(released, room):
    with pytest.raises(RefusedError, match="other zones, such as 'Bühne'"):
        HistoryWriter(Store(released), room.changed(history={"retention_days": 1e-6}), Drops())
    check_whole(Store(released))


def test_workers_that_start_together_migrate_it_once(released):
    program = (
        "import sys, alembic.script; from crossfix.fusion_server.history.store import Store;"
        "store = Store(sys.argv[1]); print(flush=True); input(); print(store.last_event_id())"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    workers = [subprocess.Popen([sys.executable, "-c", program, released], **pipes) for _ in range(2)]
    for worker in workers:
        worker.stdout.readline()
    for worker in workers:
        worker.stdin.write("go\n")
    assert [worker.communicate()[0] for worker in workers] == ["1798800000000005\n"] * 2
    check_whole(Store(released))


def test_a_backup_before_an_upgrade_migrates_nothing(released, tmp_path, postgres):
    backup, restored = tmp_path / "backup.db", postgres.new_database()
    assert back_up(released, backup) == restore(backup, restored) == (7, 5)
    for place in (released, str(backup), restored):
        store = Store(place)
        with store.database.engine.connect() as connection:
            assert version_of(connection) == 1
        check_whole(store)
