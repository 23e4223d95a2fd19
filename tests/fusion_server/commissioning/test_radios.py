"""Radios that the site does not know."""

import json

import pytest

from crossfix.anchor_node.sources.silabs import Silabs
from crossfix.fusion_server.commissioning.radios import MAX_UNPLACED, radio_over
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from tests.helpers import plane_waves, report_messages
from tests.shipping import Shipping

pytestmark = pytest.mark.slow

HERE = [2.0, 4.0, 1.1]


def described(bus):
    return bus.commissioning.radios.describe(bus.server.site, lambda tag: True)


@pytest.mark.parametrize("model", [{}, {"model": "builtin"}], ids=["no model", "builtin"])
def test_a_radio_changes_no_position_until_it_is_placed(tmp_path, model):
    bus = Shipping(tmp_path, **model)
    anchors = bus.store.read().values["anchors"]
    new = anchors[0] | {"id": "new", "position_m": [2.2, 4.1, 2.2], "pitch_deg": -90}
    truth = bus.site.changed(anchors=[*anchors, new])

    def walk(first):
        for sequence in range(first, first + 15):
            bus.commissioning.identifying = True
            reports = report_messages(truth, plane_waves(truth, [HERE], first_sequence=sequence))
            bus.publish(Message(bus.server.topics.of("report", name), rows) for name, rows in reports)
            bus.wait(0.1)
        return bus.rows("positions")[-1]

    alone = walk(0)
    bus.start("new")
    bus.wait(1)
    assert (walk(20)["raw"], bus.server.drops.counts) == (alone["raw"], {})
    assert [radio["placed"] for radio in described(bus)] == [True] * 4 + [False]
    assert radio_over(described(bus), "t1") == "new"
    bus.change(anchors=[*anchors, new])
    bus.wait(1)
    assert (walk(40)["anchors"], bus.states()) == (5, ["current"] * 5)
    bus.change(anchors=anchors)
    bus.wait(1)
    assert (walk(60)["anchors"], described(bus)[-1]["placed"]) == (4, False)


@pytest.mark.parametrize(
    ("levels_dbm", "found"),
    [([-45, -52], "r0"), ([-45, -49], None), ([-70], None), ([-80, -55, -80], "r1"), ([], None)],
)
def test_a_radio_is_named_only_if_it_clearly_hears_the_tag_best(levels_dbm, found):
    radios = [{"id": f"r{n}", "rssi_dbm": {"shelf": -30, "held": level}} for n, level in enumerate(levels_dbm)]
    assert radio_over(radios, "held") == found


def test_levels_come_from_any_array_or_from_ranges_and_bad_rows_are_passed_over(tmp_path, room):
    bus = Shipping(tmp_path)
    bus.start("new")
    bus.wait(1)
    rows = [{"tag": 7, "rssi_dbm": level, "i40": 1, "q40": 0} for level in (-40, -50)]
    rows += [{"tag": "far", "range_m": 10}, {"tag": [], "rssi_dbm": -1}, {"tag": "x", "rssi_dbm": "loud"}]
    bus.publish([Message(bus.server.topics.of("report", "new"), json.dumps(rows).encode())])
    for _ in range(22):
        bus.wait(0.05)
        if described(bus)[0]["rssi_dbm"]:
            break
    assert described(bus) == [
        {"id": "new", "placed": False, "source": "report", "gateway": False, "rssi_dbm": {"7": -45, "far": -60}}
    ]
    report = Message("silabs/aoa/iq_report/a1/ble-pd-0123456789AB", b'{"rssi": -51, "samples": [1, 2]}')
    assert Silabs(room, 0, Drops()).listen([report], 0) == [("ble-pd-0123456789AB", -51, None)]


def test_a_flood_of_radios_is_bounded_and_soon_forgotten(tmp_path):
    bus = Shipping(tmp_path)
    bus.start("real")
    bus.wait(2)
    topics, quiet = bus.server.topics, b'{"source": "report", "rssi_dbm": {}}'
    bad = [Message(topics.of("levels", "x" * 65), quiet), Message(topics.of("levels", "y"), b'{"source": 1}')]
    bus.commissioning.step(bad + [Message(topics.of("levels", f"r{n}"), quiet) for n in range(1000)], bus.now_s)
    assert len(described(bus)) == MAX_UNPLACED
    assert bus.server.drops.counts == {"malformed": 2, "too_many_radios": 1001 - MAX_UNPLACED}
    bus.wait(5, 0.25)
    assert [radio["id"] for radio in described(bus)] == ["real"]
