"""Changing the site or the model under running anchors and a running server."""

import numpy as np
import pytest

from crossfix.cli.options import DEMO_FOLDER
from crossfix.locating.engines import bundle_engine, open_engine
from crossfix.ops.doctor.listening import Overheard
from crossfix.ops.doctor.live import check_overheard
from crossfix.shared.bundles.bundle import Bundle
from crossfix.shared.site import load_site
from tests.bus import Bus
from tests.helpers import plane_waves

SITE = load_site(DEMO_FOLDER / "site.toml").changed(model=None)
MODEL = open_engine(SITE, DEMO_FOLDER / "bundle")
HERE = [2.0, 4.0, 1.1]  # In the zone "stores".
ANCHORS, ZONES = ([part.model_dump() for part in parts] for parts in (SITE.anchors, SITE.zones))
OTHER_ZONES = [zone for zone in ZONES if zone["name"] != "stores"]
STORES = next(zone for zone in ZONES if zone["name"] == "stores")
WIDE = {"elements_m": [[0.04 * column, 0.04 * row] for row in range(3) for column in range(3)]}


def reconfigure(bus, site, engine, names=None):
    for name in names or bus.nodes:
        bus.nodes[name].reconfigure(site, engine if name == "server" else engine.distributed)


def run(bus, change, packets=30):
    """Send packets, and make the change while the tenth has reached half of the anchors."""
    for sequence in range(packets):
        reports = plane_waves(SITE, [HERE], first_sequence=sequence)
        bus.hear(reports[reports.anchor % 2 == 0])
        if sequence == 10:
            change()
        bus.wait(0.025, 0.025)
        bus.hear(reports[reports.anchor % 2 == 1])
        bus.wait(0.075, 0.0375)
    bus.wait(0.5, 0.1)
    assert not any(node.drops.counts["internal_error"] for node in bus.nodes.values())
    return sorted(bus.rows("positions"), key=lambda row: row["sequence"])


def events(bus):
    return [(event["type"], event["zone"]) for event in bus.rows("events")]


CHANGES = {
    "an anchor that sorts first is added": {"anchors": [*ANCHORS, ANCHORS[0] | {"id": "0", "position_m": [6, 0, 2]}]},
    "one with a larger array is added": {
        "arrays": SITE.arrays | {"wide": WIDE},
        "anchors": [*ANCHORS, ANCHORS[0] | {"id": "0", "array": "wide"}],
    },
    "the first anchor is removed": {"anchors": ANCHORS[1:]},
    "an anchor is moved": {
        "anchors": [ANCHORS[0] | {"position_m": np.add(SITE.positions_m[0], 0.02).tolist()}, *ANCHORS[1:]]
    },
    "zones are reordered and one is added": {
        "zones": [{"name": "far", "polygon_m": [[9, 0], [11, 0], [11, 1]]}, *ZONES[::-1]]
    },
    "the zone is redrawn": {"zones": [*OTHER_ZONES, STORES | {"polygon_m": [[0, 2], [4, 2], [4, 6], [0, 6]]}]},
    "settings": {"joining": {"spread_s": 0.2}, "tracking": {"gone_s": 10, "max_tags": 5}, "tags": {"t1": "Cart"}},
}


@pytest.mark.parametrize("name", CHANGES)
def test_no_fix_track_or_zone_is_lost_and_no_event_is_false(name):
    bus, site = Bus(SITE, open_engine(SITE)), SITE.changed(**CHANGES[name])
    rows = run(bus, lambda: reconfigure(bus, site, open_engine(site)), 14)
    assert [row["sequence"] for row in rows] == list(range(14))
    assert [row["anchors"] for row in rows[10:]] == [min(len(site.anchors), 4)] * 4
    assert np.array([(row["x_m"], row["y_m"]) for row in rows]) == pytest.approx(np.tile(HERE[:2], (14, 1)), abs=0.1)
    assert (events(bus), rows[-1]["zones"]) == ([("enter", "stores")], ["stores"])
    assert {node.status(0).revision for node in bus.nodes.values()} == {site.revision}
    assert [anchor["id"] for anchor in bus.server.anchors.health(bus.now_s)] == site.anchor_ids


@pytest.mark.parametrize(
    ("zones", "after", "new_events"),
    [
        (OTHER_ZONES, (), []),
        ([*OTHER_ZONES, STORES | {"name": "depot"}], ("depot",), []),
        (
            [*ZONES, {"name": "bay", "polygon_m": [[0, 2], [4, 2], [4, 6], [0, 6]]}],
            ("stores", "bay"),
            [("enter", "bay")],
        ),
    ],
    ids=["removed", "renamed", "added around the tag"],
)
def test_a_tags_zone_changes(zones, after, new_events):
    bus, site = Bus(SITE, MODEL), SITE.changed(zones=zones)

    def change():
        reconfigure(bus, site, bundle_engine(site, MODEL.bundle))
        assert set(bus.server.team.own.by_tag["t1"]["zones"]) == set(after) - {"bay"}

    rows = run(bus, change, 18)
    assert (len(rows), tuple(rows[-1]["zones"])) == (18, after)
    assert events(bus) == [("enter", "stores"), *new_events]


def other_model():
    layout = MODEL.layout.model_copy(update={"architecture": "other"})
    return bundle_engine(SITE, Bundle.assemble(SITE, layout, MODEL.bundle.models, {}))


@pytest.mark.parametrize("first", ["anchors", "server"])
@pytest.mark.parametrize(("before", "after"), [("model", "other"), ("model", "none"), ("none", "model")])
def test_the_model_changes_without_a_gap_whoever_gets_it_first(before, after, first):
    engines = {"model": MODEL, "other": other_model(), "none": open_engine(SITE)}
    bus, groups = Bus(SITE, engines[before]), [SITE.anchor_ids, ["server"]]
    for sequence in range(12):
        if sequence in (4, 8):
            reconfigure(bus, SITE, engines[after], groups[(sequence == 4) == (first == "server")])
        reports = plane_waves(SITE, [HERE], first_sequence=sequence)
        bus.publish()
        bus.hear(reports[reports.anchor > 0])  # Incomplete, so it is still under way at the change.
        bus.wait(0.1)
    bus.wait(0.6, 0.1)
    assert sorted((row["sequence"], row["anchors"]) for row in bus.rows("positions")) == [(n, 3) for n in range(12)]
    assert {node.status(0).bundle for node in bus.nodes.values()} == {engines[after].bundle_id}


def test_anchors_set_the_sites_model_aside_while_the_server_runs_none():
    plain = open_engine(SITE, name="likelihood")
    bus, moved = Bus(SITE, plain), SITE.changed(tags={"t1": "Cart"})
    for anchor in range(4):
        bus.start_anchor(anchor, MODEL, defers=True)
    for sequence, engine in enumerate([plain, MODEL, plain]):
        reconfigure(bus, SITE, engine, ["server"])
        bus.wait(0.1)
        bus.hear(plane_waves(SITE, [HERE], first_sequence=sequence))
        bus.wait(0.5)
        assert {node.status(0).bundle for node in bus.nodes.values()} == {engine.bundle_id}
    assert [row["anchors"] for row in bus.rows("positions")] == [4, 4, 4]
    reconfigure(bus, moved, MODEL, ["a1"])
    assert (bus.nodes["a1"].status(0).revision, bus.nodes["a1"].status(0).bundle) == (moved.revision, None)


def test_a_removed_anchor_is_quiet_until_it_is_put_back():
    bus, without = Bus(SITE, open_engine(SITE)), SITE.changed(anchors=ANCHORS[:3])
    for sequence, site in enumerate([without, SITE]):
        reconfigure(bus, site, open_engine(site))
        bus.wait(0.1)
        bus.hear(plane_waves(SITE, [HERE], first_sequence=sequence))
        bus.wait(0.5)
    assert ([row["anchors"] for row in bus.rows("positions")], bus.server.drops.counts) == ([3, 4], {})


def test_an_anchor_reads_its_new_array():
    site = SITE.changed(arrays={"wide": WIDE}, anchors=[anchor | {"array": "wide"} for anchor in ANCHORS])
    bus = Bus(SITE, open_engine(SITE))
    for sequence, bus.site in enumerate([SITE, site]):
        reconfigure(bus, bus.site, open_engine(bus.site))
        bus.hear(plane_waves(bus.site, [HERE], first_sequence=sequence))
        bus.wait(0.5)
    assert [row["anchors"] for row in bus.rows("positions")] == [4, 4]


def test_the_doctor_blames_only_the_nodes_that_a_change_concerns():
    bus = Bus(SITE, open_engine(SITE))

    def blamed(**keys):
        heard = Overheard({name: (node.status(0),) * 2 for name, node in bus.nodes.items()})
        return [each.subject for each in check_overheard(SITE.changed(**keys), heard) if "site file" in each.finding]

    assert blamed() == []
    assert blamed(zones=OTHER_ZONES) == ["server"]
    assert blamed(anchors=[anchor | {"yaw_deg": 3, "calibration": {"array_scale": 0.9}} for anchor in ANCHORS]) == [
        "server"
    ]
    with_wide = {"arrays": SITE.arrays | {"wide": WIDE}, "anchors": [*ANCHORS[:3], ANCHORS[3] | {"array": "wide"}]}
    assert blamed(**with_wide) == ["server", "anchor a4"]
    bus.nodes["a2"].refusal = "site.toml: not a TOML file"
    assert blamed() == ["anchor a2"]
