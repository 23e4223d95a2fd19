from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from crossfix.files import tables
from crossfix.files.recording import read_reports, write_recording
from crossfix.joining.recordings import load_joined, read_joined
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports, join
from crossfix.shared.reports.rows import columns_from_reports, reports_from_columns
from tests.helpers import plane_waves


def two_tags(site, fixes=40):
    points_m = np.random.default_rng(0).uniform((1, 1, 1.2), (7, 5, 1.2), (fixes, 3))
    reports = Reports.concat([plane_waves(site, points_m, tag=tag) for tag in ("=t1", "'@t2")])
    return reports[np.argsort(reports.time_s, kind="stable")]


def assert_same(actual, expected):
    for name, column in vars(expected).items():
        np.testing.assert_array_equal(getattr(actual, name), column, name)
        assert getattr(actual, name).dtype == column.dtype


@pytest.mark.parametrize("suffix", [".parquet", ".csv", ".tsv", ".jsonl"])
def test_round_trip_keeps_everything_even_tags_that_look_like_formulas(room, tmp_path, suffix):
    reports, path = two_tags(room, 3), tmp_path / f"r{suffix}"
    reports.iq[0, 2], reports.range_m[1], reports.polarization[2], reports.sequence[3] = 0, -2.5, 2, -1
    write_recording(room, path, [reports])
    assert_same(Reports.concat(list(read_reports(room, path))), reports)
    assert suffix != ".csv" or '"=t1"' not in path.read_text()


@pytest.mark.parametrize("order", ["time", "tag", "anchor", "random"])
def test_fixes_come_whole_in_any_order_and_ordered_files_stream(room, tmp_path, monkeypatch, order):
    monkeypatch.setattr(tables, "CHUNK_ROWS", 50)
    reports = two_tags(room)
    keys = {"time": reports.time_s, "tag": reports.tag, "anchor": reports.anchor}
    key = keys.get(order, np.random.default_rng(0).random(len(reports)))
    write_recording(room, tmp_path / "r.parquet", [reports[np.argsort(key, kind="stable")]])
    batches = list(read_joined(room, tmp_path / "r.parquet"))
    assert np.concatenate([np.bincount(batch.fix) for batch in batches]).tolist() == [12] * 80
    assert order not in ("time", "tag") or max(map(len, batches)) <= 6


def test_rows_without_a_counter_are_joined_by_time_and_files_never_merge(room, tmp_path):
    path = tmp_path / "r.csv"
    path.write_text("tag,time_s,anchor,range_m\nt,5.00,a1,1\nt,5.09,a2,2\nu,5.05,a1,3\nt,5.11,a3,4\n")
    joined = load_joined(room, [path, path])
    assert joined.reports.range_m.tolist() == [1, 2, 3, 4] * 2
    assert joined.fix.tolist() == [0, 0, 1, 2, 3, 3, 4, 5]


def test_parquet_with_other_types(room, tmp_path):
    columns = {
        "TAG": pa.array([5, 5]),
        "time_s": pa.array([1_700_000_000_250, 1_700_000_000_260], pa.timestamp("ms", "UTC")),
        "anchor": pa.array(["a1", "a2"]).dictionary_encode(),
        "sequence": pa.array([3, 3], pa.uint8()),
        "range_m": pa.array([2, None], pa.int8()),
    }
    pq.write_table(pa.table(columns), tmp_path / "r.parquet")
    (joined,) = read_joined(room, tmp_path / "r.parquet")
    assert (joined.tag[0], joined.time_s[0], joined.reports.range_m[0], len(joined)) == ("5", 1_700_000_000.25, 2, 1)


def test_duplicate_rows_count_once(room):
    reports = two_tags(room, 2)
    assert_same(
        join(Reports.concat([reports, replace(reports, rssi_dbm=reports.rssi_dbm - 1)])).reports, join(reports).reports
    )


@pytest.mark.parametrize("scale", [1e-30, 1e200])
def test_iq_of_any_scale_stays_finite(room, scale):
    columns = columns_from_reports(room, two_tags(room, 1))
    columns |= {name: columns[name].astype(float) * scale for name in columns if name[0] in "iq"}
    assert np.abs(reports_from_columns(room, columns).iq) == pytest.approx(1, abs=0.5)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"q4": None}, "no column 'q4'"),
        ({"i4": None, "q4": None}, "IQ for 4 elements, but anchor 'a1' has 5"),
        ({"i5": 1.0, "q5": 0.0}, "IQ for 6 elements"),
        ({"channel": np.nan}, "a row with IQ needs one"),
        ({"channel": 40}, "from 0 to 39"),
        ({"polarization": "X"}, "V, H or empty"),
        ({"tag": "a\nb"}, "printable"),
        ({"true_x_m": np.inf}, "a position in metres"),
        ({"anchor": None}, "no column 'anchor'"),
    ],
)
def test_impossible_rows_are_refused(room, change, words):
    columns = columns_from_reports(room, two_tags(room, 1)) | change
    rows = {
        name: np.broadcast_to(np.array(v, object if isinstance(v, str) else None), 24)
        for name, v in columns.items()
        if v is not None
    }
    with pytest.raises(InputError, match=words):
        reports_from_columns(room, rows)
