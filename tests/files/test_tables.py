import re

import numpy as np
import pyarrow as pa
import pytest

from crossfix.files import cells, delimited
from crossfix.files.recording import read_reports
from crossfix.files.tables import read_chunks
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports

CLEAN = "tag,sequence,time_s,anchor,azimuth_deg,range_m\nt1,7,1.5,a1,-10.5,\nt1,7,1.52,a2,3,2.125\n"
HEADER, FIRST, SECOND = CLEAN.splitlines(keepends=True)
NOON_S = 1_706_702_400  # 2024-01-31 12:00 UTC


def read(site, folder, text, name="r.csv"):
    (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return Reports.concat(list(read_reports(site, folder / name)))


SAVED_AS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": "# " + CLEAN.replace(",\n", ",NaN\n").replace(",", "   ") + "\n",
    "padded": CLEAN.replace(",", ", "),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "words": "Tag,SEQUENCE,Time (s),Anchor ,Azimuth [deg],Range m\n" + FIRST + SECOND,
    "wrapped header": CLEAN.replace("range_m", '"Range\n(m)"'),
    "unnamed last column": HEADER + (FIRST + SECOND).replace("\n", ",x\n"),
    "titles": "Survey of the hall; day 2\nExported,2024,,,,\n\n" + CLEAN,
    "empty rows": HEADER + "\n" + FIRST + ",,,,,\n  \n# moved the tag\n" + SECOND + ",,,,,\n",
    "extra columns": CLEAN.replace("\n", ",x,\n").replace(",x,", ",note,", 1),
    "missing words": CLEAN.replace(",\n", ",N/A\n").replace("-10", "\N{MINUS SIGN}10"),
    "infinite": CLEAN.replace(",\n", ",inf\n"),
}


@pytest.mark.parametrize("text", SAVED_AS.values(), ids=SAVED_AS)
def test_saved_files_read_like_the_clean_one(room, tmp_path, text):
    reports = read(room, tmp_path, text)
    assert (reports.tag.tolist(), reports.sequence.tolist(), reports.anchor.tolist()) == (["t1"] * 2, [7, 7], [0, 1])
    np.testing.assert_allclose(
        [reports.time_s, reports.azimuth_deg, reports.range_m], [[1.5, 1.52], [-10.5, 3], [np.nan, 2.125]]
    )


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("A title\n\n" + HEADER + FIRST + "\n,,,,,\n" + SECOND.replace("a2", "a9"), "line 7: anchor is 'a9'"),
        (CLEAN + "t1,8,1.6,a1,about 3,\n", "line 4: azimuth_deg is 'about 3', which is not a number"),
        (CLEAN + "t1,8,1.6,a1\n", "line 4: it has 4 cells, and the table has 6"),
        (CLEAN.replace("2.125", '"2,125"'), "line 3: range_m is '2,125', which may be a fraction or thousands"),
        (CLEAN.replace("range_m", "Azimuth_deg"), "columns 5 and 6 are both called 'azimuth_deg'"),
        (CLEAN.replace("range_m", "rnage_m"), "'rnage_m' but none called 'range_m'"),
        (CLEAN.replace("range_m", "distance_mm"), "'distance_mm' but none called 'range_m'"),
        (CLEAN.replace("sequence", "seq"), "'seq' but none called 'sequence'"),
        (CLEAN.replace("azimuth_deg,range_m", "heading,speed"), "no measurement"),
        (CLEAN.replace("1.52", "1700000000000"), "line 3: time_s is 1700000000000.0"),
        (CLEAN.replace(",7,", ",7.5,"), "line 2: sequence is 7.5"),
        (FIRST + SECOND, "no header"),
        (CLEAN.replace("range_m", "range_m,band,mhz"), "its header, line 1, has 8 cells, and its rows have 6"),
        ("Log\n" + CLEAN.replace(",azimuth_deg,range_m", ""), "its header, line 2, has 4 cells, and its rows have 6"),
        (f"{HEADER}1,{FIRST}2,{SECOND}", "its header, line 1, has 6 cells, and its rows have 7"),
        (CLEAN.replace("range_m", '"range\nm"').replace("a2", "a9"), "line 4: anchor is 'a9'"),
        (HEADER, "no rows"),
        ("", "empty"),
        (CLEAN.encode("utf-16"), "UTF-8"),
    ],
)
def test_faults_are_named_with_their_line(room, tmp_path, text, words):
    with pytest.raises(InputError, match=r"r\.csv.*" + re.escape(words)):
        read(room, tmp_path, text)


def test_lines_are_counted_across_blocks(room, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    with pytest.raises(InputError, match="line 402: anchor"):
        read(room, tmp_path, HEADER + (FIRST + "\n") * 200 + "t1,7,1,zz,1,1\n")


def test_json_lines_may_mix_spellings_and_types(room, tmp_path):
    lines = [
        '{"tag": 12, "time_s": 1, "anchor": "a1", "range_m": 2, "extra": {"a": []}}',
        "",
        '{"Tag": "t", "time_s": "1.5", "anchor": "a2", "range_m": NaN, "azimuth_deg": 4.5}',
    ]
    reports = read(room, tmp_path, "\n".join(lines), "r.jsonl")
    assert (reports.tag.tolist(), reports.time_s.tolist(), reports.range_m[0]) == (["12", "t"], [1, 1.5], 2)
    with pytest.raises(InputError, match=r"line 3: azimuth_deg is .*4.5.*, which is not a number"):
        read(room, tmp_path, "\n".join(lines).replace("4.5", "[4.5]"), "r.jsonl")


@pytest.mark.parametrize(
    ("texts", "decimal_comma", "values"),
    [
        (["1,234.5", "1,234,567", "2"], False, [1234.5, 1234567, 2]),
        (["1.234,5", "1\N{NO-BREAK SPACE}234,5", "1,234"], True, [1234.5, 1234.5, 1.234]),
        (["1,234", "0,5"], False, [1.234, 0.5]),
    ],
)
def test_marks_in_numbers(texts, decimal_comma, values):
    spelling = cells.Spelling(lambda: [pa.array(texts)], decimal_comma=decimal_comma)
    assert cells.numbers("x", pa.array(texts), spelling).tolist() == values


def long_file(times, ranges):
    """Each time and range fills several blocks of 256 bytes."""
    rows = [f"t\t{time}\ta1\t{range_m}\n" * 150 for time, range_m in zip(times, ranges, strict=True)]
    return "tag\ttime_s\tanchor\trange_m\n" + "".join(rows)


@pytest.mark.parametrize("order", [1, -1])
def test_one_reading_of_dates_and_marks_holds_for_all_blocks(room, tmp_path, monkeypatch, order):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    text = long_file(["31/01/2024 12:00:00", "01/02/2024 12:00:00"][::order], ["0,5", "2,125"][::order])
    reports = read(room, tmp_path, text)
    assert (reports.time_s[[0, -1]][::order] - NOON_S).tolist() == [0, 86_400]
    assert reports.range_m[[0, -1]][::order].tolist() == [0.5, 2.125]


@pytest.mark.parametrize(
    ("times", "ranges", "words"),
    [
        (["31/01/2024 12:00:00", "01/30/2024 12:00:00"], [1, 1], "day or the month first"),
        (["31/01/2024 12:00:00", "12:00:01"], [1, 1], "line 152: .* date is missing"),
        ([1, 2], ["2.125", "0,5"], "'2.125', which may be a fraction or thousands"),
    ],
)
def test_blocks_that_contradict_each_other_are_refused(room, tmp_path, monkeypatch, times, ranges, words):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 256)
    with pytest.raises(InputError, match=words):
        read(room, tmp_path, long_file(times, ranges))


@pytest.mark.parametrize(
    "text",
    [
        *(
            "2024-01-31T12:00:01.25Z",
            "2024-01-31 12:00:01.25",
            "2024-01-31T13:30:01.25+01:30",
            "2024/01/31 12:00:01.25",
        ),
        *(
            "31.01.2024 12:00:01,25",
            "31/01/2024 12:00:01.25",
            "1/31/24 12:00:01.25 PM",
            "31 Jan 2024 07:00:01.25 -0500",
        ),
    ],
)
def test_dates(text):
    np.testing.assert_array_equal(cells.seconds("time", pa.array([text, None])), [NOON_S + 1.25, np.nan])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("01/02/2024 12:00:01", "day or the month first"),
        ("31/01/2024 12:00", "no seconds"),
        ("31/31/24 1:00:00", "date"),
    ],
)
def test_doubtful_dates_are_refused(text, words):
    with pytest.raises(InputError, match=words):
        cells.seconds("time", pa.array([text]))


def test_one_clear_date_settles_the_others():
    assert np.diff(cells.seconds("time", pa.array(["31/01/2024 12:00:00", "01/02/2024 12:00:00"]))) == 86_400


@pytest.mark.parametrize("digits", [400, 5000])
def test_a_huge_integer_in_json_lines_reads_as_infinite(tmp_path, digits):
    (tmp_path / "t.jsonl").write_text(f'{{"rssi_dbm": NaN, "range_m": {"9" * digits}}}\n')
    (chunk,) = read_chunks(tmp_path / "t.jsonl", bool)
    assert chunk.numbers("range_m").tolist() == [float("inf")]
