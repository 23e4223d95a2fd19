"""Anchors and server together, without a network."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossfix.cli.options import DEMO_FOLDER
from crossfix.fusion_server.assembly import assemble
from crossfix.fusion_server.fusing.node import FusionNode
from crossfix.locating.engines import bundle_engine, open_engine
from crossfix.shared.bundles.bundle import Bundle
from crossfix.shared.reports import NO_SEQUENCE, join
from crossfix.shared.site import load_site
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from crossfix.simulator.scene import Scene
from tests.bus import EPOCH_S, Bus
from tests.helpers import damaged, plane_waves, report_messages

SITE = load_site(DEMO_FOLDER / "site.toml").changed(model=None)
ENGINES = {"neural": open_engine(SITE, DEMO_FOLDER / "bundle"), "likelihood": open_engine(SITE)}
HERE = [[5.0, 3.0, 1.1]]

each_engine = pytest.mark.parametrize("engine", ENGINES.values(), ids=ENGINES)


def raw_m(rows):
    return np.array([[row["raw"][axis] for axis in ("x_m", "y_m", "z_m")] for row in rows])


@each_engine
def test_live_equals_offline_with_missing_reordered_and_repeated_messages(engine):
    rng = np.random.default_rng(0)
    joined = join(Scene(SITE, "walk", 3, 10, 0).reports(range(20)))
    joined = joined.where(rng.random((len(joined), 4))[joined.fix, joined.reports.anchor] < 0.7)
    bus = Bus(SITE, engine)
    bus.deliver = lambda messages: [messages[i] for i in rng.permutation(2 * len(messages)) // 2]
    for sequence in rng.permutation(20):
        bus.hear(joined.reports[joined.reports.sequence == sequence])
        bus.wait(0.05)
    bus.wait(1)
    offline = engine.locate(joined)
    expected = dict(zip(zip(joined.tag, joined.sequence, strict=True), offline.position_m, strict=True))
    rows = [row for row in bus.rows("positions") if "tracked" not in row["raw"]]
    assert 40 < len(rows) == offline.answered.sum()
    assert raw_m(rows) == pytest.approx(
        np.array([expected[row["tag"], row["sequence"] % 65536] for row in rows]), abs=1e-3
    )


def test_with_a_model_no_iq_leaves_an_anchor():
    bus = Bus(SITE, ENGINES["neural"])
    bus.hear(plane_waves(SITE, HERE))
    bus.wait(0.5)
    kinds = {bus.server.topics.parse(message.topic)[0] for message in bus.sent}
    assert kinds == {"report", "status", "embedding", "latent", "positions"}
    assert not any("report" in topic or "embedding" in topic for topic in bus.server.subscriptions)


def test_one_anchor_makes_no_fix_with_a_model_that_needs_two():
    bus, reports = Bus(SITE, ENGINES["neural"]), plane_waves(SITE, HERE)
    bus.hear(reports[reports.anchor == 2])
    bus.wait(1)
    assert (bus.rows("positions"), bus.server.drops.counts) == ([], {"no_fix": 1})


@each_engine
def test_sequences_go_on_through_a_wrap_a_reordering_and_a_restart(engine):
    bus = Bus(SITE, engine)
    for counter, pause_s in [(65534, 0.1), (0, 0.1), (65535, 0.1), (1, 3), (0, 0.1), (1, 0.1), (1, 1)]:
        bus.hear(plane_waves(SITE, HERE, first_sequence=counter))
        bus.wait(pause_s)
    assert [row["sequence"] for row in bus.rows("positions")] == [65534, 65536, 65535, 65537, 131072, 131073]


@each_engine
def test_a_dead_anchor_is_not_awaited(engine):
    bus = Bus(SITE, engine)
    bus.hear(plane_waves(SITE, HERE))
    bus.wait(1.5)
    del bus.nodes["a2"]
    bus.publish([Message(bus.server.topics.of("status", "a2"), b'{"online":false}')])
    bus.hear(plane_waves(SITE, HERE, first_sequence=1))
    assert [row["anchors"] for row in bus.rows("positions")] == [4, 3]
    assert raw_m(bus.rows("positions")) == pytest.approx(np.array(HERE * 2), abs=0.3)


def test_rows_sent_one_by_one_make_one_whole_fix():
    bus, engine = Bus(SITE, ENGINES["neural"]), ENGINES["neural"]
    reports = Scene(SITE, "walk", 1, 10, 0).reports(range(30))
    for sequence in range(30):
        for channel in (37, 38, 39):
            bus.hear(reports[(reports.sequence == sequence) & (reports.channel == channel)])
            bus.wait(0.004, 0.004)
        bus.wait(0.1)
    bus.wait(0.5)
    rows = sorted(bus.rows("positions"), key=lambda row: row["sequence"])
    assert raw_m(rows) == pytest.approx(engine.locate(join(reports)).position_m, abs=1e-3)


def test_latents_of_another_bundle_are_refused_by_name(caplog):
    caplog.set_level("WARNING", "crossfix.shared")
    bundle = ENGINES["neural"].bundle
    other = Bundle.assemble(
        SITE, bundle.manifest.layout.model_copy(update={"architecture": "other"}), bundle.models, {}
    )
    bus = Bus(SITE, ENGINES["neural"])
    bus.start_anchor(0, bundle_engine(SITE, other))
    bus.hear(plane_waves(SITE, HERE))
    bus.wait(1)
    assert [row["anchors"] for row in bus.rows("positions")] == [3]
    assert f"runs bundle {other.manifest.id} and the server runs bundle {bundle.manifest.id}" in caplog.text
    assert [anchor["state"] for anchor in bus.server.anchors.health(bus.now_s)] == ["refused", "up", "up", "up"]


def test_reports_with_no_counter_are_joined_by_time():
    bus = Bus(SITE, ENGINES["likelihood"])
    points_m = [[3, 3, 1.1], [9, 5, 1.1]]
    for point_m in points_m:
        reports = plane_waves(SITE, [point_m])
        for anchor in range(4):
            counter = 77 + point_m[0] if anchor == 3 else NO_SEQUENCE
            bus.hear(replace(reports, sequence=np.full(len(reports), counter))[reports.anchor == anchor])
            bus.wait(0.02, 0.02)
        bus.wait(0.2)
    rows = bus.rows("positions")
    assert [(row["sequence"], row["anchors"]) for row in rows] == [(0, 4), (1, 4)]
    assert raw_m(rows) == pytest.approx(np.array(points_m), abs=0.1)


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (b"\xff{", "not JSON"),
        (b"[1]", "array of at most"),
        (b"[" * 5000 + b"]" * 5000, "not JSON"),
        (b'[{"tag": "t", "sequence": 1}]', "no measurement"),
        (b'[{"sequence": 1, "range_m": 2}]', "no column 'tag'"),
        (b'[{"tag": ["t"], "sequence": 1, "range_m": 2}]', "tag must be text"),
        (b'[{"tag": "t", "sequence": 1.5, "range_m": 2}]', "whole number"),
        (b'[{"tag": "t", "sequence": 1, "range_m": "far"}]', "range_m must be a number"),
        (b'[{"tag": "t", "sequence": 1, "range_m": 2, "anchor": "a2"}]', "row of anchor 'a2'"),
        (b'[{"tag": "t", "sequence": 1, "channel": 37, "i0": 1, "q0": 1}]', "has 5 in the site file"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_report_is_counted_and_spoils_no_other(payload, reason):
    bus = Bus(SITE, ENGINES["neural"])
    good = [
        Message(bus.server.topics.of("report", name), rows)
        for name, rows in report_messages(SITE, plane_waves(SITE, HERE))
    ]
    bus.publish([good[0]._replace(payload=payload), *good])
    bus.wait(0.5)
    assert bus.nodes["a1"].drops.counts == {"malformed": 1}
    assert reason in bus.nodes["a1"].drops.reasons["malformed"]
    assert [row["anchors"] for row in bus.rows("positions")] == [4]


@each_engine
@given(st.data())
def test_fuzz_any_message_of_the_pipeline(engine, data):
    bus = Bus(SITE, engine)
    kind = data.draw(
        st.sampled_from(["report", "embedding", "latent"] if engine.name == "neural" else ["report", "measurement"])
    )
    bus.deliver = lambda messages: [
        m._replace(payload=data.draw(damaged(m.payload))) if f"/{kind}/" in m.topic and m.topic.endswith("a1") else m
        for m in messages
    ]
    bus.hear(plane_waves(SITE, HERE, channels=[37]))
    bus.wait(1, 0.25)
    rows = bus.rows("positions")
    assert rows or bus.server.drops.counts["no_fix"]
    assert "null" not in json.dumps([row | {"tag": "", "name": ""} for row in rows])


def test_a_silent_tag_is_lost_once_and_enters_again_when_it_returns():
    bus = Bus(SITE.changed(tracking={"stale_s": 1, "gone_s": 2}), ENGINES["likelihood"])
    for sequence in range(2):
        bus.hear(plane_waves(SITE, [[2, 4, 1.1]], first_sequence=sequence))
        bus.wait(4 + 12 * sequence)  # By its second packet the tag has shown a rhythm, and is given longer.
    events = bus.rows("events")
    assert [(event["type"], event["zones"]) for event in events] == [("enter", ["stores"]), ("lost", ["stores"])] * 2
    assert np.diff([event["id"] for event in events]).tolist() == [1, 1, 1]
    assert events[1]["time_s"] - EPOCH_S == pytest.approx(2.2, abs=0.2)
    assert not bus.server.team.own.by_tag


def test_only_listed_tags_can_be_followed():
    bus = Bus(SITE.changed(tags={"t1": "Cart"}, tracking={"only_listed": True}), ENGINES["likelihood"])
    for tag in ("t1", "phone"):
        bus.hear(plane_waves(SITE, HERE, tag=tag))
    bus.wait(0.5)
    assert [row["tag"] for row in bus.rows("positions")] == ["t1"]


def test_a_flood_of_new_tags_pushes_out_no_tracked_one_and_shuts_out_no_new_one():
    bus = Bus(SITE.changed(tracking={"max_tags": 20}), ENGINES["neural"])
    flood = plane_waves(SITE, HERE * 15, channels=[37])
    for sequence in range(12):
        for tag in ["old"] * (sequence < 3) + ["new"] * (sequence > 6):
            bus.hear(plane_waves(SITE, HERE, tag=tag, first_sequence=sequence))
        bus.wait(0.1)
        if sequence > 2:
            bus.hear(
                replace(flood, tag=np.array([f"{sequence}/{n}" for n in flood.sequence], object))[
                    flood.sequence < 15 - sequence
                ]
            )
    bus.wait(0.5)
    assert len(bus.server.team.own.by_tag) == 20
    assert {"old", "new"} <= bus.server.team.own.by_tag.keys()
    assert bus.server.drops.counts["too_many_tags"] > 40


def test_a_tag_deleted_at_one_server_is_forgotten_by_its_worker():
    site = SITE.changed(joining={"partitions": 2})
    bus, engine = Bus(site, ENGINES["neural"]), ENGINES["neural"]
    del bus.nodes["server"]
    for own in ([0], [1], []):
        node = assemble(site, engine, Drops(), partitions=own, utc_s=bus.server.utc_s).node
        bus.nodes[node.name] = node
    bus.hear(plane_waves(site, HERE))
    bus.wait(1)
    assert [*bus.nodes["server"].team.own.by_tag, *bus.nodes["server-1"].team.own.by_tag] == ["t1"]
    node.stores.request_deletion("t1")
    bus.wait(40, step_s=1)
    assert not any(server.team.own.by_tag for server in bus.nodes.values() if isinstance(server, FusionNode))
    assert "lost" not in [event["type"] for event in bus.rows("events")]


def test_one_element_gives_no_bearing():
    reports = plane_waves(SITE, HERE)
    reports.iq[:, 1:] = 0
    assert not any(engine.locate(join(reports)).answered.any() for engine in ENGINES.values())
