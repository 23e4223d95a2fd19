import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossfix.anchor_node.sources.report_topic import ReportTopic
from crossfix.shared.reports import Reports
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from tests.vendors import cte_samples, with_array

GOOD = {"tag": "t", "sequence": 1, "channel": 5, "azimuth_deg": 12.5}
# A quarter turn each microsecond. The two switched samples, 2 us apart, lead the reference by 30 and 60 degrees.
SAMPLES = [80, 0, 0, 80, -80, 0, 0, -80, 80, 0, 0, 80, -80, 0, 0, -80, -40, 69, 69, -40]


def read(site, rows):
    drops = Drops()
    batches = ReportTopic(site, 0, drops).read([Message("crossfix/room/report/a1", json.dumps(rows).encode())], 0.0)
    return Reports.concat([Reports.build(site, 0), *batches]), drops


@pytest.mark.parametrize(
    ("bad", "words"),
    [
        (GOOD | {"channel": 141}, "channel is 141"),
        (GOOD | {"azimuth_deg": "left"}, "azimuth_deg must be a number"),
        (GOOD | {"azimuth_deg": [1]}, "azimuth_deg must be a number"),
        (GOOD | {"tag": {}}, "tag must be text"),
        (GOOD | {"tag": None}, "tag is empty"),
        (GOOD | {"sequence": 1e300}, "sequence is"),
        (GOOD | {"anchor": "a2"}, "anchor 'a2'"),
        (GOOD | {"range_mm": 2500}, "none called 'range_m'"),
        (GOOD | {"i0": 1}, "no column 'q0'"),
        (GOOD | {"samples": [1, 2, 3]}, "samples must list"),
        ("text", "not an object"),
    ],
)
def test_a_bad_row_costs_only_itself(room, bad, words):
    reports, drops = read(room, [GOOD, bad, GOOD | {"sequence": 2, "anchor": "A1"}])
    assert (reports.sequence.tolist(), drops.counts) == ([1, 2], {"malformed": 1})
    assert words in drops.reasons["malformed"]


@pytest.mark.parametrize(
    "rows",
    [
        [GOOD | {f"key{n}": 0 for n in range(100_000)}],
        [GOOD | {f"key{n}": 0} for n in range(1000)],
        [{f"{part}{n}": 0 for n in range(64) for part in "iq"}] + [{}] * 40_000,
    ],
)
def test_a_message_with_too_many_keys_is_refused_unread(room, rows):
    reports, drops = read(room, rows)
    assert (len(reports), drops.counts) == (0, {"oversize": 1})


@pytest.mark.parametrize(
    "samples",
    [
        np.array(SAMPLES),
        np.reshape(SAMPLES, (-1, 2)),
        np.reshape(SAMPLES, (-1, 2)) * [1, -1],
        np.reshape(SAMPLES, (-1, 2))[:, ::-1],
        np.array(SAMPLES) * 20,
        np.array(SAMPLES) / 1000,
    ],
    ids=["flat", "pairs", "Q negated", "I and Q swapped", "12 bits", "fractions"],
)
def test_literal_raw_samples_give_the_documented_phases(room, samples):
    site = with_array(room, elements_m=[(0, 0), (0.05, 0), (0, 0.05)])
    reports, _ = read(site, [{"tag": "t", "channel": 17, "rssi_dbm": -58, "samples": samples.tolist()}])
    assert np.angle(reports.iq[0] / reports.iq[0, 0], deg=True) == pytest.approx([0, 30, 60], abs=0.5)
    assert (reports.channel[0], reports.rssi_dbm[0]) == (17, -58)


def test_raw_samples_follow_the_arrays_pattern_beside_other_rows(room):
    pattern, phasors = [2, 0, 3, 1], np.exp(1j * np.array([0, 0.5, 2, -1]))
    site = with_array(room, elements_m=[(0.04 * n, 0) for n in range(4)], pattern=pattern, slot_us=2)
    samples = [16 * value for value in cte_samples(phasors[pattern], count=45, slot_us=2)]
    samples[40] = -32768
    packet = {"tag": "t", "sequence": 9, "channel": 3, "samples": samples}
    reports, drops = read(site, [packet, GOOD, packet | {"samples": [0] * 90}, packet | {"channel": None}])
    assert (reports.sequence.tolist(), drops.counts) == ([9, 1], {"damaged": 1, "malformed": 1})
    assert reports.iq[0] / reports.iq[0, 0] == pytest.approx(phasors, abs=0.03)


@pytest.mark.filterwarnings("error")
@given(
    st.sampled_from([*GOOD, "samples", "anchor", "polarization", "true_x_m", "from_per_axis", "q3"]),
    st.recursive(
        st.none() | st.booleans() | st.floats(allow_nan=False, allow_infinity=False) | st.text(max_size=3),
        lambda values: st.lists(values, max_size=20),
    ),
)
def test_no_value_in_one_row_harms_another(room, key, value):
    reports, drops = read(room, [GOOD | {"sequence": 7}, GOOD | {key: value}])
    assert 7 in reports.sequence and len(reports) + drops.counts.total() == 2


def test_shedding_sees_each_packet_once_and_bad_rows_are_still_counted(room):
    drops, asked = Drops(logged=False), []
    source = ReportTopic(room, 0, drops)
    keys = [("cart", 1), ("cart", 1), ("cart", 2), ("cart", None), ("", 3), ("cart", "x"), ("cart", -4), (7, 2)]
    rows = [{"tag": tag, "sequence": sequence, "range_m": 1} for tag, sequence in keys]

    def even(tag, counter):
        asked.extend(zip(tag.tolist(), counter.tolist(), strict=True))
        return counter % 2 == 0

    (reports,) = source.read_wanted([Message(source.subscriptions[0], json.dumps(rows).encode())], even, 0)
    assert asked == [("cart", 1), ("cart", 2), ("7", 2)]
    assert (reports.tag.tolist(), reports.sequence.tolist()) == (["cart", "cart", "7"], [2, -1, 2])
    assert drops.counts == {"malformed": 3}


def on_topic(rows):
    return Message("crossfix/room/report/a1", rows if isinstance(rows, bytes) else json.dumps(rows).encode())


CELLS = st.none() | st.booleans() | st.integers(-5, 2**70) | st.floats(-1e300, 1e300) | st.text("t 1", max_size=3)


@given(st.lists(st.dictionaries(st.sampled_from([*GOOD, "note", "time_s"]), CELLS | st.lists(CELLS), max_size=2)))
def test_a_message_reads_the_same_whatever_keys_came_before_it(room, changes):
    rows = [GOOD | change for change in changes]
    drops = Drops(logged=False)
    source = ReportTopic(room, 0, drops)
    source.read([on_topic([GOOD])], 0.0)
    reports = Reports.concat([Reports.build(room, 0), *source.read([on_topic(rows)], 0.0)])
    fresh, fresh_drops = read(room, rows)
    np.testing.assert_equal(vars(reports), vars(fresh))
    assert drops.counts == fresh_drops.counts


@pytest.mark.parametrize("key", ["button", "\\u0062utton", "b\\u0075tton"])
@pytest.mark.parametrize("unread", [False, True])
def test_a_press_outlasts_the_shedding_of_its_packet(room, key, unread):
    source = ReportTopic(room, 0, Drops())
    source.read([on_topic([GOOD])], 0.0)
    pressed = on_topic(json.dumps([GOOD, GOOD | {"KEY": "double_press"}]).replace("KEY", key).encode())
    if unread:
        source.salvage(pressed)
    assert source.read_wanted([on_topic(GOOD), *[pressed] * (not unread)], lambda tag, _: tag == "", 0.1) == []
    (message,) = source.take_messages()
    assert [(record["tag"], record["button"]) for record in json.loads(message.payload)] == [("t", "double_press")]
