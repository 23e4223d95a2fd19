"""One site with arrays, anchors that report angles, and gateways."""

import json
from dataclasses import replace

import numpy as np
import pytest

from crossfix.joining.rows import join_reports
from crossfix.locating.engines import open_engine
from crossfix.shared.reports import Reports
from crossfix.shared.site import BUILTIN
from crossfix.shared.transport.broker import Message
from crossfix.survey.evaluation import located
from tests.bus import Bus
from tests.gateway_sites import levels
from tests.helpers import plane_waves


def with_wing(room, anchors):
    """The room's arrays serve x up to 8 m, and a wing goes on to 24 m."""
    return room.changed(area=room.area.model_dump() | {"max_m": [24, 6, 3]}, anchors=[*room.anchors, *anchors])


def play(bus, reports, step_s=0.1):
    for start_s in np.arange(0, reports.time_s.max() + 1, step_s):
        due = reports[(reports.time_s >= start_s - 1e-6) & (reports.time_s < start_s + step_s - 1e-6)]
        bus.hear(replace(due, time_s=np.full(len(due), bus.now_s))) if len(due) else None
        bus.wait(step_s, step_s)
    rows = sorted(bus.rows("positions"), key=lambda row: row["time_s"])
    return np.array([[row["time_s"] - bus.epoch_s, row["x_m"], row["y_m"], row["radius95_m"]] for row in rows]).T


@pytest.mark.slow
@pytest.mark.parametrize("model", [None, BUILTIN])
def test_a_tag_walks_from_arrays_to_gateways_and_back_with_no_jump(room, model):
    places_m = [[x, y, 2.5] for x in (10, 16, 22) for y in (0.5, 5.5)]
    site = with_wing(room, [{"id": f"gate{n}", "position_m": at_m} for n, at_m in enumerate(places_m)])
    time_s = np.arange(0, 36, 0.2)
    path_m = np.column_stack([np.interp(time_s, [0, 18, 36], [2, 20, 2]), np.full((len(time_s), 2), [3, 1.2])])
    packets = plane_waves(room, path_m, tag="t", channels=[37])
    packets = replace(packets, time_s=packets.time_s * 2)[packets.truth_m[:, 0] < 7.5]
    reports = Reports.concat([packets, levels(site, time_s[::3], path_m[::3], anchors=range(4, 10), error_db=2)])

    bus = Bus(site, engine := open_engine(site, model))
    live = play(bus, reports, 0.2)
    ((tracks, _),) = located(engine, [join_reports(site, reports)], track=True)
    for at_s, x_m, y_m, radius_m in (live, (tracks.time_s, *tracks.position_m[:, :2].T, tracks.radius95_m)):
        true_x_m = np.interp(at_s, time_s, path_m[:, 0])
        assert (np.hypot(x_m - true_x_m, y_m - 3) < radius_m + 0.1).all()
        assert np.diff(at_s).max() < 1.7 and np.abs(np.diff(x_m) - np.diff(true_x_m))[at_s[1:] < 18].max() < 1.5
        assert radius_m[(true_x_m < 6) & (at_s > 1)].max() < 1.5 < radius_m[true_x_m > 12].min()
    assert all(health["up"] for health in bus.server.anchors.health(bus.now_s))
    assert not bus.server.drops.counts


def test_a_wing_that_reports_angles_serves_a_builtin_site(room):
    places_m = np.array([[12, 0, 2.5], [22, 0, 2.5], [17, 6, 2.5]])
    site = with_wing(room, [{"id": f"wing{n}", "position_m": [*at_m]} for n, at_m in enumerate(places_m)])
    x_m, y_m, _ = (np.array([18, 2, 1.2]) - places_m).T
    packet, azimuth_deg = np.arange(10).repeat(3), np.tile(np.degrees(np.arctan2(y_m, x_m)), 10)
    columns = {"sequence": packet, "time_s": packet / 10, "anchor": [4, 5, 6] * 10, "azimuth_deg": azimuth_deg}
    _, x_m, y_m, _ = play(Bus(site, open_engine(site, BUILTIN)), Reports.build(site, 30, tag="t", **columns))
    assert len(x_m) == 10 and np.hypot(x_m - 18, y_m - 2).max() < 0.3


def test_builtin_takes_iq_that_has_no_counter(room):
    reports = plane_waves(room, [[3, 2, 1.2]] * 20)
    bus = Bus(room, open_engine(room, BUILTIN))
    _, x_m, y_m, _ = play(bus, replace(reports, sequence=np.full(len(reports), -1)))
    assert len(x_m) >= 17 and np.hypot(x_m - 3, y_m - 2)[3:].max() < 0.3
    assert all(health["up"] for health in bus.server.anchors.health(bus.now_s))


def test_a_tag_that_says_it_is_still_holds_its_track_still(room):
    points_m = [3, 2, 1.2] + np.random.default_rng(0).normal(0, 0.15, (8, 3)) * [1, 1, 0]
    wander_m = []
    for moving in (True, False):
        bus = Bus(room, open_engine(room))
        said = json.dumps([{"tag": "t1", "moving": moving}]).encode()
        bus.server.telemetry.inbox.step([Message(bus.server.topics.of("telemetry", "a1"), said)], bus.now_s)
        reports = plane_waves(room, points_m)
        _, x_m, y_m, _ = play(bus, replace(reports, time_s=reports.time_s * 80), 1)
        wander_m.append(np.hypot(np.diff(x_m), np.diff(y_m))[2:].mean())
    assert wander_m[1] < wander_m[0] / 2
