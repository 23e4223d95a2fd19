from collections import Counter

import numpy as np
import pytest

from crossfix.locating.tracking import Tracker
from crossfix.locating.zone_map import ZoneMap
from crossfix.locating.zones import Zones
from crossfix.shared.errors import InputError
from tests.locating.walks import HOUSE, SITE, box, crowd, line, noisy, standing, through
from tests.shapes import ELL, box_m


def zone_events(zones, fixes):
    tracks = Tracker(SITE).update(fixes)
    _, changes = Zones(SITE.changed(zones=zones)).update(tracks)
    return [(kind, zone, fixes.time_s[fix]) for fix, kind, zone in changes]


def events_by_tag(zones, fixes):
    _, changes = Zones(SITE.changed(zones=zones)).update(Tracker(SITE).update(fixes))
    return list(Counter(fixes.tag[fix] for fix, _, _ in changes).values())


def test_a_minute_on_a_border_makes_at_most_two_events():
    zones, standing_m = [box("west", -9, 0), box("east", 0, 9)], line(600, 0)
    assert events_by_tag(zones, crowd(6, standing_m, sigma_m=0.3)) == [1] * 6
    assert max(events_by_tag(zones, crowd(6, np.concatenate([line(30, 1, -3), standing_m])))) <= 1 + 2


@pytest.mark.parametrize("speed_m_s", [0.5, 1.5])
def test_crossings_are_reported_within_a_second_both_ways(speed_m_s):
    path_m = np.concatenate([line(80, speed_m_s, -4 * speed_m_s), line(80, -speed_m_s, 4 * speed_m_s)])
    events = zone_events([box("west", -9, 0), box("east", 0, 9)], noisy(path_m, sigma_m=0.1))
    assert [event[:2] for event in events] == [
        ("enter", "west"), ("exit", "west"), ("enter", "east"), ("exit", "east"), ("enter", "west")
    ]  # fmt: skip
    assert [event[2] for event in events[1:]] == pytest.approx([4.4, 4.4, 12.4, 12.4], abs=0.6)


def test_leaving_one_zone_does_not_delay_entering_the_next():
    events = zone_events([box("west", -9, 0), box("east", 1.5, 9)], noisy(line(80, 1, -3), sigma_m=0.35))
    assert [event[2] for event in events] == pytest.approx([0, 3.4, 4.9], abs=0.45)


def test_narrow_and_overlapping_zones():
    zones = [box("hall", -9, 9), box("bay 1", 0, 0.8), box("bay 2", 0.8, 1.6)]
    path_m = np.concatenate([line(44, 0.5, -1), line(30, 0, 1.2)])
    events = [event[:2] for event in zone_events(zones, noisy(path_m, sigma_m=0.03))]
    assert events == [("enter", "hall"), ("enter", "bay 1"), ("exit", "bay 1"), ("enter", "bay 2")]


def test_a_twisted_polygon_is_refused():
    with pytest.raises(InputError, match="zone 'bow' is not a simple polygon"):
        Zones(SITE.changed(zones=[{"name": "bow", "polygon_m": [[0, 0], [1, 1], [1, 0], [0, 1]]}]))


def test_a_changed_site_keeps_tags_in_their_zones_by_name():
    fixes = noisy(line(20, 0, 4))
    zones = Zones(SITE.changed(zones=[box("east", 0, 9), box("old", 2, 6), box("hall", -9, 9)]))
    assert zones.update(fixes[:10])[0][-1] == ("east", "old", "hall")
    zones.reconfigure(SITE.changed(zones=[box("west", -9, 0), box("hall", -9, 9), box("east", 0, 9)]))
    assert zones.update(fixes[10:]) == ([("hall", "east")] * 10, [])


def test_a_still_tag_whose_errors_drift_over_a_border_stays_in_one_zone():
    fixes = crowd(20, line(700, 0), sigma_m=0.6, lasting_s=2)
    assert events_by_tag([box("west", -9, 0), box("east", 0, 9)], fixes) == [1] * 20


def test_a_vague_position_enters_no_room():
    fixes = noisy(standing(1, 2.5, 2.5), sigma_m=21 / 2.45)
    fixes.position_m[0, :2] = 2.5
    assert Zones(HOUSE).update(fixes) == ([()], [])
    assert Zones(SITE.changed(zones=[box("campus", -50, 50, -50, 50)])).update(fixes)[0] == [("campus",)]


@pytest.mark.parametrize("period_s", [0.1, 1, 60])
@pytest.mark.parametrize("poor_m", [(8, 6), (-6, 2)])
def test_one_poor_fix_throws_no_tag_out(period_s, poor_m):
    sigma_m = np.where(np.arange(12)[:, None] == 8, 21 / 2.45, 0.2)
    fixes = noisy(standing(12, 2.5, 2.5), sigma_m=sigma_m, time_s=period_s * np.arange(12))
    fixes.position_m[8, :2] = poor_m
    assert Zones(HOUSE).update(Tracker(HOUSE).update(fixes))[1] == [(0, "enter", "down west")]


def test_vague_positions_that_stay_away_do_end_a_visit():
    fixes = noisy(standing(12, 2.5, 2.5), sigma_m=np.where(np.arange(12)[:, None], 8, 0.1), time_s=np.arange(12.0))
    fixes.position_m[1:, :2] = 8, 6
    assert Zones(HOUSE).update(fixes)[1] == [(0, "enter", "down west"), (6, "exit", "down west")]


@pytest.mark.parametrize(("poor_m", "height_m"), [((-0.5, 2.5), 1), ((2.5, 2.5), 4), ((6.5, 2.5), 1)])
@pytest.mark.parametrize(("sigma_m", "poor_fixes", "exit_fix"), [(0.8, 1, None), (0.8, 9, 5), (0.1, 9, 0)])
def test_a_vague_first_fix_after_a_restart_ends_no_visit(poor_m, height_m, sigma_m, poor_fixes, exit_fix):
    """The poor fixes lie outside the building, upstairs, or in the next room."""
    poor = np.arange(9) < poor_fixes
    fixes = noisy(standing(9, 2.5, 2.5), sigma_m=np.where(poor, sigma_m, 0.1)[:, None], time_s=np.arange(9.0))
    fixes.position_m[:] = np.where(poor[:, None], [*poor_m, height_m], [2.5, 2.5, 1])
    (zones := Zones(HOUSE)).restore(fixes.tag[0], ("down west",))
    assert zones.update(fixes)[1][:1] == ([] if exit_fix is None else [(exit_fix, "exit", "down west")])


def test_zones_know_their_floor_and_may_reach_beyond_the_area():
    site = HOUSE.changed(zones=[*HOUSE.zones, box("wing", -5, 5)])
    fixes = noisy(np.array([[2, 2], [2, 2], [-1, 2]]), sigma_m=0.1, height_m=[1, 4, 4], time_s=np.arange(3.0))
    assert Zones(site).update(fixes)[0] == [("down west", "wing"), ("up west", "wing"), ("wing",)]


def test_a_thousand_zones_each_get_their_own_tags():
    corners_m = 2 * np.indices((40, 25)).reshape(2, -1).T - 40
    site = SITE.changed(zones=[box(f"{x} {y}", x, x + 2, y, y + 2) for x, y in corners_m.tolist()])
    fixes = noisy(corners_m + 1, sigma_m=0.1)
    fixes.tag[:] = [zone.name for zone in site.zones]
    assert Zones(site).update(fixes)[0] == [(tag,) for tag in fixes.tag]


def test_a_yard_holds_the_tags_outdoors_and_a_loosely_drawn_room_does_not():
    zones = {"yard": box_m(7.8, 5.8, 20, 16), "wing": box_m(8, -0.2, 20.2, 6.2), "dock": box_m(11, 4, 15, 9)}
    site = ELL.changed(zones=[{"name": name, "polygon_m": polygon_m} for name, polygon_m in zones.items()])
    places_m = np.array([[17, 5.9, 1], [17, 6.1, 1], [13, 5, 1], [13, 8, 1]])
    assert ZoneMap(site).holding(places_m) == [("wing",), ("yard",), ("wing", "dock"), ("yard", "dock")]
    changes = Zones(site).update(Tracker(site).update(noisy(through((13, 2), (13, 12)))))[1]
    assert [f"{kind} {zone}" for _, kind, zone in changes if zone != "dock"] == [
        "enter wing",
        "exit wing",
        "enter yard",
    ]


@pytest.mark.parametrize("period_s", [0.5, 5])
def test_a_tag_that_gateways_place_enters_small_rooms(period_s):
    """With a radius of 6 m, no room of 3 x 4 m is more than a quarter likely."""
    site = SITE.changed(zones=[box("west", -3, 0, 0, 4), box("east", 0, 3, 0, 4)])
    time_s = np.arange(0, 40, period_s)
    fixes = noisy(standing(len(time_s), 0, 2), sigma_m=6 / 2.45, time_s=time_s)
    fixes.position_m[:, :2] = np.where(time_s[:, None] < 20, [-1.5, 2], [1.7, 2])
    changes = [(time_s[fix], *change) for fix, *change in Zones(site).update(fixes)[1]]
    assert changes == [(5, "enter", "west"), (25, "exit", "west"), (25 + period_s, "enter", "east")]
