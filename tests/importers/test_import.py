import copy
import json

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from crossfix.joining.recordings import load_joined
from crossfix.shared.errors import InputError
from crossfix.shared.site import load_site
from tests.importers.importing import HERE, THERE, run, worst_m
from tests.importers.test_multiview import ANCHORS, record
from tests.vendors import CONFIG, LOCATORS, TAG, angle_report, clockwise_angles, iq_report, uudf, write_config

EPOCH_MS = 1_700_000_000_000


def test_config_keeps_any_orientation_and_each_locators_board(tmp_path):
    config = copy.deepcopy(CONFIG)
    turns = [(180, 0, 90), (70, -20, 135), (0, 0, 10)]
    for locator, turn in zip(config["locators"], turns, strict=True):
        locator["orientation"] = dict(zip("xyz", turn, strict=True))
    config["locators"][1]["Config"] = {"antennamode": "SL_RTL_AOX_ARRAY_TYPE_3x3_URA", "slotDuration": 2}
    config["locators"][2]["config"] = {"antennaArray": [3, 1, 2, 0], "antennaMode": "SL_RTL_AOX_ARRAY_TYPE_1x4_ULA"}
    assert "The area is a guess" in run(write_config(tmp_path, config), "--out", tmp_path / "site.toml")
    site = load_site(tmp_path / "site.toml")
    for rotation, turn in zip(site.rotations, turns, strict=True):
        board = Rotation.from_euler("xyz", turn, degrees=True)
        assert pytest.approx(board.apply([[0, 0, 1], [1, 0, 0]]), abs=1e-5) == rotation[:, [0, 2]].T
    assert (site.name, site.element_counts.tolist(), site.array_of(1).slot_us) == ("hall", [16, 9, 4], 2)
    (tmp_path / "site.toml").write_text((tmp_path / "site.toml").read_text() + "# Measured again.\n")
    with pytest.raises(InputError, match="has been changed since"):
        run(write_config(tmp_path), "--out", tmp_path / "site.toml")


def test_capture_folders_with_a_wrapping_counter_and_named_points(hall_file, logs):
    files = {"points.csv": "Point;X;Y\nP1;2;4\nP2;6;1,5\n"}
    for minute, (point, point_m) in enumerate({"P1": HERE, "P2": THERE}.items()):
        for locator in LOCATORS:
            lines = [
                iq_report(locator, point_m, counter) | {"date": f"2024-07-18 20:0{minute}:00.{n}"}
                for n, counter in enumerate([65_534, 65_535, 0, 1])
            ]
            files[f"{point}/{locator}.jsonl"] = "\n".join(map(json.dumps, lines)) + '\n{"channel": 3, "rs'
    joined = logs(hall_file, files, "--truth", "points.csv")
    assert joined.sequence.tolist() == [65_534, 65_535, 65_536, 65_537] * 2
    assert joined.truth_m.tolist() == [list(HERE)] * 4 + [list(THERE)] * 4
    assert worst_m(hall_file, joined, joined.truth_m) < 0.1
    assert "Left out 6 as malformed" in logs.output


@pytest.mark.parametrize("form", ["{topic} {body}", "{time} {topic} {body}", "{wrapped}"])
def test_mosquitto_sub_dumps_of_angles(hall_file, logs, form):
    lines = []
    for counter in range(3):
        for locator in LOCATORS:
            topic, body = (
                f"silabs/aoa/angle/{locator}/{TAG}",
                json.dumps(angle_report(locator, HERE, counter), indent="\t"),
            )
            wrapped = json.dumps(
                {"tst": f"2024-07-18T20:00:00.{2 * counter:02}0000+0200", "topic": topic, "payload": body}
            )
            lines.append(form.format(topic=topic, body=body, time=1_700_000_000 + counter / 50, wrapped=wrapped))
    joined = logs(hall_file, {"dump.txt": "\n".join(lines)})
    assert joined.tag.tolist() == [TAG] * 3 and np.diff(joined.time_s) == pytest.approx(0.02, abs=1e-4)
    assert worst_m(hall_file, joined, HERE) < 0.15


def walk_m(step):
    return (2 + step / 10, 3, 1.2)


@pytest.mark.parametrize("clue", ["counter", "order", "stamps", "same start"])
def test_ublox_logs_are_put_on_one_clock(room, room_file, logs, clue):
    """Each anchor booted at another time, a1 reboots where that can be mended, and every log opens with a backlog."""
    lines = []
    for step in [*range(-300, -290), *range(30)]:
        for anchor in range(4):
            rebooted = anchor == 0 and step >= 20 and clue != "same start"
            clock_ms = 200 * step + (-3900 if rebooted else 70_000 * (anchor + 1))
            line = uudf(
                room, anchor, walk_m(max(step, -10)), clock_ms, step + 500 if clue == "counter" else None
            ).lstrip()
            stamp = f"[{EPOCH_MS + max(200 * step, -200) + anchor}] " if clue == "stamps" else ""
            lines.append((anchor, stamp + line))
    files = {f"{anchor}.log": "".join(line for own, line in lines if own == anchor) for anchor in range(4)}
    if clue == "same start":
        with pytest.raises(InputError, match="--same-start"):
            logs(room_file, files)
    joined = logs(
        room_file,
        {"all.log": "".join(line for _, line in lines)} if clue == "order" else files,
        *["--same-start"] * (clue == "same start"),
    )
    fresh = joined[-30:]
    assert len(joined) == (40 if clue in ("counter", "order") else 30) and fresh.heard(4).all()
    assert fresh.time_s[0] - joined.time_s[0] == pytest.approx(60 * (len(joined) == 40), abs=0.3)
    assert worst_m(room_file, fresh, [walk_m(step) for step in range(30)]) < 0.3


def test_headless_file_per_anchor_with_a_stale_burst_and_timed_stops(room, room_file, logs):
    files = {"stops.txt": f"{EPOCH_MS} {EPOCH_MS + 950} 200 400\n{EPOCH_MS + 2000} {EPOCH_MS + 2950} 600 150\n"}
    for anchor, name in enumerate(room.anchor_ids):
        rows = [(n // 4, THERE) for n in range(20)] + [
            (200 * n + anchor, HERE if n < 10 else THERE) for n in range(1, 15)
        ]
        files[f"anchor_{name}.csv"] = "".join(
            "{},8401,-60,{},{}\n".format(EPOCH_MS + ms, *clockwise_angles(room, anchor, point_m))
            for ms, point_m in rows
        )
    options = ["--columns", "time,tag,-,azimuth,elevation", "--clockwise", "--truth", "stops.txt"]
    with pytest.raises(InputError, match="--truth-columns start,end,x,y"):
        logs(room_file, files, *options)
    with pytest.raises(InputError, match="--length-unit cm"):
        logs(room_file, files, *options, "--truth-columns", "start,end,x,y")
    joined = logs(room_file, files, *options, "--truth-columns", "start,end,x_cm,y_cm")
    assert "Left out 80 as stale_burst" in logs.output
    assert worst_m(room_file, joined, [HERE] * 9 + [THERE] * 5) < 0.3
    np.testing.assert_allclose(joined.truth_m, [HERE] * 4 + [[np.nan] * 3] * 5 + [THERE] * 5)


def test_other_names_units_and_waypoints(room_file, logs):
    files = {
        "log.csv": "Date,Time,Device,Node,Dist\n"
        + "".join(f"31.01.2024,12:00:0{s},u,A{a},2500\n" for s in (0, 1, 5) for a in (1, 2)),
        "path.csv": "timestamp,x_m,y_m,z_m\n2024-01-31 12:00:00,1,1,1\n2024-01-31 12:00:04,5,3,1\n",
    }
    joined = logs(room_file, files, "--columns", "tag=Device,anchor=Node", "--length-unit", "mm", "--truth", "path.csv")
    assert joined.reports.range_m.tolist() == [2.5] * 6
    np.testing.assert_allclose(joined.truth_m, [[1, 1, 1], [2, 1.5, 1], [np.nan] * 3])


@pytest.mark.parametrize("layout", ["long", "wide", "file per point", "file per anchor"])
def test_ranges_per_survey_point_with_no_epoch(room, room_file, logs, layout):
    points = {"P1": HERE, "P2": THERE}
    mm = {p: np.linalg.norm(room.positions_m - at_m, axis=1).round(3) * 1000 for p, at_m in points.items()}
    rows = {(p, a): f"{p},{a},{mm[p][n]:.0f}\n" * 3 for p in points for n, a in enumerate(room.anchor_ids)}
    files = {
        "long": {"r.csv": "point,anchor,distance (mm)\n" + "".join(rows.values())},
        "wide": {
            "r.csv": "point,a1_mm,a2_mm,a3_mm,a4_mm\n"
            + "".join((",".join([p, *map(str, mm[p])]) + "\n") * 3 for p in mm)
        },
        "file per point": {
            f"{p}.csv": "n,anchor,range_mm\n" + "".join(rows[p, a] for a in room.anchor_ids) for p in mm
        },
        "file per anchor": {
            f"{p}/{a}.csv": "range_mm\n" + (text.split(",")[2].split()[0] + "\n") * 3 for (p, a), text in rows.items()
        },
    }[layout] | {"truth.csv": "point,x,y,z\nP2,6,1.5,1.2\nP1,2,4,1.2\n"}
    joined = logs(room_file, files, "--truth", "truth.csv")
    assert joined.heard(4).all() and joined.truth_m.tolist() == [list(HERE)] * 3 + [list(THERE)] * 3
    assert worst_m(room_file, joined, joined.truth_m) < 0.3


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("time,anchor,range\n100,a1,2\n200,a1,2\n", "--time-unit"),
        ("time_ms,anchor,range\n1700000000,a1,2\n", "despite its name"),
        ("time,anchor,range\n45322.5,a1,2\n45322.500002,a1,2\n", "count of days"),
        ("time,anchor,range\n0.5,a1,2500\n", "--length-unit"),
        ("time,anchor,range,azimut\n0.5,a1,2,10\n", "is the column 'azimut' azimuth_deg"),
        ("time,anchor,range,distance\n0.5,a1,2,2\n", "both 'range' and 'distance'"),
        ("time,range\n0.5,2\n", "give --anchor"),
        ("time,anchor,range\n0.5,a1,2\n0.6,b7,2\n", "line 3: anchor is 'b7'"),
        ("time,anchor,speed\n0.5,a1,2\n", "no column holds"),
        ("0.5,a1,2\n", "--columns"),
    ],
)
def test_tables_are_never_guessed_at(room_file, logs, tmp_path, text, words):
    with pytest.raises(InputError, match=words):
        logs(room_file, {"log.csv": text})
    assert not (tmp_path / "out.parquet").exists()


@pytest.mark.parametrize(
    ("truth", "words"),
    [
        ("start,end,x,y\n10.5,11.5,1,1\n", "covers none"),
        ("start,end,x,y\n0.1,2.5,1,1\n1.5,3.5,2,2\n", "overlaps"),
        ("tag,start,end,x,y\nother,0.1,2.5,1,1\n", "tags such as 'other', and the log has 'tag1'"),
        ("start,x,y\n0.1,1,1\n", "it needs the columns"),
        ("time,x,y\n0.1,1,1\n0.9,,1\n", "line 3: x and y must be numbers"),
    ],
)
def test_bad_truth_is_refused(room_file, logs, truth, words):
    with pytest.raises(InputError, match=words):
        logs(room_file, {"log.csv": "time,anchor,range\n0.5,a1,2\n", "truth.csv": truth}, "--truth", "truth.csv")


def test_the_multiview_data_set_gives_a_site_and_a_recording(tmp_path):
    (tmp_path / "tag_ml_export_CH37_V.json").write_text(json.dumps([record(4, 8, 1.1), record(2, 8, 1.1)]))
    (tmp_path / "anchor_ml_export_CH37_V.json").write_text(json.dumps(ANCHORS))
    run(tmp_path, "--out", tmp_path / "room.parquet")
    joined = load_joined(load_site(tmp_path / "room.toml"), [tmp_path / "room.parquet"])
    assert joined.truth_m.tolist() == [[1.1, 2.5, 1.5]] and joined.heard(2).all()
