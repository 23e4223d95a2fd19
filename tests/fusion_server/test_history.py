import sqlite3
import time

import pytest
import sqlalchemy as sa

from crossfix.fusion_server import event_log
from crossfix.fusion_server.history import store as store_module
from crossfix.fusion_server.history.schema import meta
from crossfix.fusion_server.history.store import Changes, Filter, Store
from crossfix.fusion_server.history.writer import HistoryWriter
from crossfix.fusion_server.records import event_at, last_known
from crossfix.locating.engines import open_engine
from crossfix.shared.errors import InputError
from crossfix.shared.transport.drops import Drops
from tests.bus import Bus
from tests.helpers import plane_waves
from tests.live import wait_for

ODD = "x'); DROP TABLE crossfix_positions; --%"


@pytest.fixture(params=["sqlite", "postgresql"])
def location(request, tmp_path):
    return str(tmp_path / "h.db") if request.param == "sqlite" else request.getfixturevalue("postgres").new_database()


def sample(tag, time_s, zones=()):
    place = {"x_m": 1.5, "y_m": 2.25, "z_m": 1.0, "radius95_m": 0.3, "anchors": 4}
    return {"tag": tag, "sequence": int(time_s), "time_s": time_s, **place, "zones": zones}


def test_filters_and_pages(location):
    store = Store(location)
    samples = [sample(tag, t + 0.125, ("Dock", "a_%") if t % 2 else ("dock",)) for t in range(6) for tag in ("a", ODD)]
    store.write(Changes(samples))
    first = store.positions(Filter(), None, 5)
    assert first + store.positions(Filter(), (2.125, "a", 2), 100) == samples
    assert store.positions(Filter(), (1.125, "a", 1), 100, newest_first=True) == samples[1::-1]
    assert [row["time_s"] for row in store.positions(Filter(ODD, "Dock", 1.125, 5.125), None, 100)] == [1.125, 3.125]
    assert [len(store.positions(Filter(zone=zone), None, 100)) for zone in ("a_%", "a%", "ock")] == [6, 0, 0]


def test_a_write_that_is_repeated_stores_nothing_twice(location):
    store = Store(location)
    changes = Changes([sample("a", 1)], [event_at(last_known(sample("a", 1)), "lost", None, 2)], {"a": True})
    assert [event["id"] for event in store.write(changes)] == [1]
    store.write(changes)
    assert (len(store.events(Filter(), 0, 10)), store.last_known()) == (1, [sample("a", 1)])


def test_erasing_and_expiry(location, monkeypatch):
    monkeypatch.setattr(store_module, "EXPIRY_ROWS", 2)
    store = Store(location)
    samples = [sample(tag, t) for tag in ("a", ODD) for t in range(10)]
    store.write(
        Changes(
            samples, [event_at(last_known(row), "enter", "z", row["time_s"]) for row in samples], {"a": True, ODD: True}
        )
    )
    assert store.erase(ODD) == 20
    assert [store.expire(7), store.expire(7), store.expire(7)] == [True, True, False]
    assert store.positions(Filter(), None, 100) == samples[7:10]
    assert [event["time_s"] for event in store.events(Filter(), 0, 100)] == [7, 8, 9]
    assert store.last_known() == [samples[9]]


def test_an_erased_tag_is_gone_from_the_files_which_only_their_owner_reads(tmp_path):
    store = Store(str(tmp_path / "h.db"))
    store.write(Changes([sample("nurse-anna", t) for t in range(100)]))
    store.erase("nurse-anna")
    for path in tmp_path.iterdir():
        assert b"nurse-anna" not in path.read_bytes()
        assert path.stat().st_mode & 0o077 == 0


def test_a_later_schema_is_refused(location):
    store = Store(location)
    store.last_event_id()
    with store.engine.begin() as connection:
        connection.execute(sa.update(meta).values(schema_version=99))
    with pytest.raises(InputError, match="version 99"):
        Store(location).last_event_id()


def walk(bus, points_m, first_sequence=0):
    for sequence, point_m in enumerate(points_m, first_sequence):
        bus.hear(plane_waves(bus.site, [point_m], first_sequence=sequence))
        bus.wait(0.1)


@pytest.fixture
def start(room):
    """Start a server on some history."""
    site = room.changed(zones=[{"name": "west", "polygon_m": [[0, 0], [4, 0], [4, 6], [0, 6]]}])
    writers = []

    def start(location):
        writers.append(HistoryWriter(Store(location), site, Drops()))
        return Bus(site, open_engine(site), writers[-1], time.time() + 100 * len(writers))

    yield start
    for writer in writers:
        writer.close()


def test_sampling_and_a_restart(location, start):
    bus = start(location)
    walk(bus, [[2 + number / 100, 3, 1.2] for number in range(25)])
    bus.wait(2)
    bus.server.history.close()
    assert [row["sequence"] // 5 for row in Store(location).positions(Filter(), None, 100)] == [0, 2, 4, 4]

    again = start(location)
    again.wait(1)
    assert again.server.latest.by_tag["t1"]["x_m"] == bus.rows("positions")[-1]["x_m"]
    walk(again, [[2.2 + number / 10, 3, 1.2] for number in range(35)], 100)
    assert [event["type"] for event in again.server.events.read(Filter(), 0, 10)] == ["enter", "exit"]


def test_events_are_whole_across_memory_and_the_database(location, start, monkeypatch):
    monkeypatch.setattr(event_log, "MAX_RECENT", 2)
    bus = start(location)
    for number in range(7):
        bus.hear(plane_waves(bus.site, [[2, 3, 1.2]], tag=f"t{number}"))
    bus.wait(0.5)
    wait_for(lambda: bus.server.history.written >= 14)
    first = bus.server.events.read(Filter(zone="west"), 0, 4)
    rest = bus.server.events.read(Filter(zone="west"), first[-1]["id"], 4)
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

    @sa.event.listens_for(bus.server.history.store.engine, "checkout")
    def limit(connection: sqlite3.Connection, *_):
        connection.execute(f"PRAGMA max_page_count = {pages[-1]}")  # SQLite then reports "database or disk is full".

    check_an_outage(bus, lambda: pages.append(1), pages.pop)
