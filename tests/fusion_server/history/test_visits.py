"""Visits, the heat map and the index of places."""

import random
import time
from itertools import pairwise

import pytest
import sqlalchemy as sa

from crossfix.fusion_server.history import database, migrations
from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.schema import events, places, positions, visits
from crossfix.fusion_server.history.store import Filter, Store
from crossfix.fusion_server.tags.records import event_at
from tests.fusion_server.history.rows import sample
from tests.fusion_server.rest import ZONES, Served

INF = float("inf")


@pytest.fixture
def site(room):
    return room.changed(zones=ZONES)


def stays(served, **query):
    """Return (tag, zone, start, end, duration), with times from the server's start."""
    query |= {key: served.epoch_s + query[key] for key in ("start", "end") if key in query}
    return [
        (
            v["tag"],
            v["zone"],
            v["start_s"] - served.epoch_s,
            v["end_s"] and v["end_s"] - served.epoch_s,
            v["duration_s"],
        )
        for v in served.get("/visits", **query)["visits"]
    ]


def stored_visits(store):
    with store.database.reading() as connection:
        return sorted(tuple(row)[:4] for row in connection.execute(sa.select(visits)))


def test_visits_follow_the_events_and_are_clipped_to_the_period(site, location):
    with Served(site, location) as served:
        served.stand(4, a=(3, 3), b=(6, 2))
        served.stand(36, a=(5, 3))
        (crossed_s,) = {e["time_s"] - served.epoch_s for e in served.bus.rows("events") if e["type"] == "exit"}
        west, lost, east = ("a", "west", 0, crossed_s, crossed_s), ("b", "east", 0, 3, 3), ("a", "east", crossed_s)
        assert stays(served) == [west, lost, (*east, None, 40 - crossed_s)]
        assert stays(served, start=1, end=2) == [("a", "west", 1, 2, 1), ("b", "east", 1, 2, 1)]
        assert stays(served, start=20, end=30) == [("a", "east", 20, 30, 10)]
        assert stays(served, start=20, end=99, open=True) == [("a", "east", 20, None, 20)]
        assert stays(served, zone="east", open=False) == stays(served, tag="b") == [lost]
        assert stays(served, start=50) == stays(served, end=0) == stays(served, start=3, tag="b") == []
        bed = served.describe("b", name="Bed", kind="bed")["id"]
        assert stays(served, kind="bed") == [lost]

        page = served.get("/visits", limit=2)
        assert page["totals"] == {
            "by_tag": [
                {"tag": "a", "asset": None, "name": None, "visits": 2, "duration_s": 40},
                {"tag": "b", "asset": bed, "name": "Bed", "visits": 1, "duration_s": 3},
            ],
            "by_zone": [
                {"zone": "east", "visits": 2, "duration_s": 43 - crossed_s},
                {"zone": "west", "visits": 1, "duration_s": crossed_s},
            ],
        }
        assert stays(served, cursor=page["next"]) == stays(served)[2:]


def test_a_visit_lasts_over_a_restart_and_ends_with_its_zone(site, tmp_path):
    location = str(tmp_path / "h.db")
    with Served(site, location) as first:
        first.stand(2, a=(2, 3), b=(6, 3), c=(3, 3))
    listed = site.changed(zones=ZONES[:1], tags={"a": "A", "b": "B"}, tracking={"only_listed": True})
    with Served(listed, location, first.epoch_s + 10) as served:
        served.stand(2, a=(2, 3), b=(6, 3))
        served.node.reconfigure(listed.changed(zones=[ZONES[0] | {"name": "bay"}]), served.node.engine)
        served.stand(1, a=(2, 3))
        assert stays(served) == [
            ("a", "west", -10, 2, 12),
            ("b", "east", -10, 0, 10),
            ("c", "west", -10, -9, 1),
            ("a", "bay", 2, None, 1),
        ]


def test_visits_are_the_same_however_the_rows_are_batched_or_repeated(location):
    rng, store, expected = random.Random(0), Store(location), []
    for tag in "abcde":
        moved = [sample(tag, time_s, tuple(rng.sample("xyz", rng.randrange(3)))) for time_s in range(30)]
        for zone in "xyz":
            inside = [False, *(zone in row["zones"] for row in moved)]
            edges = [time_s for time_s in range(30) if inside[time_s] != inside[time_s + 1]] + [INF]
            expected += [(tag, zone, *pair) for pair in zip(edges[::2], edges[1::2], strict=False)]
        cuts = [0, *sorted(rng.sample(range(30), 5)), 30]
        for first, last in pairwise(cuts):
            again = rng.choice([cut for cut in cuts if cut <= first])
            store.write(Changes(moved[again:last], moved=moved[again:last]))
    assert stored_visits(store) == sorted(expected)
    store.expire(20)
    assert stored_visits(store) == sorted(visit for visit in expected if visit[3] >= 20)


def test_a_released_history_gets_visits_from_its_events(location):
    rows = [sample("a", 10, ("x",)), sample("a", 20, ("y", "z")), sample("a", 25, ("y", "z")), sample("a", 900, ("x",))]
    rows += [sample("parked", 5, ("x",)), sample("parked", 2000, ("x",))]  # Its `enter` has expired.
    happened = [(0, "enter", "x", 10), (1, "exit", "x", 20), (1, "enter", "y", 20), (1, "enter", "z", 20)]
    happened += [(2, "lost", None, 55), (3, "enter", "x", 900)]
    told = [event_at(rows[row], *event) | {"id": number} for number, (row, *event) in enumerate(happened, 1)]
    store = Store(location)
    with database.write_transaction(store.database.engine) as connection:
        migrations.migrate(connection, 1)
        for table, records in ((positions, rows), (events, told)):
            names = set(table.c.keys()) - {"floor", "inside"}
            connection.execute(table.insert(), [{name: record[name] for name in names} for record in records])
    assert stored_visits(store) == [
        ("a", "x", 10, 20),
        ("a", "x", 900, INF),
        ("a", "y", 20, 25),
        ("a", "z", 20, 25),
        ("parked", "x", 5, INF),
    ]
    assert [row["time_s"] for row in store.positions(Filter(zone="x"), None, 10)] == [5, 10, 900, 2000]


def test_a_zones_positions_are_found_by_the_index_of_places(location):
    store, rng = Store(location), random.Random(1)
    rows = [sample("a", time_s, ("x",) * (rng.random() < 0.2), rng.choice("fg")) for time_s in range(0, 30_000, 200)]
    store.write(Changes(rows))
    for wanted in (Filter(zone="x"), Filter(floor="f", start_s=700, end_s=24_000), Filter("a", "x", floor="g")):
        low_s, high_s = wanted.period_s
        expected = [row for row in rows if wanted.admits_position(row) and low_s <= row["time_s"] < high_s]
        for newest_first in (False, True):
            found, after = [], None
            while page := store.positions(wanted, after, 7, newest_first=newest_first):
                found, after = found + page, (page[-1]["time_s"], "a", page[-1]["sequence"])
            assert found == expected[:: -1 if newest_first else 1]
    with store.database.writing() as connection:
        connection.execute(places.delete())
    assert store.positions(Filter(zone="x"), None, 10) == []  # So no position is read where the index has no slot.


def test_the_heat_map_counts_time_and_not_rows_or_silence(site, location):
    start_s = int(time.time()) - 5000
    rows = [sample("often", start_s + time_s, floor="f") for time_s in range(1001)]
    rows += [
        sample("seldom", start_s + time_s, floor="g") | {"x_m": -0.5}
        for time_s in (*range(0, 1001, 20), *range(3000, 3501, 20))
    ]
    with Served(site, location) as served:
        served.node.history.store.write(Changes([*rows, sample("once", start_s)]))

        def heat(**query):
            return {(c["floor"], c["x_m"], c["y_m"]): c["duration_s"] for c in served.get("/heatmap", **query)["cells"]}

        assert heat() == pytest.approx({("f", 1.5, 2.5): 1000, ("g", -0.5, 2.5): 1500}, abs=1)
        assert heat(floor="g", start=start_s + 900, cell_m=2) == pytest.approx({("g", -1, 3): 600}, abs=1)
        assert heat(tag="often", end=start_s + 10) == pytest.approx({("f", 1.5, 2.5): 10})
        assert heat(tag="once") == heat(end=start_s) == {}
