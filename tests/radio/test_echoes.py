"""The echoes that the model expects of a room, and the beams that use them."""

from dataclasses import replace

import numpy as np
import pytest

from crossfix.locating.engines import open_engine
from crossfix.locating.tuples.beam_directions import Outlook
from crossfix.locating.tuples.beam_tables import MID_BAND_RAD_M, beam_tables
from crossfix.locating.tuples.engine import DIRECTION
from crossfix.locating.tuples.tables import SiteTables
from crossfix.radio.echoes import echoes, images, near_waves
from crossfix.radio.enclosure import SIDES, Enclosure, anchor_enclosures
from crossfix.shared.reports import Joined, join
from crossfix.shared.site import BUILTIN
from crossfix.simulator.channel import Room
from tests.locating.test_builtin import SITE, errors_m, heard
from tests.shapes import HALL, site_with
from tests.sightings import scattered


def hung(site, **keys):
    return site.changed(anchors=[anchor.model_dump() | keys for anchor in site.anchors[:1]])


def walled(clearance_m, normals=SIDES):
    return Enclosure(np.array(1 + 0j), np.array(normals), np.array(clearance_m, float), np.ones((2, 3), bool))


def test_a_hand_worked_echo_off_a_wall_beside_the_anchor():
    # The tag is 4 m ahead and 2.4 m to the left, and the wall 0.3 m to the right, so its image is 3 m to the right.
    found = echoes(np.eye(3), walled([[9, 0.3, 9], [9, 9, 9]]), np.array([[4, 2.4, 0]]), only_near=True)
    direct_m = 4.6648
    assert found.cosines[0] == pytest.approx(np.array([[2.4 / direct_m, 0], [-0.6, 0]]), abs=1e-4)
    assert found.excess_m[0] == pytest.approx([0, 5 - direct_m], abs=1e-4)
    # Fresnel (cosine 0.6, permittivity 4) gives -0.507 for V and 0.134 for H. Path and pattern leave 0.890.
    assert found.amplitude[:, 0] == pytest.approx(np.array([[1, -0.451], [1, 0.119]]), abs=1e-3)


@pytest.mark.parametrize("listed", [(0, 2), (2, 0)])
def test_a_hand_worked_echo_off_both_walls_of_a_corner_of_60_degrees(listed):
    # From the corner, one wall runs along x and the other at 60 degrees. The anchor is 2 m out at 45 degrees, and the
    # tag 3 m out at 15. The path meets the lower wall first, so the tag's image is at -15 and then at 135 degrees.
    anchor_m, tag_m, image_m = (
        length_m * np.exp(1j * np.radians(deg)) for length_m, deg in ((2, 45), (3, 15), (3, 135))
    )
    upper = np.exp(1j * np.radians(150))
    around = walled([[2 * np.sin(np.radians(15)), anchor_m.imag, 9], [9, 9, 9]], [[upper, -1j], [1, 1j]])
    offset_m = np.array([[(tag_m - anchor_m).real, (tag_m - anchor_m).imag, 0]])
    found = images(around, offset_m, np.array([listed]), np.full((1, 6), 4))
    assert found.arrival_m[:, 0, 0] @ [1, 1j, 0] == pytest.approx(image_m - anchor_m, abs=1e-5)
    assert found.length_m[0, 0] == pytest.approx(13**0.5, abs=1e-5)
    assert found.departure[1, 0, 0] < 0


def test_an_anchor_finds_slanting_walls_and_takes_its_axes_from_the_nearest():
    corners_m = [[0, 0], [20, 0], [20, 7], [8, 16], [0, 16]]
    site = site_with([[13.7, 11.1, 2.8]], walls=[{"line_m": corners_m + corners_m[:1], "material": "brick"}])
    around = anchor_enclosures(site)[0]
    assert around.heading == pytest.approx(0.8 - 0.6j)
    assert around.normals[1] == pytest.approx([1, 0.6 + 0.8j])
    assert around.clearance_m[1] == pytest.approx([6.3, 0.5, 0.2])


def test_an_anchor_on_the_roof_of_a_hall_has_the_ground_below_it():
    over_hall, over_mezzanine, under_mezzanine = anchor_enclosures(HALL).clearance_m[[0, 4, 6], :, 2]
    assert [*over_hall, *over_mezzanine] == pytest.approx([6, 0.4, 2.8, 0.4])
    assert under_mezzanine == pytest.approx([2.9, 0.08])


@pytest.mark.parametrize(("x_m", "expected_m"), [(0.3, 0.3), (0, 0.08), (-1, 1000)])
def test_an_anchor_on_or_beyond_the_edge_of_the_area_has_no_wall_through_it(x_m, expected_m):
    assert anchor_enclosures(hung(SITE, position_m=[x_m, 4, 2.6])).clearance_m[0, 0, 0] == pytest.approx(
        expected_m, rel=1e-3
    )


def test_a_plain_beam_gives_the_share_that_its_wave_leaves_unexplained():
    site = hung(SITE, position_m=[6, 4, 2.9], pitch_deg=-90)
    tables, rng = (
        beam_tables(site.elements_m[0], Outlook.of(site, 0, anchor_enclosures(site)[0])),
        np.random.default_rng(0),
    )
    row = rng.normal(size=5) + 1j * rng.normal(size=5)
    row /= np.linalg.norm(row)
    products = np.outer(row, row.conj())
    straight_down = np.square(tables.plain_marks[:, :2]).sum(axis=1) < 0.3
    steering = np.exp(1j * MID_BAND_RAD_M * tables.plain_marks[straight_down, :2] @ site.elements_m[0].T)
    misfit = (products.real + products.imag).ravel() @ tables.plain_beams[:, straight_down]
    assert misfit == pytest.approx(1 - np.abs(steering.conj() @ row) ** 2 / 5, abs=0.01)


def test_near_walls_explain_more_of_the_simulated_iq_than_a_plane_wave(exact):
    reports = heard(SITE, scattered(SITE, 100), anchors=[0])
    iq = reports.iq / np.linalg.norm(reports.iq, axis=1, keepdims=True)

    around = anchor_enclosures(SITE)[0]

    def misfit(clearance_m):
        moved = replace(around, clearance_m=clearance_m)
        waves = near_waves(SITE, 0, moved, reports.truth_m, reports.channel, reports.polarization)
        return np.median(1 - np.abs(np.vecdot(waves, iq)) ** 2 / np.vecdot(waves, waves).real)

    # With a metre more, no wall is near. Most of what is left in any case comes off the floor and the ceiling.
    right_m = around.clearance_m
    assert misfit(right_m) < misfit(right_m + 1) < 0.9 * misfit(right_m + 0.04)


def test_a_new_revision_keeps_the_beams_of_the_anchors_that_it_leaves_alone():
    turned = SITE.anchors[0].model_dump() | {"yaw_deg": 60}
    old, new = SiteTables(SITE), SiteTables(SITE.changed(anchors=[turned, *SITE.anchors[1:]]))
    assert [old.encoder(anchor) is new.encoder(anchor) for anchor in range(4)] == [False, True, True, True]


def test_exact_walls_help_and_wrong_ones_leave_it_better_than_the_likelihood_engine(exact):
    points_m, count, rng = 0.9 * scattered(SITE, 150) + [0.6, 0.4, 0.11], np.arange(150), np.random.default_rng(1)
    joined = Joined.concat([join(Room(SITE, seed).hear("t", count, count / 10, points_m, rng)) for seed in range(4)])
    errors = []
    # 4 cm is the worst case: it turns the echo's phase by about half a circle.
    for off_m in (0, 0.04, -0.3):
        corners_m = np.add([SITE.area.min_m, SITE.area.max_m], np.outer([-1, 1], [off_m, off_m, 0])).tolist()
        area = SITE.area.model_dump() | dict(zip(("min_m", "max_m"), corners_m, strict=True))
        error_m, estimates = errors_m(open_engine(SITE.changed(area=area, zones=[]), BUILTIN), joined)
        assert (error_m < estimates.radius95_m).mean() > 0.9
        errors.append(error_m.mean())
    assert errors[0] < 0.9 * min(errors[1:])
    assert max(errors) < errors_m(open_engine(SITE, name="likelihood"), joined)[0].mean()


def test_bearings_are_rid_of_much_of_what_the_walls_do(exact):
    engine, joined = open_engine(SITE, BUILTIN), join(heard(SITE, scattered(SITE, 200)))
    plain = engine.embed(0, joined.where(joined.reports.anchor == 0))[:, DIRECTION]
    true = (joined.truth_m - SITE.positions_m[0]) @ [1, 1j, 0]
    corrected_deg, plain_deg = (
        np.median(np.abs(np.angle(found @ [1, 1j, 0] / true, deg=True)))
        for found in (engine.locate(joined).bearings[:, 0], plain)
    )
    assert corrected_deg < 0.8 * plain_deg
