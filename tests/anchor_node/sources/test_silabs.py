import json
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crossfix.anchor_node.sources.silabs import Silabs
from crossfix.anchor_node.vendors.silabs import Payload, reports_from_payloads
from crossfix.shared.geometry import direction
from crossfix.shared.site import Site
from crossfix.shared.site.arrays import BOARDS, Array
from crossfix.shared.transport.broker import Message
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.thinning import Thinning
from tests.helpers import damaged
from tests.vendors import TAG, cte_samples, iq_report

LOCATOR = "ble-pd-0A0000000001"


def site_with(**array):
    anchor = {"id": LOCATOR, "position_m": (1, 2, 3), "yaw_deg": 90, "pitch_deg": -90, "array": "own"}
    area = {"min_m": (0, 0, 0), "max_m": (8, 6, 3), "tag_height_m": (1, 1)}
    return Site.model_validate({"name": "s", "area": area, "arrays": {"own": array}, "anchors": [anchor]})


DUAL = site_with(board="BRD4191A")
SITES = [DUAL, site_with(board="BRD4185A", slot_us=2), site_with(board="BRD4185A-1x4")]


def convert(site, *bodies):
    drops = Drops()
    bodies = [{"channel": 17, "rssi": -58, "sequence": 1, "samples": b} if isinstance(b, list) else b for b in bodies]
    batches = reports_from_payloads(site, 0, [Payload(TAG, 0.0, body) for body in bodies], drops)
    return batches[0] if batches else None, drops


def phases(count, seed=0):
    return np.exp(2j * np.pi * np.random.default_rng(seed).random(count))


def worst_deg(iq, expected):
    ratio = iq / expected
    return np.abs(np.angle(ratio / ratio.mean(), deg=True)).max()


def test_literal_samples_give_the_documented_phases():
    samples = [80, 0, 0, -80, -80, 0, 0, 80, 80, 0, 0, -80, -80, 0, 0, 80, -40, -69, 69, 40]
    reports, _ = convert(site_with(board="BRD4185A", pattern=[0, 1, 2]), samples)
    assert np.angle(reports.iq[0] / reports.iq[0, 0], deg=True) == pytest.approx([0, 30, 60], abs=0.5)
    assert (reports.channel[0], reports.rssi_dbm[0], reports.polarization[0]) == (17, -58, 0)


def test_literal_angle_meets_the_floor_where_the_vendor_puts_it():
    reports, _ = convert(DUAL, {"azimuth": 30.0, "elevation": 45.0, "distance": 2.8, "sequence": 4711})
    world = DUAL.rotations[0] @ direction(reports.azimuth_deg[0], reports.elevation_deg[0])
    assert world == pytest.approx([0.3536, 0.6124, -0.7071], abs=1e-4)
    assert np.isnan(reports.range_m[0]) and reports.sequence[0] == 4711


@pytest.mark.parametrize("slot_us", [1, 2])
@pytest.mark.parametrize("board", [name for name in BOARDS if name != "BRD4191A"])
def test_single_polarised_boards(board, slot_us):
    expected = phases(len(BOARDS[board].elements_m))
    samples = cte_samples(expected, count={1: 82, 2: 45}[slot_us], slot_us=slot_us, noise=1)
    assert worst_deg(convert(site_with(board=board, slot_us=slot_us), samples)[0].iq[0], expected) < 3


def test_dual_polarised_board_with_a_shuffled_pattern():
    order, vertical, horizontal = np.random.default_rng(0).permutation(16), phases(16, 1), 0.5 * phases(16, 2)
    entries = [1, *np.stack([vertical[order], horizontal[order]], axis=1).ravel()]
    reports, _ = convert(site_with(board="BRD4191A", pattern=order.tolist()), cte_samples(entries))
    assert reports.polarization.tolist() == [1, 2]
    assert max(worst_deg(reports.iq[0], vertical), worst_deg(reports.iq[1], horizontal)) < 2
    assert reports.rssi_dbm == pytest.approx([-58 + 2.04, -58 - 3.98], abs=0.1)


def test_repeats_correct_a_rate_that_the_reference_gets_wrong():
    entries = phases(33)
    samples = cte_samples(entries)
    samples[:14] = cte_samples(entries, rate_deg_us=94.5)[:14]  # Unrefined, this is 96 degrees over a snapshot.
    assert worst_deg(convert(DUAL, samples)[0].iq[0], entries[1::2]) < 2


def test_invalid_samples_are_masked():
    entries = phases(33)
    samples = cte_samples(entries)
    samples[2 * 3] = samples[2 * 20 + 1] = -128
    samples[2 * 22] = samples[2 * 55 + 1] = -128  # Both samples of V7.
    iq = convert(DUAL, samples)[0].iq[0]
    assert iq[7] == 0
    assert worst_deg(np.delete(iq, 7), np.delete(entries[1::2], 7)) < 2


def test_damaged_packets_are_counted_and_the_rest_of_the_batch_kept():
    good = cte_samples(phases(33))
    noise = np.random.default_rng(0).integers(-100, 100, 164).tolist()
    backwards = cte_samples(phases(33), rate_deg_us=-90)
    reports, drops = convert(DUAL, noise, good[:82] + noise[82:], [0] * 164, [-128] * 164, backwards, good)
    assert (len(reports), drops.counts) == (2, {"damaged": 5})


@pytest.mark.parametrize(
    ("board", "samples", "words"),
    [
        ("BRD4191A", cte_samples(phases(16)), "repeats every 16"),
        ("BRD4185A", cte_samples(phases(33)), "repeats every 33"),
        ("BRD4185A", cte_samples(phases(16), count=45, slot_us=2), "slot_us = 2"),
        ("BRD4191A", cte_samples(phases(33), count=30), "too few"),
    ],
)
def test_iq_of_another_pattern_is_refused_with_the_cause(board, samples, words):
    reports, drops = convert(site_with(board=board), samples)
    assert reports is None and words in drops.reasons["pattern_mismatch"]


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"board": "brd4191a"}, "'BRD4191A'"),
        ({"board": "BRD4191A", "pitch_m": 37}, "in metres"),
        ({"board": "BRD4191A", "pattern": [1, 16]}, "0 to 15"),
        ({"board": "BRD4191A", "pattern": "all"}, "pattern"),
        ({"elements_m": [(0, 0), (0, 0.05), (0, 0.1)], "pattern": [0, 1]}, "each of the 3"),
    ],
)
def test_wrong_array_keys_are_named(keys, words):
    with pytest.raises(ValueError, match=words):
        Array.model_validate(keys)


def test_pitch_and_patch_numbers_place_the_elements():
    array = Array.model_validate({"board": "BRD4185A", "pitch_m": 0.04, "pattern": [4, 0, 1]})
    assert array.elements_m == ((-0.06, -0.06), (-0.06, -0.02), (-0.02, -0.06))


def test_source_takes_only_its_own_fresh_messages():
    drops, body = Drops(), json.dumps(iq_report(LOCATOR, (3, 3, 1), 5)).encode()
    own = f"silabs/aoa/iq_report/{LOCATOR}/{TAG.lower()}"
    messages = [Message(own, body), Message(own, body, retain=True), Message(own.replace("01/", "02/"), body)]
    (reports,) = Silabs(DUAL, 0, drops).read([*messages, Message(own, b"[" * 20_000)], 7.0)
    assert (reports.tag.tolist(), drops.counts) == ([TAG, TAG], {"stale": 1, "oversize": 1})


def assert_sane(batches, drops):
    assert len(batches) + drops.counts.total() == 1
    for reports in batches:
        assert len(reports) <= 2 and np.isfinite(reports.iq).all() and np.abs(reports.iq).max() < 182
        assert np.isfinite(
            np.where(reports.has_iq, reports.rssi_dbm, reports.azimuth_deg + reports.elevation_deg)
        ).all()


@pytest.mark.filterwarnings("error")
@given(st.sampled_from(SITES), st.integers(0, 90), st.integers(0, 2**32), st.binary(max_size=170), st.integers(0, 170))
def test_fuzz_cte_samples(site, count, seed, junk, start):
    array = site.array_of(0)
    entries = phases(33 if array.dual_polarized else len(array.elements_m), seed) * (seed % 7) ** 2 / 20
    samples = cte_samples(entries, count=(count, 82, 45)[seed % 3], slot_us=array.slot_us, noise=seed % 4, seed=seed)
    samples[start : start + len(junk)] = np.frombuffer(junk, np.int8).tolist()[: max(len(samples) - start, 0)]
    reports, drops = convert(site, samples)
    assert_sane([reports] if reports else [], drops)


@pytest.mark.filterwarnings("error")
@given(
    damaged(json.dumps(iq_report(LOCATOR, (3, 3, 1), 5)).encode())
    | damaged(b'{"azimuth": 30.0, "elevation": 45.0, "distance": 2.8, "sequence": 4711}')
)
def test_fuzz_silabs_messages(payload):
    drops = Drops()
    assert_sane(Silabs(DUAL, 0, drops).read([Message(f"silabs/aoa/angle/{LOCATOR}/{TAG}", payload)], 0.0), drops)


def test_packets_are_shed_by_the_counter_in_their_payload():
    drops, angle = Drops(logged=False), {"azimuth": 30.0, "elevation": 45.0}
    source, topic = Silabs(DUAL, 0, drops), f"silabs/aoa/angle/{LOCATOR}/{TAG}"
    messages = [Message(topic, json.dumps(angle | {"sequence": n}).encode()) for n in (6, 7, 8, "x")]
    (reports,) = source.read_wanted(messages, lambda _, counter: counter != 7, 0)
    assert (reports.sequence.tolist(), drops.counts) == ([6, 8], {"malformed": 1})
    assert source.read_wanted([], partial(Thinning(1, drops).keeps, now_s=0), 0) == []
