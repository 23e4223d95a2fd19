import numpy as np
import pytest

from crossfix.shared.reports.correction import calibrated
from crossfix.survey.calibration.calibrate import calibrate
from crossfix.survey.calibration.held_out import FittedSite
from crossfix.survey.calibration.occupancy import fit_occupancy
from crossfix.survey.calibration.survey import PLACE_M, Survey
from crossfix.survey.coverage import covered_share
from crossfix.survey.points import point_of, squares
from tests.sightings import errors_m, measured, site_of

HALL = site_of([(0, 0, 2.5), (12, 0, 2.5), (0, 10, 2.5), (12, 10, 2.5), (6, 0, 2.5), (6, 10, 2.5)])


def strewn(count, width_m=12, depth_m=10, seed=0):
    return np.random.default_rng(seed).uniform([0, 0, 1], [width_m, depth_m, 1], (count, 3))


def covered(site, surveyed_m):
    return covered_share(site, surveyed_m, point_of(site, surveyed_m))


def test_coverage_is_the_share_of_the_area_that_a_survey_reaches():
    assert covered(HALL, strewn(200)) > 0.95
    assert covered(HALL, strewn(200, 6)) == pytest.approx(0.55, abs=0.07)
    assert covered(HALL, strewn(50, 3, 3)) < 0.15
    # A straight walk speaks for a strip about a metre wide, however many fixes it has.
    assert covered(HALL, np.linspace([0, 5, 1], [12, 5, 1], 5000)) == pytest.approx(0.12, abs=0.03)


def test_a_floor_that_was_not_surveyed_is_not_covered():
    floors = [{"name": "ground", "level_m": 0}, {"name": "first", "level_m": 3}]
    site = site_of(HALL.positions_m, max_m=(12, 10, 6), floors=floors)
    assert covered(site, np.vstack([strewn(200), [6, 5, 4]])) == pytest.approx(0.5, abs=0.07)


def test_a_quiet_corner_does_not_narrow_the_radii_of_the_whole_hall():
    def locate(fit, joined):
        return fit.engine().locate(calibrated(fit.site, joined))

    corner, whole = (
        calibrate(HALL, measured(HALL, strewn(60, *size_m), range_m=0.05)) for size_m in ((3, 3), (12, 10))
    )
    rough = measured(HALL, strewn(300, seed=1), range_m=0.2, seed=1)
    estimates = locate(corner.fit, rough)
    assert np.mean(errors_m(estimates, rough) < estimates.radius95_m) > 0.9
    quiet = measured(HALL, strewn(100, seed=2), range_m=0.05, seed=2)
    default_m, corner_m, whole_m = (
        np.median(locate(fit, quiet).radius95_m) for fit in (FittedSite(HALL, None), corner.fit, whole.fit)
    )
    assert whole_m < 0.3 * default_m < 0.6 * default_m < corner_m < default_m


def test_a_prior_is_neutral_where_the_survey_never_went():
    random = np.random.default_rng(0)
    aisle_m = np.column_stack([random.uniform(1, 5, 600), random.normal(4, 0.03, 600), np.ones(600)])
    joined = measured(HALL, aisle_m, range_m=0.3)
    survey = Survey(joined, aisle_m, np.arange(600) % 20, squares(HALL, aisle_m, PLACE_M), has_truth=True)
    occupancy = fit_occupancy(HALL, survey, 0.05)
    x, y = ((np.array([[3, 4], [3, 4.4], [10, 8]]) - occupancy.min_m) / occupancy.cell_m).astype(int).T
    aisle, beside, unseen = occupancy.weight[y, x] / occupancy.weight.mean()
    assert aisle > 5
    assert beside < 0.1
    assert unseen == pytest.approx(1, abs=0.05)
