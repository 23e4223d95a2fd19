"""Visits and last places through outages, a clock that is set, and a floor that is renamed."""

import time

import pytest

from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.store import Filter, Store
from tests.fusion_server.history.rows import sample
from tests.fusion_server.history.test_visits import INF, stays, stored_visits
from tests.fusion_server.rest import ZONES, Served
from tests.live import wait_for

pytestmark = pytest.mark.slow

WEST, EAST = (2, 3), (6, 3)
TWO_DAYS_S = 2 * 86_400


@pytest.fixture
def site(room):
    return room.changed(zones=ZONES, history={"sample_s": 3})


def spans(served, shift_s=0):
    return [(zone, start_s + shift_s, end_s and end_s + shift_s) for _, zone, start_s, end_s, _ in stays(served)]


@pytest.mark.parametrize(
    ("back_s", "place", "expected"),
    [
        (TWO_DAYS_S, EAST, [("west", 0, 5), ("east", TWO_DAYS_S, None)]),
        (TWO_DAYS_S, WEST, [("west", 0, 5), ("west", TWO_DAYS_S, None)]),
        (100, EAST, [("west", 0, 5), ("east", 100, None)]),
        (100, WEST, [("west", 0, None)]),
    ],
)
@pytest.mark.parametrize("away", ["server", "broker"])
def test_a_visit_ends_where_an_outage_began(site, away, back_s, place, expected):
    with Served(site, "h.db") as served:
        served.stand(6, a=WEST)
        if away == "broker":
            for served.bus.now_s in (10, 20, 50, back_s - 1):
                served.node.step([], served.bus.now_s)
            served.bus.wait(1, 0.5)
            served.stand(2, a=place)
            assert [(zone, round(start_s, -1), end_s) for zone, start_s, end_s in spans(served)] == expected
            return
    with Served(site, "h.db", served.epoch_s + back_s) as served:
        served.stand(2, a=place)
        assert spans(served, back_s) == expected


def test_visits_and_last_places_go_on_after_the_clock_is_set_back(site, location):
    with Served(site, location) as served:
        served.stand(6, a=WEST, b=WEST)
        first_s = served.epoch_s
        served.bus.epoch_s -= 3600
        served.bus.wait(1, 0.5)
        served.stand(3, a=EAST, b=WEST)
        served.stand(3, a=WEST)
        assert "lost" not in [event["type"] for event in served.bus.rows("events")]
        served.stand(32, a=WEST)
        found = [
            (tag, zone, round(start_s, -2), end_s and round(end_s, -2))
            for tag, zone, start_s, end_s, _ in stays(served)
        ]
        assert sorted(found) == [
            ("a", "east", -3600, -3600),
            ("a", "west", -3600, None),
            ("a", "west", 0, 0),
            ("b", "west", -3600, -3600),
            ("b", "west", 0, 0),
        ]
        assert [visit[4] for visit in stays(served, tag="b")] == [2, 0]  # The second is not yet due by this clock.
        last_s = {row["tag"]: row["time_s"] for row in served.bus.rows("positions")}
    assert max(last_s.values()) < first_s
    with Served(site, location, first_s - 3000) as served:
        assert {asset["tag"]: asset["last_seen"]["time_s"] for asset in served.get("/assets")["assets"]} == last_s


def test_the_last_place_is_the_last_written_until_the_clock_has_caught_up(location):
    store = Store(location)
    for time_s in (100, 1000, 50, 998, 1001, 1002):
        store.write(Changes([sample("a", time_s)], presence={"a": True}))
        assert store.last_known()[0]["time_s"] == time_s
    store.write(Changes([sample("a", 1000.5)]))  # It was overtaken.
    assert store.last_known()[0]["time_s"] == 1002


def test_a_gap_that_is_written_twice_counts_once(location):
    store, rows = Store(location), [sample("a", time_s, ("x",)) for time_s in (1000, 1005, 10, 15)]
    changes = Changes(rows, moved=rows[::2], resumed=rows[::2])
    for _ in range(2):
        store.write(changes)
        assert stored_visits(store) == [("a", "x", 10, INF), ("a", "x", 1000, 1005)]


def test_a_tag_that_was_deleted_by_a_clock_that_was_ahead_is_recorded_again(writer):
    Store("h.db").erase("a", time.time() + 365 * 86_400)
    store = writer("h.db").store
    store.write(Changes([sample("a", time.time() - 10), sample("a", time.time())]))
    assert len(store.positions(Filter(), None, 10)) == 1


def test_open_visits_follow_a_floor_that_is_renamed(site):
    def with_floor(name):
        return site.changed(floors=[{"name": name, "level_m": 0}], zones=[zone | {"floor": name} for zone in ZONES])

    with Served(with_floor("Ground"), "h.db") as served:
        served.stand(2, a=WEST)
        wait_for(lambda: served.get("/visits", floor="Ground")["visits"])
        served.node.reconfigure(with_floor("Lobby"), served.node.engine)
        served.stand(1, a=WEST)
        assert stays(served, floor="Lobby") == stays(served) == [("a", "west", 0, None, 3)]
