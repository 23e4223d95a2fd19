"""Which live reports make one fix."""

from itertools import combinations

import numpy as np
import pytest

from crossfix.cli.options import DEMO_FOLDER
from crossfix.fusion_server.anchors.bearings import bearing_residuals_deg
from crossfix.fusion_server.fusing.overload import Overload
from crossfix.joining.measurements import MeasurementJoin
from crossfix.locating.engines import open_engine
from crossfix.shared.columns import run_starts
from crossfix.shared.reports import Joined, join
from crossfix.shared.site import load_site
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.wire import encode_measurements
from tests.bus import Bus
from tests.helpers import plane_waves
from tests.joining.logs import LOGS, in_time, offset, packets_of, true_packets

pytestmark = pytest.mark.slow

DEMO_SITE = load_site(DEMO_FOLDER / "site.toml").changed(model=None)
MODEL = open_engine(DEMO_SITE, DEMO_FOLDER / "bundle")


def play(bus, reports):
    """Let the anchors hear each report at its time."""
    for rows in np.split(np.arange(len(reports)), np.flatnonzero(run_starts(reports.time_s))[1:]):
        while (due_s := min(node.due_s(bus.now_s) for node in bus.nodes.values())) < reports.time_s[rows[0]]:
            bus.now_s = due_s
            bus.publish()
        bus.now_s = float(reports.time_s[rows[0]])
        bus.hear(reports[rows])
    bus.wait(0.6, 0.1)


@pytest.mark.parametrize("name", LOGS)
def test_once_a_rhythm_is_learnt_live_fixes_are_those_of_the_recording(room, name):
    reports, fixes = LOGS[name](room), []
    live = MeasurementJoin(room, Drops(), Overload(room.tracking, Drops(), leads=True))
    for row in range(len(reports)):
        one, now_s, anchor = reports[row : row + 1], reports.time_s[row], reports.anchor[row]
        fixes += live.pop(room.anchor_ids, now_s)
        live.receive(room.anchor_ids[anchor], next(encode_measurements(room, anchor, join(one))), now_s)
    fixes += live.pop(room.anchor_ids, now_s + 1.3)
    made = {fix for fix in packets_of(Joined.concat([batch.joined for batch in fixes])) if len(fix) > 2}
    expected = {fix for fix in true_packets(reports) if len(fix) > 2}
    # Live there is no looking ahead, so a rhythm takes a few rounds to learn.
    assert len(expected - made) <= 4
    assert len(made - expected) <= 4


@pytest.mark.parametrize("anchors", [[0], [1, 2], [0, 1]])
@pytest.mark.parametrize(("counts", "period_s"), [(1, 0.1), (-1, 0.1), (1, 0.25), (-2, 0.2), (12, 0.1), (30000, 0.1)])
def test_a_model_never_mixes_the_packets_of_anchors_that_count_differently(anchors, counts, period_s):
    points_m = np.random.default_rng(0).uniform((3, 3, 1.1), (9, 5, 1.1), (12, 3))
    reports = plane_waves(DEMO_SITE, points_m, first_sequence=100)
    reports.time_s[:] *= period_s / 0.1
    sides = [anchors, sorted({0, 1, 2, 3} - set(anchors))]
    groups = [group for side in sides for size in (2, 3) for group in combinations(side, size)]
    allowed_m = np.concatenate([MODEL.locate(join(reports[np.isin(reports.anchor, g)])).position_m for g in groups])
    bus = Bus(DEMO_SITE, MODEL)
    play(bus, offset(reports, counts, anchors))
    found_m = [[row["raw"][axis] for axis in ("x_m", "y_m", "z_m")] for row in bus.rows("positions")]
    for position_m in found_m:
        assert np.nanmin(np.linalg.norm(allowed_m - position_m, axis=1)) < 0.005
    assert len(found_m) >= 8


def test_a_server_restarted_after_calibration_takes_the_old_anchors_measurements(room):
    calibration = {"calibration": {"array_scale": 0.97, "mirrored": True}}
    calibrated = room.changed(anchors=[anchor.model_dump() | calibration for anchor in room.anchors])
    bus = Bus(room, open_engine(room))
    bus.nodes["server"] = server = Bus(calibrated, open_engine(calibrated)).server
    bus.hear(plane_waves(calibrated, [[3, 2, 1.2]]))
    bus.wait(0.5)
    assert [(row["x_m"], row["y_m"]) for row in bus.rows("positions")] == [pytest.approx((3, 2), abs=0.05)]
    assert all(anchor["up"] for anchor in server.anchors.health(bus.now_s))


def test_an_anchor_whose_messages_are_refused_is_not_up_and_not_awaited(room):
    bus = Bus(room, open_engine(room))
    bus.site = room.changed(arrays={"ell": {"elements_m": room.elements_m[0][::-1].tolist()}})
    bus.start_anchor(1, bus.server.engine)
    for sequence in range(2):
        bus.wait(1.5)
        bus.hear(plane_waves(room, [[3, 2, 1.2]], first_sequence=sequence))
    health = bus.server.anchors.health(bus.now_s)
    assert [anchor["state"] for anchor in health] == ["up", "refused", "up", "up"]
    assert "another array" in health[1]["problem"]
    assert [row["anchors"] for row in bus.rows("positions")] == [3, 3]


@pytest.mark.parametrize(("period_s", "delay_s"), [(0.02, 0.05), (1.0, 0.12)])
def test_a_model_still_uses_an_anchor_that_is_only_slow(period_s, delay_s):
    reports = plane_waves(DEMO_SITE, [[5, 3, 1.1]] * 10)
    reports.time_s[:] = reports.sequence * period_s + delay_s * (reports.anchor == 2)
    bus = Bus(DEMO_SITE, MODEL)
    play(bus, in_time(reports))
    assert [row["anchors"] for row in bus.rows("positions")][-6:] == [4] * 6


def test_a_batch_with_no_fix_of_its_own_does_not_break_the_residuals():
    bus = Bus(DEMO_SITE, MODEL)
    play(bus, plane_waves(DEMO_SITE, [[5, 3, 1.1]]))
    recent = bus.server.recent
    recent.add([], recent.after(0)[0].located.where(np.zeros(1, bool)))
    assert len(bearing_residuals_deg(DEMO_SITE, MODEL, recent, bus.server.checks, bus.server.utc_s())) == 4
