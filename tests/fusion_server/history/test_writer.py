import logging
import sqlite3
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import sqlalchemy as sa

from crossfix.fusion_server.history import claim, database, sqlite_file
from crossfix.fusion_server.history import writer as writer_module
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.database import RefusedError
from crossfix.fusion_server.history.sampler import HistorySampler
from crossfix.fusion_server.history.schema import meta
from crossfix.fusion_server.history.store import Filter, Store
from crossfix.fusion_server.outputs import News
from crossfix.fusion_server.tags import event_log
from crossfix.fusion_server.tags.records import event_at, last_known
from tests.fusion_server.history.rows import hear, sample, stored_tags
from tests.helpers import plane_waves
from tests.live import wait_for

pytestmark = pytest.mark.slow


def walk(bus, points_m, first_sequence=0):
    for sequence, point_m in enumerate(points_m, first_sequence):
        bus.hear(plane_waves(bus.site, [point_m], first_sequence=sequence))
        bus.wait(0.1)


def test_sampling_and_a_restart(location, start):
    bus = start(location)
    walk(bus, [[2 + number / 100, 3, 1.2] for number in range(25)])
    bus.wait(2)
    bus.server.history.close()
    assert [row["sequence"] // 5 for row in Store(location).positions(Filter(), None, 100)] == [0, 2, 4, 4]

    again = start(location)
    again.wait(1)
    assert again.server.team.own.by_tag["t1"]["x_m"] == bus.rows("positions")[-1]["x_m"]
    walk(again, [[2.2 + number / 10, 3, 1.2] for number in range(35)], 100)
    assert [event["type"] for event in again.view.events.read(Filter(), 0, 10)] == ["enter", "exit"]


def test_events_are_whole_across_memory_and_the_database(location, start, monkeypatch):
    monkeypatch.setattr(event_log, "MAX_RECENT", 2)
    bus = start(location)
    for number in range(7):
        bus.hear(plane_waves(bus.site, [[2, 3, 1.2]], tag=f"t{number}"))
    bus.wait(0.5)
    wait_for(lambda: bus.server.history.written >= 14)
    first = bus.view.events.read(Filter(zone="west"), 0, 4)
    rest = bus.view.events.read(Filter(zone="west"), first[-1]["id"], 4)
    assert [event["id"] for event in first + rest] == [event["id"] for event in bus.rows("events")]


def check_an_outage(bus, begin, end):
    history = bus.server.history
    begin()
    try:
        for number in range(150):
            bus.hear(plane_waves(bus.site, [[2, 3, 1.2]], tag=f"{number:064}", channels=[37]))
        bus.wait(0.5)
        wait_for(lambda: not history.healthy)
        walk(bus, [[2, 3, 1.2]])
        assert len(bus.rows("positions")) == len(bus.rows("events")) == 151
    finally:
        end()
    wait_for(lambda: history.healthy and len(history.store.events(Filter(), 0, 1000)) == 151)


def test_postgresql_going_down_stops_nothing_and_loses_nothing(postgres, start):
    check_an_outage(start(postgres.new_database()), postgres.stop, postgres.start)


def test_a_full_disk_stops_nothing_and_loses_nothing(tmp_path, start):
    bus = start(str(tmp_path / "h.db"))
    pages = [10**6]

    @sa.event.listens_for(bus.server.history.store.database.engine, "checkout")
    def limit(connection: sqlite3.Connection, *_):
        connection.execute(f"PRAGMA max_page_count = {pages[-1]}")  # SQLite then reports "database or disk is full".

    check_an_outage(bus, lambda: pages.append(1), pages.pop)


def test_a_change_of_floor_or_of_inside_is_always_sampled():
    places = [("ground", True), ("ground", True), ("first", True), ("first", False), ("first", False)]
    positions = [last_known(sample("a", 1 + n / 10, (), *place)) for n, place in enumerate(places)]
    assert [row["time_s"] for row in HistorySampler().changes(News(2, positions), 60).samples] == [1, 1.2, 1.3]


def test_expiry_says_what_it_removed(location, writer, caplog):
    old = [sample("a", time.time() - 30 * 86_400 - age_s) for age_s in (1, 2, 3)]
    Store(location).write(
        Changes([*old, sample("b", time.time())], [event_at(old[0], "enter", "west", old[0]["time_s"])])
    )
    with caplog.at_level(logging.INFO):
        writer(location)
    assert "removed 3 positions and 1 events older than retention_days = 30" in caplog.text
    assert stored_tags(location) == ["b"]


@pytest.fixture
def impatient(monkeypatch):
    for module in (database, sqlite_file):
        monkeypatch.setattr(module, "TIMEOUT_S", 1)
    monkeypatch.setattr(writer_module, "CLOSE_S", 0.3)
    monkeypatch.setattr(claim, "LEASE_S", 0.3)


@contextmanager
def locked(location):
    other = Store(location).database
    with other.writing() as connection:
        connection.execute(meta.update().values(erasures=0))
        yield
    other.close()


def test_rows_that_wait_at_a_stop_are_stored_at_the_next_start(location, writer, impatient, tmp_path, caplog):
    threads = set(threading.enumerate())
    first = writer(location)
    with locked(location):
        hear(first, "a", "b")
        first.close()
        (waiting,) = tmp_path.glob("*.unwritten-*")
        assert f"2 rows could not be written, and wait in {waiting}" in caplog.text
        assert (waiting.stat().st_mode & 0o077, first.failure) == (0, None)
        wait_for(lambda: set(threading.enumerate()) <= threads)  # As if the process had ended.
    writer(location)
    assert (stored_tags(location), waiting.exists()) == (["a", "b"], False)


def test_rows_that_fit_nowhere_at_a_stop_are_a_failure(tmp_path, writer, impatient, monkeypatch):
    monkeypatch.setattr("crossfix.fusion_server.history.spool.MAX_FILES", 0)
    first = writer("h.db")
    with locked("h.db"):
        hear(first, "a", "b")
        first.close()
    assert "2 rows are lost" in str(first.failure)


def test_a_long_outage_goes_to_files_and_loses_nothing(tmp_path, writer, impatient, monkeypatch):
    monkeypatch.setattr(writer_module, "SPOOL_ROWS", 3)
    running = writer("h.db")
    with locked("h.db"):
        hear(running, "a", "b", "c")
        wait_for(lambda: list(tmp_path.glob("*.unwritten-*.json")) and running.backlog == 0)
        hear(running, "d")
    wait_for(lambda: running.written == 4)
    assert (stored_tags("h.db"), list(tmp_path.glob("*.unwritten-*"))) == (["a", "b", "c", "d"], [])


@pytest.mark.parametrize("removed", ["h.db", "h.db*", "h.db-*"])
def test_a_file_removed_under_the_server_comes_back_whole(tmp_path, writer, removed, caplog):
    running = writer("h.db")
    hear(running, "before")
    wait_for(lambda: running.written == 1)
    for path in tmp_path.glob(removed):
        path.unlink()
    hear(running, "after")
    wait_for(lambda: running.written == 2)
    running.close()
    assert stored_tags("h.db") == ["after", "before"]
    assert ("removed while in use" in caplog.text, Path("h.db").stat().st_mode & 0o077) == (True, 0)


def test_a_file_replaced_under_the_server_is_kept_beside_the_new_one(tmp_path, writer):
    other, running = writer("other.db"), writer("h.db")
    hear(other, "restored")
    other.close()
    hear(running, "before")
    wait_for(lambda: running.written == 1)
    Path("other.db").replace("h.db")
    hear(running, "after")
    wait_for(lambda: running.written == 2)
    running.close()
    (displaced,) = tmp_path.glob("h.db.displaced-*")
    assert (stored_tags("h.db"), stored_tags(displaced)) == (["after", "restored"], ["before"])


def test_a_file_that_is_no_database_is_refused_and_left_alone(writer):
    Path("site.toml").write_text("name = 'room'\n" * 20)
    with pytest.raises(RefusedError, match="not an SQLite database"):
        writer("site.toml")
    assert Path("site.toml").read_text() == "name = 'room'\n" * 20
