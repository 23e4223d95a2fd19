"""The built-in model live, while anchors come, move, or run something else than the server."""

import numpy as np
import pytest

from crossfix.cli.options import DEMO_FOLDER
from crossfix.locating.engines import bundle_engine, open_engine
from crossfix.shared.bundles.bundle import Bundle
from crossfix.shared.reports import join
from crossfix.shared.site import BUILTIN, load_site
from tests.bus import Bus
from tests.fusion_server.fusing.test_reconfigure import CHANGES, HERE, reconfigure, run
from tests.helpers import plane_waves
from tests.locating.test_builtin import heard

pytestmark = pytest.mark.slow

SITE = load_site(DEMO_FOLDER / "site.toml")
MODEL = open_engine(SITE, BUILTIN)
#: Six rooms in a row, with brick between them and two anchors in each.
ROW = SITE.changed(
    zones=[],
    furniture=[],
    area={"min_m": [0, 0, 0], "max_m": [36, 6, 3], "tag_height_m": [0.8, 1.3]},
    walls=[{"line_m": [[x_m, 0], [x_m, 6]], "material": "brick"} for x_m in range(6, 36, 6)],
    anchors=[
        {"id": f"a{n}", "position_m": [1.5 + 3 * n, 2 + 2 * (n % 2), 2.8], "pitch_deg": -90, "array": "BRD4185A"}
        for n in range(12)
    ],
)


def raw_m(bus):
    rows = sorted(bus.rows("positions"), key=lambda row: row["sequence"])
    return [row["sequence"] for row in rows], np.array([[row["raw"][f"{axis}_m"] for axis in "xy"] for row in rows])


def play(bus, reports):
    for sequence in np.unique(reports.sequence):
        bus.hear(reports[reports.sequence == sequence])
        bus.wait(0.4, 0.1)


def test_live_equals_offline_when_anchors_miss_packets():
    reports = heard(SITE, SITE.building.anywhere_m(np.random.default_rng(0), 11))
    reports = reports[(reports.sequence + 1) % (reports.anchor + 2) > 0]
    bus = Bus(SITE, MODEL)
    play(bus, reports)
    assert raw_m(bus)[1] == pytest.approx(MODEL.locate(join(reports)).position_m[:, :2], abs=2e-3)


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_the_same_model_goes_on_through_a_change_of_site(change):
    bus, site = Bus(SITE, MODEL), SITE.changed(**change)
    rows = run(bus, lambda: reconfigure(bus, site, open_engine(site, BUILTIN)))
    assert [row["sequence"] for row in rows] == list(range(30))


@pytest.mark.parametrize("turned_at", range(4, 8))
def test_a_turned_anchor_is_not_taken_to_count_differently_from_its_former_self(turned_at):
    site = SITE.changed(joining={"spread_s": 0.5})  # Packets in a row then fall into one moment.
    first = site.anchors[0]
    turned = site.changed(anchors=[first.model_dump() | {"yaw_deg": first.yaw_deg + 0.5}, *site.anchors[1:]])
    bus = Bus(site, open_engine(site, BUILTIN))
    for sequence in range(20):
        if sequence == turned_at:
            reconfigure(bus, turned, open_engine(turned, BUILTIN))
        bus.hear(plane_waves(site, [HERE], first_sequence=sequence))
        bus.wait(0.1, 0.1)
    assert [row["anchors"] for row in bus.rows("positions")] == [4] * 20
    assert not bus.server.drops.counts["other_counter"]


def test_an_anchor_that_has_another_pose_in_its_own_file_is_left_out():
    turned = SITE.changed(anchors=[SITE.anchors[0].model_dump() | {"yaw_deg": 0}, *SITE.anchors[1:]])
    bus = Bus(SITE, MODEL)
    reconfigure(bus, turned, open_engine(turned, BUILTIN), SITE.anchor_ids[:1])
    play(bus, plane_waves(SITE, [HERE] * 2))
    assert [row["anchors"] for row in bus.rows("positions")] == [3, 3]
    assert raw_m(bus)[1] == pytest.approx(np.array([HERE[:2]] * 2), abs=0.4)
    assert "site file" in bus.server.anchors.health(bus.now_s)[0]["problem"]


def test_far_anchors_alone_give_no_fix_while_the_near_ones_run_another_bundle():
    engine = open_engine(ROW, BUILTIN)
    models = engine.bundle.models | {"tuple.onnx": engine.bundle.models["tuple.onnx"] + b"\x32\x01x"}  # A doc string.
    bus = Bus(ROW, engine)
    for anchor in range(6):
        bus.start_anchor(anchor, bundle_engine(ROW, Bundle.portable(models, None, {})))
    points_m = np.column_stack([np.r_[1:15:10j, 22:35:10j], np.full(20, 3), np.ones(20)])
    reports = heard(ROW, points_m)
    assert (reports.anchor[reports.sequence < 10] >= 6).any()
    play(bus, reports)
    sequences, found_m = raw_m(bus)
    assert len(sequences) >= 5
    assert np.hypot(*(found_m - points_m[sequences, :2]).T).max() < 1
