import numpy as np
import pytest
import tomlkit

from crossfix.locating.likelihood.prior import Occupancy, Prior, load_occupancy
from crossfix.shared.site import load_site
from crossfix.survey.calibration.calibrate import calibrate
from crossfix.survey.calibration.occupancy import fit_occupancy
from crossfix.survey.calibration.site_file import write_site
from crossfix.survey.calibration.survey import Survey
from crossfix.survey.points import squares
from tests.sightings import altered, measured
from tests.survey.faults import house


def surveyed(real, count=60):
    """Angles that mean nothing behind a barrier, and levels from tags of unequal power, heard down to -90 dBm."""
    random = np.random.default_rng(0)
    points_m = real.building.anywhere_m(random, count)
    points_m[:4] = [(-3, y, 1) for y in (1, 4, 6, 9)]
    joined = measured(real, points_m, azimuth_deg=2, elevation_deg=2)
    anchor_m, truth_m = real.positions_m[joined.reports.anchor], joined.reports.truth_m
    loss_db = 30 * np.tanh(real.building.loss_db(anchor_m, truth_m) / 30)
    rssi_dbm = random.normal(-45, 3, count)[joined.fix] - 20 * np.log10(np.linalg.norm(truth_m - anchor_m, axis=1))
    behind = truth_m[:, 2] > anchor_m[:, 2]
    rssi_dbm += random.normal(0, 3, len(loss_db)) - loss_db - 8 * behind
    azimuth_deg = np.where(loss_db > 0, random.uniform(-90, 90, len(loss_db)), joined.reports.azimuth_deg)
    return altered(joined, rssi_dbm=rssi_dbm, azimuth_deg=azimuth_deg).where(rssi_dbm > -90)


def walls(down, up):
    return [{"floor": name, "line_m": [(6, 0), (6, 10)], **keys} for name, keys in (("down", down), ("up", up))]


def test_losses_are_fitted_and_written(tmp_path):
    floors = [{"name": "down", "level_m": 0}, {"name": "up", "level_m": 3, "loss_db": 9}]
    real = house(walls=walls({"loss_db": 15}, {"loss_db": 8}), floors=floors)
    zone = {"name": "west", "polygon_m": [(0, 0), (6, 0), (6, 10), (0, 10)]}
    keys = {"zones": [zone], "alerts": [{"name": "Keep out", "when": "enters", "zone": "west"}]}
    drawn = house(walls=walls({"material": "brick"}, {"loss_db": 20}), **keys)
    written = drawn.model_dump(mode="json", exclude_defaults=True)
    (source := tmp_path / "site.toml").write_text(tomlkit.dumps(written))
    calibration = calibrate(given := load_site(source), surveyed(real))
    write_site(source, given, calibration.fit, tmp_path / "new.toml")
    site = load_site(tmp_path / "new.toml")
    assert site.model_dump() == calibration.fit.site.model_dump()
    fitted_db = [site.materials["brick"], site.walls[1].loss_db, site.floors[1].loss_db]
    assert fitted_db == pytest.approx([15, 8, 9], abs=2.5) and site.walls[0].loss_db is None
    assert calibration.after.right_floor == 1 and calibration.after.outside_called_outside > 0.7


def density(prior, floor, *xy_m):
    centre_m = np.array(xy_m, np.float32)[None, :, None]
    return prior.density(np.zeros((1, 2)), centre_m, np.full_like(centre_m, 0.2), np.array([[floor]])).item()


def test_each_floor_learns_where_its_own_tags_go(tmp_path):
    site, along_m = house(), np.linspace(0.5, 11.5, 400)
    points_m = np.array([(x, y, z) for y, z in ((2, 1), (8, 4), (-5, 1)) for x in along_m])
    joined = measured(site, points_m, tag=[f"t{n % 20}" for n in range(len(points_m))])
    survey = Survey(joined, points_m, np.arange(len(points_m)) % 20, squares(site, points_m, 0.3), has_truth=True)
    (path := tmp_path / "prior.npz").write_bytes(fit_occupancy(site, survey, 0.05).to_npz())
    prior = Prior(site, load_occupancy(path), 0.05)
    assert density(prior, 0, 6, 2) > 4 and density(prior, 1, 6, 8) > 4
    # The other floor's aisle, and the edge beside the tags that were outside, stay as neutral as any unsurveyed place.
    assert [density(prior, *place) for place in ((0, 6, 8), (1, 6, 2), (0, 6, 0.1))] == pytest.approx([1] * 3, abs=0.1)


def test_a_prior_follows_floors_by_name_and_one_without_names_serves_all():
    weight = np.array([[1.0, 0]])
    named = Prior(house(), Occupancy(np.zeros(2), 6.0, weight[None], ("up",)), 0.05)
    plain = Prior(house(), Occupancy(np.zeros(2), 6.0, weight), 0.05)
    assert [density(named, floor, 9, 3) for floor in (0, 1)] == pytest.approx([1, 0.05])
    assert [density(plain, floor, 9, 3) for floor in (0, 1)] == pytest.approx([0.05, 0.05])
