import csv
import json

import numpy as np
import pytest
from matplotlib.figure import Figure

from crossfix.files.recording import write_recording
from crossfix.locating.engines import open_engine
from crossfix.ops.acceptance import judge, page
from crossfix.ops.error_report import Errors, draw_map
from crossfix.survey.evaluation import located
from tests.helpers import plane_waves, run_crossfix
from tests.sightings import measured
from tests.survey.faults import house


def test_the_report_shows_an_anchor_that_was_turned(room, room_file, tmp_path):
    turned = room.changed(anchors=[room.anchors[0].model_dump() | {"yaw_deg": 40}, *room.anchors[1:]])
    reports = plane_waves(turned, np.random.default_rng(0).uniform([1, 1, 1.2], [7, 5, 1.2], (30, 3)))
    write_recording(room, tmp_path / "walk.parquet", [reports[reports.anchor < 3]])
    folder = tmp_path / "new" / "report"
    run = run_crossfix("evaluate", room_file, tmp_path / "walk.parquet", "--engine=pdda", "--json", "--report", folder)
    assert json.loads(run.stdout)["fixes"] == 30
    for name in ("error-map", "error-cdf", "anchor-angles"):
        assert (folder / f"{name}.png").read_bytes().startswith(b"\x89PNG")
    page = (folder / "acceptance.html").read_text()
    assert "30 points have 95% of their fixes within 1 m" in page
    assert "<th>Point</th><th>Place</th>" in page
    rows = list(csv.DictReader((folder / "anchor-angles.csv").read_text().splitlines()))
    assert [row["bearings"] for row in rows] == ["30", "30", "30", "0"]
    assert [float(row["azimuth_bias_deg"]) for row in rows[:3]] == pytest.approx([5, 0, 0], abs=0.2)
    assert float(rows[0]["angle_median_deg"]) == pytest.approx(4.7, abs=0.3)


@pytest.mark.parametrize("errors", [{"azimuth_deg": 0}, {"azimuth_deg": 0, "elevation_deg": 0}])
def test_perfect_anchors_show_no_error_whether_or_not_they_measure_elevation(room, errors):
    joined = measured(room, [[2, 2, 1.2], [6, 1, 1.2], [5, 5, 1.2]], **errors)
    found = Errors.of(room, located(open_engine(room), [joined], bearings=True))
    assert found.angle_deg.max() < 0.01 and np.abs(found.azimuth_deg).max() < 0.01


def test_each_point_is_held_against_the_limit_and_a_fix_with_no_answer_counts_against_it(room, tmp_path):
    site = room.changed(name="<lab>", zones=[{"name": "a&b", "polygon_m": [[0, 0], [4, 0], [4, 6], [0, 6]]}])
    places_m = np.repeat([[6, 1, 1.2], [2, 2, 1.2], [5, 5, 1.2]], 10, axis=0)
    ((fixes, truth_m),) = located(open_engine(site), [measured(site, places_m, azimuth_deg=0, elevation_deg=0)])
    fixes.position_m[:10, 0] += 0.6
    fixes.position_m[-1] = np.nan
    points = judge(site, [(fixes, truth_m)], 0.5)
    assert [(point.fixes, point.within, point.passed) for point in points] == [
        (10, 0, False),
        (10, 10, True),
        (10, 9, False),
    ]
    html = page(site, points, 0.5, "Single fixes", [], {}).decode()
    assert "Not passed: 1 of 3 points have 95% of their fixes within 0.5 m." in html
    assert "<td>2</td><td>a&amp;b</td><td>2.00, 2.00</td><td>10</td><td>100%</td>" in html
    assert ("<lab>" in html, html.count("Signature")) == (False, 2)


def test_a_map_cell_holds_the_mean_of_its_points(room):
    points_m = np.array([[0.1, 5.9, 1], [0.11, 5.9, 1], [7.9, 0.1, 1]])
    cells = draw_map(Figure().subplots(), room, points_m, np.array([1.0, 3, 7])).get_array()
    assert cells.compressed().tolist() == [7, 2]
    assert (cells[0, -1], cells[-1, 0]) == (7, 2)


def test_each_floor_has_its_own_fixes_walls_and_anchors():
    site = house(walls=house().walls[1:])
    points_m = np.array([[1, 1, 1], [1, 1, 4], [-5, 1, 1]])
    for floor, means, walls in ((0, [7, 1], 0), (1, [3], 1)):
        axes = Figure().subplots()
        assert draw_map(axes, site, points_m, np.array([1.0, 3, 7]), floor).get_array().compressed().tolist() == means
        assert len(axes.collections[1].get_segments()) == walls and len(axes.lines[0].get_xdata()) == 6
