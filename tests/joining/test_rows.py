"""Which recorded rows make one fix."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.api import locate
from crossfix.files import tables
from crossfix.files.recording import write_recording
from crossfix.importers.logs import numbered
from crossfix.joining.recordings import load_joined, read_joined, stray_counters
from crossfix.joining.rows import join_reports
from crossfix.ops.doctor.data import check_recordings
from crossfix.shared.reports import Joined, Reports
from tests.helpers import plane_waves
from tests.joining.logs import LOGS, in_time, offset, packets_of, ranges, recounted, true_packets, uncounted


def saved(site, folder, reports):
    write_recording(site, folder / "log.parquet", [reports])
    return folder / "log.parquet"


@pytest.mark.parametrize("order", ["time", "anchor"])
@pytest.mark.parametrize("name", LOGS)
def test_each_fix_is_one_whole_round(room, tmp_path, monkeypatch, name, order):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 40)
    reports = LOGS[name](room)
    reports = reports[np.argsort(reports.anchor, kind="stable")] if order == "anchor" else reports
    joined = load_joined(room, [path := saved(room, tmp_path, reports)])
    assert set(packets_of(joined)) == true_packets(reports)
    counted = np.isin(joined.tag, reports.tag[reports.sequence >= 0])
    assert np.isin(joined.sequence[counted], reports.sequence).all()
    joined = Joined.concat(list(read_joined(room, path, renumbered=True)))
    assert len(set(zip(joined.tag, joined.sequence, strict=True))) == len(joined)


@pytest.mark.parametrize(
    ("name", "strays"),
    [
        ("offset 12", {"a3"}),
        ("offset 1", {"a3"}),
        ("offset -1 of the first anchor", {"a1"}),
        ("one anchor's counter restarts", {"a3"}),
        ("shared counter, jitter beyond the period", set()),
        ("restart after 1 s", set()),
        ("in turn, with a counter of rounds", set()),
        ("throttled to 1 Hz", set()),
    ],
)
def test_only_an_anchor_with_its_own_counter_is_a_stray(room, tmp_path, name, strays):
    assert set(stray_counters(room, saved(room, tmp_path, LOGS[name](room)))) == strays


def test_fixes_keep_the_counter_that_most_anchors_share(room):
    assert join_reports(room, offset(ranges(room, 0.25), 12, [0])).sequence.tolist() == list(range(100, 140))


def test_a_counter_that_starts_again_ten_minutes_later_makes_new_fixes(room):
    first = ranges(room, 0.25, 20)
    joined = join_reports(room, in_time(first, replace(first, time_s=first.time_s + 600)))
    assert joined.sequence.tolist() == [*range(100, 120)] * 2


@pytest.mark.parametrize("track", [False, True])
def test_positions_carry_the_sequence_of_their_rows(room, tmp_path, track):
    reports = recounted(ranges(room, 3.0, 9, first=0), lambda packet: 70_000 + packet // 3)
    positions = locate(room, saved(room, tmp_path, reports), track=track)
    assert positions["sequence"].to_pylist() == [70_000] * 3 + [70_001] * 3 + [70_002] * 3
    assert positions["time_s"].to_pylist() == [3.0 * packet for packet in range(9)]


def test_a_turn_gives_its_median_range(room):
    once = uncounted(ranges(room, 2.0, turn_s=0.2))
    errors_m = [0.3, 50, -0.2, 0.1]
    turns = [replace(once, time_s=once.time_s + n / 50, range_m=once.range_m + m) for n, m in enumerate(errors_m)]
    assert join_reports(room, in_time(*turns)).reports.range_m == pytest.approx(once.range_m + 0.2, abs=1e-5)


def test_two_anchors_that_miss_half_the_packets_do_not_take_turns(room):
    reports = uncounted(ranges(room, 0.1, 2000, loss=0.6))
    reports = reports[reports.anchor < 2]
    assert set(packets_of(join_reports(room, reports))) == true_packets(reports)


def test_the_window_follows_a_tag_that_changes_its_rate(room):
    slow, fast = uncounted(ranges(room, 1.0, 100, turn_s=0.03)), uncounted(ranges(room, 0.05, 100, loss=0.2))
    reports = in_time(slow, replace(fast, time_s=fast.time_s + 100, rssi_dbm=fast.rssi_dbm + 100))
    spoilt = {min(fix)[1] for fix in true_packets(reports) - set(packets_of(join_reports(room, reports)))}
    assert spoilt <= set(range(95, 105))


def test_a_window_in_the_site_file_is_used_as_it_is(room):
    joined = join_reports(room.changed(joining={"window_s": 0.2}), LOGS["in turn"](room))
    assert set(np.bincount(joined.fix)) == {2}


def test_reports_seconds_apart_are_never_one_fix(room):
    assert set(np.bincount(join_reports(room, uncounted(ranges(room, 20, turn_s=5))).fix)) == {1}


def test_channels_and_copies_with_no_counter_stay_in_their_packet(room):
    reports = uncounted(plane_waves(room, [[2, 2, 1.2]] * 20))
    reports.time_s[:] += (reports.channel - 37) * 0.004
    joined = join_reports(room, Reports.concat([reports, replace(reports, time_s=reports.time_s + 0.001)]))
    assert np.bincount(joined.fix).tolist() == [12] * 20


def test_times_in_whole_seconds_leave_the_counter_in_charge(room):
    reports = ranges(room, 0.1, 100, turn_s=0.04)
    reports.time_s[:] = np.floor(reports.time_s)
    assert set(packets_of(join_reports(room, reports))) == true_packets(reports)


def test_the_doctor_names_an_anchor_with_its_own_counter(room, tmp_path):
    def blamed(name):
        verdicts = check_recordings(room, [saved(room, tmp_path, LOGS[name](room))])
        return [verdict.subject for verdict in verdicts if "counter" in verdict.finding and verdict.advice]

    assert (blamed("offset 12"), blamed("wrap")) == (["anchor a3"], [])


@pytest.mark.parametrize("name", ["in turn", "offset 30000 of two anchors", "throttled to 1 Hz", "restart after 5 s"])
def test_import_writes_no_guess_into_the_sequence(room, name):
    reports = LOGS[name](room)
    assert numbered(room, reports).sequence.tolist() == reports.sequence.tolist()


def test_import_unwraps_a_shared_counter(room):
    assert numbered(room, LOGS["wrap"](room)).sequence[::4].tolist() == list(range(65520, 65560))
