import json

import numpy as np
import pytest

from crossfix.importers import silabs_capture
from crossfix.shared.errors import InputError
from crossfix.shared.site import load_site
from tests.importers.importing import HERE, run, saved, with_ids, worst_m
from tests.vendors import CONFIG, LOCATORS, TAG, angle_report, write_config

HEADER = "time,tag,anchor,channel,range_m\n"
ROWS = [f"2024-01-31 12:00:0{second},t,a1,5,2.{second}25\n" for second in range(6)]


@pytest.mark.parametrize("place", [0, 3, 6])
@pytest.mark.parametrize(
    "bad",
    [
        "2024-01-31 12:00:09,t,a1,141,2\n",
        "2024-01-31 12:00:09,t,a7,5,2\n",
        "2024-01-31 12:00:09,,a1,5,2\n",
        "2024-01-31 12:00:09,t,a1,5,ERR\n",
        "2024-13-41 12:00:09,t,a1,5,2\n",
        "2024-01-3,t,a1,5,2\n",
        "2024-01-31 12:00:09,t,a\n",
        "2024-01-31 12:00:09,t,a1,5,2,2024-01-31 12:00:09,t\n",
    ],
)
def test_one_bad_row_costs_that_row_only(room_file, logs, bad, place):
    joined = logs(room_file, {"log.csv": "".join([HEADER, *ROWS[:place], bad, *ROWS[place:]])})
    assert joined.reports.range_m == pytest.approx(2.025 + np.arange(6) / 10)
    assert "Left out 1 as malformed" in logs.output and f"log.csv, line {place + 2}:" in logs.output


def test_bad_json_lines_cost_only_themselves(room_file, logs):
    good = [json.dumps({"time_s": n, "anchor": "a1", "range_m": 2}) for n in range(4)]
    assert len(logs(room_file, {"log.jsonl": "\n".join([good[0][9:], *good, good[0].replace("2", "[2]")])})) == 4
    assert "Left out 2 as malformed" in logs.output


def test_a_file_of_mostly_bad_rows_is_refused(room_file, logs):
    with pytest.raises(InputError, match=r"line 2: channel is 2402.*\(5 of its 6 rows are bad\)"):
        logs(room_file, {"log.csv": (HEADER + "".join(ROWS)).replace(",5,", ",2402,", 5)})


@pytest.mark.parametrize("cell", ["7.0", "007", "0xA1B2", "a1:b2"])
def test_ids_are_known_however_they_are_spelt(room, tmp_path, logs, cell):
    site = with_ids(room, "7", "70", "A1B2", "7.5")
    joined = logs(saved(site, tmp_path), {"log.csv": f"time_s,anchor,range_m\n0.5,{cell},2\n"})
    assert site.anchor_ids[joined.reports.anchor[0]] == ("7" if "7" in cell else "A1B2")


@pytest.mark.parametrize(
    ("ticks", "options"),
    [
        (np.random.default_rng(0).integers(0, 2**32, 20), []),
        (np.random.default_rng(0).integers(0, 2**32, 20), ["--time-unit", "ms"]),
        (1_500_000_000 + 100_000 * np.arange(20), []),
        ((10**12 + 6_389_760_000 * np.arange(12)) % 2**40, []),
    ],
    ids=["32 bits", "with a unit", "microseconds since boot", "40 bits"],
)
def test_a_radios_ticks_are_not_taken_for_times(room_file, logs, ticks, options):
    files = {"log.csv": "timestamp,anchor,range_m\n" + "".join(f"{t},a{n % 4 + 1},3\n" for n, t in enumerate(ticks))}
    with pytest.raises(InputError, match=r"radio's ticks.*--columns skip=timestamp"):
        logs(room_file, files, *options)
    assert logs(room_file, files, "--columns", "skip=timestamp").heard(4).all()


@pytest.mark.parametrize("keys", [None, ["azimuth", "elevation", "distance", "sequence"]])
def test_silabs_angles_saved_as_a_table_keep_their_frame(hall_file, logs, keys):
    def table(locator):
        reports = [angle_report(locator, HERE, counter) | {"distance": 7} for counter in range(3)]
        names = keys or list(reports[0])
        return "\n".join(",".join(map(str, row)) for row in [names, *([r[n] for n in names] for r in reports)])

    joined = logs(hall_file, {f"{locator}.csv": table(locator) for locator in LOCATORS})
    assert np.isnan(joined.reports.range_m).all() and worst_m(hall_file, joined, HERE) < 0.15


def test_a_locators_angles_in_crossfixs_own_columns_stay_as_they_are(hall_file, logs):
    joined = logs(hall_file, {f"{next(iter(LOCATORS))}.csv": "azimuth_deg,elevation_deg\n20,30\n"})
    assert (joined.reports.azimuth_deg[0], joined.reports.elevation_deg[0]) == (20, 30)


def test_a_capture_runs_from_one_month_into_the_next(hall_file, logs, monkeypatch):
    monkeypatch.setattr(silabs_capture, "BATCH", 2)
    locator, stamps = next(iter(LOCATORS)), ["31/01/2024 23:59:58", "31/01/2024 23:59:59", "01/02/2024 00:00:00"]
    lines = [
        f"{stamp} silabs/aoa/angle/{locator}/{TAG} {json.dumps(angle_report(locator, HERE, counter))}"
        for counter, stamp in enumerate(stamps)
    ]
    assert np.diff(logs(hall_file, {"dump.txt": "\n".join(lines)}).time_s).tolist() == [1, 1]


def test_a_config_follows_the_vendors_fallbacks(tmp_path):
    first, second, third = CONFIG["locators"]
    locators = [first, second | {"config": {"antennaArray": [5, 6, 9, 10]}}, third | {"config": {"reportMode": "IQ"}}]
    root = {"antennaMode": "SL_RTL_AOX_ARRAY_TYPE_1x4_ULA", "antennaArray": [3, 2, 1, 0], "slotDuration": 2}
    output = run(write_config(tmp_path, CONFIG | root | {"locators": locators}), "--out", tmp_path / "site.toml")
    arrays = map(load_site(tmp_path / "site.toml").array_of, range(2))
    assert [(array.board, array.pattern, array.slot_us) for array in arrays] == [
        ("BRD4185A-1x4", (3, 2, 1, 0), 2),
        ("BRD4191A", None, 1),
    ]
    assert all(words in output for words in ("The board is a guess", "its locator ignores it", '"IQREPORT"'))
