"""Daily totals, and the report that is made of them."""

import csv
import io
import math

import numpy as np
import pytest
import sqlalchemy as sa

from crossfix.fusion_server.history.changes import Changes
from crossfix.fusion_server.history.schema import totals
from crossfix.fusion_server.reports import keeper
from crossfix.fusion_server.reports.keeper import TotalsKeeper
from crossfix.fusion_server.reports.odometer import Odometer
from tests.fusion_server.history.rows import sample
from tests.fusion_server.rest import Served
from tests.locating.walks import drifting, through

#: In Berlin, 28 March 2100 begins at this time, and has 23 hours.
SUNDAY_S = 4_109_871_600.0
HOUR_S = 3600
NOW_S = SUNDAY_S + 30 * HOUR_S
DAYS = {"start": "2100-03-27", "end": "2100-03-30"}


def stay(served, tag, start_h, end_h, zone, speed_m_s=0.0, inside=True):
    """Store a position a minute, and then lose the tag."""
    times_s = np.arange(start_h * HOUR_S, end_h * HOUR_S + 1, 60.0).tolist()
    rows = [
        sample(tag, SUNDAY_S + each_s, (zone,) if zone else (), "", inside) | {"x_m": speed_m_s * each_s}
        for each_s in times_s
    ]
    served.node.history.store.write(Changes(rows, moved=rows[:1], presence={tag: False}))


def summed(served):
    totals_keeper = TotalsKeeper(served.node.history, served.node.utc_s)
    while totals_keeper.step():
        pass
    return totals_keeper


def hours(rows, key, column):
    return {row[key]: round(row[column] / HOUR_S, 1) for row in rows}


@pytest.fixture
def ward(site, location):
    with Served(site.changed(time_zone="Europe/Berlin", history={"retention_days": 36_500}), location, NOW_S) as served:
        served.upload("tag,name,kind\np1,Pümp 1,pump\np2,Pump 2,pump\nann,Ann,patient\n")
        stay(served, "p1", -2, 24, "west")
        stay(served, "p2", 22, 26, "west", speed_m_s=0.5)
        stay(served, "ann", 20, 21, None, inside=False)
        stay(served, "ann", 25, 28, "west")
        stay(served, "stray", 1, 2, "east")
        yield served


def test_use_by_local_day_is_the_same_fresh_stored_and_after_the_positions_have_gone(ward, monkeypatch):
    fresh = ward.get("/reports/utilisation", **DAYS, idle="east")
    assert hours(fresh["days"], "day", "heard_s") == {"2100-03-27": 2, "2100-03-28": 26, "2100-03-29": 7}
    assert hours(fresh["assets"], "tag", "used_s") == {"p1": 26, "p2": 4, "ann": 4, "stray": 0}
    assert hours(fresh["assets"], "tag", "moving_s") == {"p1": 0, "p2": 4, "ann": 0, "stray": 0}
    assert hours(fresh["assets"], "tag", "outside_s")["ann"] == 1
    assert sum(day["distance_m"] for day in fresh["days"]) == pytest.approx(7200, rel=0.01)
    assert fresh["rooms"] == [
        {"zone": "west", "visits": 3, "duration_s": 33 * HOUR_S, "occupied_s": 30 * HOUR_S},
        {"zone": "east", "visits": 1, "duration_s": HOUR_S, "occupied_s": HOUR_S},
    ]
    monkeypatch.setattr(keeper, "SLICE_ROWS", 300)
    summed(ward)
    ward.node.history.store.expire(NOW_S)
    assert ward.get("/history")["positions"] == []
    assert ward.get("/reports/utilisation", **DAYS, idle="east") == fresh

    pumps = ward.get("/reports/utilisation", start=SUNDAY_S + 1, kind="Pump", zone="west")
    assert hours(pumps["days"], "day", "occupied_s") == {"2100-03-28": 23, "2100-03-29": 3}
    response = ward.client.get("/reports/utilisation/export", params=DAYS | {"tag": "p1"})
    assert 'filename="room_use-by-asset_p1_2100-03-27_to_2100-03-29.csv"' in response.headers["content-disposition"]
    rows = list(csv.DictReader(io.StringIO(response.content.decode("utf-8-sig"))))
    assert [(row["day"], row["name"], row["used_h"]) for row in rows][1] == ("2100-03-28", "Pümp 1", "22.983")
    by_room = ward.client.get("/reports/utilisation/export", params=DAYS | {"by": "room"}).text
    assert '2100-03-29,"west",1,7,5' in by_room


def test_totals_follow_late_rows_a_handover_a_deletion_and_their_own_retention(ward):
    summed(ward)
    stay(ward, "late", 3, 4, "east")
    bob = ward.change("POST", "/assets", 201, name="Bob", tag="ann", since=SUNDAY_S + 26 * HOUR_S)["id"]
    totals_keeper = summed(ward)

    def heard(**query):
        return hours(ward.get("/reports/utilisation", **query)["assets"], "name", "heard_s")

    assert (heard(tag="ann"), heard(tag="late"), heard(asset=bob)) == ({"Ann": 2, "Bob": 2}, {None: 1}, {"Bob": 2})
    ward.delete_history(ward.get("/assets", untagged=True)["assets"][0]["id"], "assets")
    ward.delete_history("late")
    assert (heard(tag="ann"), heard(tag="late")) == ({"Bob": 2}, {})
    with ward.node.history.store.database.reading() as connection:
        assert connection.scalar(sa.select(sa.func.count()).where(totals.c.tag.in_(["ann", "late"]))) == 1

    totals_keeper.expire(0)
    ward.node.history.site = ward.node.site.changed(history={"retention_days": 36_500, "totals_days": 1})
    totals_keeper.expire(1)
    assert heard(tag="p1") == {"Pümp 1": 26}  # A shorter retention waits, as it may be a slip.
    totals_keeper.expire(8 * 86_400)
    assert heard(tag="p1") == {"Pümp 1": 24}


def test_an_empty_report_and_bad_questions(served):
    report = served.get("/reports/utilisation")
    assert (len(report["days"]), report["assets"], len(report["rooms"])) == (30, [], 2)
    for by in ("asset", "room"):
        assert served.client.get("/reports/utilisation/export", params={"by": by}).text.startswith('\ufeff"day"')
    for query, cause in (
        ({"start": "01/02/2027"}, "such as 2027-03-01"),
        ({"start": "2027-02-30"}, "such as 2027-03-01"),
        ({"start": "2027-02-03", "end": "2027-02-03"}, "`end` is not"),
        ({"idle": "wset"}, "'west'"),
    ):
        assert cause in served.get("/reports/utilisation", 400, **query)["detail"]


@pytest.mark.parametrize("radius_m", [0.3, 1, 3])
def test_a_parked_tag_goes_nowhere_and_a_walk_counts_whole(radius_m):
    time_s, rng = np.arange(20_000.0), np.random.default_rng(0)
    errors_m = rng.normal(0, radius_m / math.sqrt(-2 * math.log(0.05)), (len(time_s), 2))

    def odometer(places_m, lost_s=()):
        return Odometer().after(np.column_stack([time_s, places_m, 0 * time_s + radius_m]).tolist(), lost_s, 900)

    assert odometer(errors_m)[:3] == (19_999, 0, 0)
    assert odometer(errors_m, lost_s=[5.5]).heard_s == 19_998
    errors_m = errors_m.std() * drifting(0.5, errors_m.shape, 0)  # A track's errors last, here for five positions.
    round_m = 30 * np.column_stack([np.cos(time_s / 30), np.sin(time_s / 30)])
    assert odometer(round_m + errors_m)[1:3] == pytest.approx((20_000, 20_000), rel=0.06)
    stopped_m = np.minimum(time_s, 100)[:, None] * [1, 0]
    assert odometer(stopped_m + errors_m).distance_m == pytest.approx(100, abs=5 * radius_m + 2)


def test_a_slow_tags_walk_round_corners_is_not_cut_short():
    lap_m = through((0, 0), (6, 0), (6, 4), (0, 4), (0, 0))[::10]
    positions = [(time_s, *at_m, 1.2) for time_s, at_m in enumerate(np.tile(lap_m, (20, 1)).tolist())]
    assert Odometer().after(positions, (), 900).distance_m > 0.85 * 400
