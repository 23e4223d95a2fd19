import tomllib

import numpy as np
import pytest

from crossfix.ops.deployment.first_site import first_site
from crossfix.shared.geometry import angles_deg
from crossfix.shared.site import Site
from crossfix.simulator.channel import Room

UBLOX = Site.model_validate(tomllib.loads(first_site("lab", "10x10x3", "ublox", None)))
POINTS_M = np.random.default_rng(0).uniform([0, 0, 0.5], [10, 10, 1.5], (1000, 3))


def hear(site, points_m, time_s=0, noise_seed=0, anchors=None):
    sequence = np.arange(len(points_m))
    return Room(site, 0).hear("t", sequence, time_s, points_m, np.random.default_rng(noise_seed), anchors)


def errors(site, reports):
    """Of azimuth, elevation and range."""
    offset_m = np.einsum(
        "rij,ri->rj", site.rotations[reports.anchor], reports.truth_m - site.positions_m[reports.anchor]
    )
    true = *angles_deg(offset_m), np.linalg.norm(offset_m, axis=1)
    return np.array([reports.azimuth_deg, reports.elevation_deg, reports.range_m]) - true


def test_ublox_boards_give_two_angles_and_a_level_of_tags_in_front_of_them():
    reports = hear(UBLOX, POINTS_M)
    assert len(reports) == 4000
    assert np.isnan(reports.range_m).all()
    assert ((reports.rssi_dbm > -80) & (reports.rssi_dbm < -30)).all()
    assert (np.ptp(reports.channel.reshape(-1, 4), axis=1) == 0).all()
    assert all(5 < spread_deg < 10 for spread_deg in errors(UBLOX, reports)[:2].std(axis=1))
    assert len(hear(UBLOX, POINTS_M + np.array([0, 0, 3]))) == 0


def test_their_errors_last_for_seconds_and_are_the_same_in_another_process():
    def azimuth_errors_deg(points_m, **options):
        return errors(UBLOX, hear(UBLOX, points_m, anchors=[1], **options))[0]

    now = errors(UBLOX, (every := hear(UBLOX, POINTS_M))[every.anchor == 1])[0]
    assert np.corrcoef(now, azimuth_errors_deg(POINTS_M + np.array([0.3, 0, 0]), time_s=2, noise_seed=1))[0, 1] > 0.8
    assert abs(np.corrcoef(now, azimuth_errors_deg(POINTS_M[::-1]))[0, 1]) < 0.3
    assert abs(np.corrcoef(now, azimuth_errors_deg(POINTS_M, time_s=300))[0, 1]) < 0.6


def test_an_anchor_that_says_nothing_else_gives_a_range_and_an_azimuth(room):
    site = room.changed(anchors=[{"id": "a", "position_m": [5, 5, 2]}])
    azimuth_deg, elevation_deg, range_m = np.median(np.abs(errors(site, hear(site, POINTS_M))), axis=1)
    assert (azimuth_deg, range_m) == pytest.approx((2.2, 0.075), rel=0.2)
    assert np.isnan(elevation_deg)


def test_a_wall_only_lengthens_ranges(room):
    anchor = {"id": "a", "position_m": [-1, 5, 2], "measures": ["range"]}
    site = room.changed(anchors=[anchor], walls=[{"line_m": [[-0.5, -20], [-0.5, 20]], "material": "concrete"}])
    reports = hear(site, POINTS_M)
    excess_m = errors(site, reports)[2]
    assert np.isnan(reports.azimuth_deg).all()
    assert np.percentile(excess_m, 2) > 0
    assert 0.3 < (excess_m > 1).mean() < 0.8
    assert len(hear(site.changed(materials={"concrete": 100}), POINTS_M)) == 0
