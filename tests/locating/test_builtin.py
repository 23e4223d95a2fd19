"""The model that ships with Crossfix, in simulated sites that it has never seen."""

from dataclasses import replace

import numpy as np
import pytest

import crossfix
from crossfix.cli.options import DEMO_FOLDER
from crossfix.locating.engine import Latents
from crossfix.locating.engines import open_engine
from crossfix.shared.bundles.bundle import BUILTIN_FOLDER
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports, join
from crossfix.shared.site import BUILTIN
from crossfix.simulator.channel import Room
from crossfix.simulator.random_sites import random_places_m, random_site
from tests.helpers import plane_waves
from tests.shapes import ELL, HALL
from tests.sightings import scattered
from tests.turning import turned_m, turned_site

pytestmark = pytest.mark.slow

SITE = crossfix.load_site(DEMO_FOLDER / "site.toml")
ENGINE = open_engine(SITE, BUILTIN)
POINTS_M = scattered(SITE, 300)


def heard(site, points_m, **options):
    count = np.arange(len(points_m))
    return Room(site, 0).hear("t", count, count / 10, points_m, np.random.default_rng(1), **options)


def errors_m(engine, joined, **options):
    estimates = engine.locate(joined, **options)
    return np.hypot(*(estimates.position_m - joined.truth_m)[:, :2].T), estimates


def test_it_is_small():
    assert sum(path.stat().st_size for path in BUILTIN_FOLDER.iterdir()) < 3_000_000
    assert 4 * ENGINE.latent_size < 120


def test_it_beats_the_likelihood_engine_on_any_channel(room):
    joined = join(heard(room, scattered(room, 300), channels=np.random.default_rng(0).integers(40, size=(300, 1))))
    model_m, likelihood_m = (errors_m(open_engine(room, model), joined)[0].mean() for model in (BUILTIN, None))
    assert model_m < likelihood_m


def test_the_radius_grows_when_an_anchor_is_missing_or_disagrees():
    reports = heard(SITE, POINTS_M)
    whole_m, whole = errors_m(ENGINE, join(reports))
    short_m, short = errors_m(ENGINE, join(reports), up=np.arange(4) != 1)
    wrong = replace(reports, iq=np.where(reports.anchor[:, None] == 1, reports.iq.conj(), reports.iq))
    untrained_m, _ = errors_m(open_engine(SITE, name="likelihood"), join(reports[reports.anchor != 1]))
    assert whole_m.mean() < short_m.mean() < untrained_m.mean()
    assert short.radius95_m.mean() > 1.1 * whole.radius95_m.mean()
    assert ENGINE.locate(join(wrong)).radius95_m.mean() > 1.1 * whole.radius95_m.mean()


def test_scale_common_phase_and_the_rest_of_the_batch_count_for_nothing():
    reports = heard(SITE, POINTS_M[:20])
    reports = reports[(reports.sequence > 0) | ((reports.anchor > 0) & (reports.channel == 37))]
    usual_m = ENGINE.locate(join(reports)).position_m
    scaled = replace(reports, iq=reports.iq * np.complex64(3000 * np.exp(2j)))
    assert ENGINE.locate(join(scaled)).position_m == pytest.approx(usual_m, abs=1e-3)
    assert ENGINE.locate(join(reports[reports.sequence == 0])).position_m == pytest.approx(usual_m[:1], abs=1e-3)


def test_moving_the_whole_site_moves_the_answers_alike():
    def moved(point_m):
        return np.add(point_m, [4000, -900, 0]).tolist()

    far = SITE.changed(
        zones=[],
        furniture=[],
        area=SITE.area.model_dump() | {"min_m": moved(SITE.area.min_m), "max_m": moved(SITE.area.max_m)},
        anchors=[anchor.model_dump() | {"position_m": moved(anchor.position_m)} for anchor in SITE.anchors],
    )
    joined = join(heard(SITE, POINTS_M[:20]))
    expected_m = np.array(moved(ENGINE.locate(joined).position_m))
    assert open_engine(far, BUILTIN).locate(joined).position_m == pytest.approx(expected_m, abs=2e-3)


@pytest.mark.parametrize(("site", "angle_deg"), [(SITE, 30), (ELL, 45), (HALL, -107)])
def test_turning_the_whole_site_turns_the_answers_alike(site, angle_deg):
    joined = join(heard(site, random_places_m(site, np.random.default_rng(0), 100)))
    straight, turned = (open_engine(each, BUILTIN).locate(joined) for each in (site, turned_site(site, angle_deg)))
    apart_m = np.linalg.norm(turned.position_m - turned_m(straight.position_m, angle_deg), axis=1)
    # Past 45 degrees an anchor's axes change names, and the squares of the plans lie a little otherwise.
    assert np.nanquantile(apart_m, 0.9) < 0.005
    assert np.median(turned.radius95_m / straight.radius95_m) == pytest.approx(1, abs=0.005)


def test_one_ceiling_anchor_is_enough(room):
    site = room.changed(anchors=[{"id": "a", "position_m": [4, 3, 2.9], "pitch_deg": -90, "array": "BRD4185A"}])
    error_m, estimates = errors_m(open_engine(site, BUILTIN), join(heard(site, scattered(site, 200))))
    assert np.median(error_m) < 0.6
    assert (error_m < estimates.radius95_m).mean() > 0.9


def test_a_lone_line_of_elements_claims_no_more_than_a_cone(room):
    site = room.changed(anchors=[{"id": "a", "position_m": [4, 3, 2.9], "pitch_deg": -90, "array": "BRD4185A-1x4"}])
    error_m, estimates = errors_m(open_engine(site, BUILTIN), join(heard(site, scattered(site, 200))))
    assert (error_m < estimates.radius95_m).mean() > 0.9


def test_a_large_site_combines_only_the_strongest_anchors(room):
    ceiling = [
        {"id": f"a{x}-{y}", "position_m": [3 + 6 * x, 3 + 6 * y, 4], "pitch_deg": -90, "array": "ell"}
        for x, y in np.ndindex(10, 10)
    ]
    site = room.changed(anchors=ceiling, area=room.area.model_dump() | {"max_m": [60, 60, 4.5]})
    error_m, estimates = errors_m(open_engine(site, BUILTIN), join(plane_waves(site, scattered(site, 20))))
    assert estimates.anchors.tolist() == [12] * 20
    assert np.median(error_m) < 0.3


def test_it_tells_floors_and_outside_in_a_building_with_an_honest_radius():
    site, rng = random_site(np.random.default_rng(1003), "building"), np.random.default_rng(0)
    building, joined = site.building, join(heard(site, random_places_m(site, rng, 400, 0.25, 0)))
    assert len(site.floors) > 1
    error_m, estimates = errors_m(open_engine(site, BUILTIN), joined)
    inside, answered = building.inside(joined.truth_m), estimates.answered
    assert answered[inside].mean() > 0.95
    right_floor = building.floor_of(estimates.position_m[:, 2]) == building.floor_of(joined.truth_m[:, 2])
    assert right_floor[inside & answered].mean() > 0.97
    called_inside = building.inside(estimates.position_m)
    assert called_inside[inside & answered].mean() > 0.97
    assert called_inside[~inside & answered].mean() < 0.35
    assert (error_m < estimates.radius95_m)[answered].mean() > 0.92


def test_it_tells_a_mezzanine_from_the_hall_whose_roof_anchors_serve_both():
    site = HALL.changed(floors=[HALL.floors[0], HALL.floors[1].model_dump() | {"material": "wood"}])
    building, joined = site.building, join(heard(site, site.building.anywhere_m(np.random.default_rng(0), 300)))
    error_m, estimates = errors_m(open_engine(site, BUILTIN), joined)
    floor = building.floor_of(estimates.position_m[:, 2])
    assert (estimates.answered & (floor == building.floor_of(joined.truth_m[:, 2]))).mean() > 0.97
    assert building.on_slab(estimates.position_m, floor)[estimates.answered & (floor == 1)].all()
    assert np.nanmedian(error_m) < 0.3


def test_a_tag_in_the_yard_of_an_ell_is_outside():
    rng = np.random.default_rng(0)
    points_m = np.vstack([rng.uniform([9.5, 7.5, 1], [19, 15, 1], (100, 3)), ELL.building.anywhere_m(rng, 200)])
    joined = join(heard(ELL, points_m))
    called_inside, inside = (
        ELL.building.inside(m) for m in (open_engine(ELL, BUILTIN).locate(joined).position_m, joined.truth_m)
    )
    assert called_inside[inside].mean() > 0.98
    assert called_inside[~inside].mean() < 0.15


def test_an_anchor_that_is_up_and_silent_casts_doubt_on_a_place_beneath_it():
    # Under the anchor at x = 11, and heard by the one at x = 17 alone.
    engine, joined = open_engine(ELL, BUILTIN), join(heard(ELL, np.tile([11.0, 3, 1.1], (50, 1)), anchors=[2]))
    alone, among_silent = (engine.locate(joined, up=up) for up in (np.arange(5) == 2, None))
    assert among_silent.radius95_m.mean() > 1.1 * alone.radius95_m.mean()


def test_the_radius_holds_a_tag_on_the_floor_where_several_anchors_see_it():
    error_m, estimates = errors_m(ENGINE, join(heard(SITE, POINTS_M * [1, 1, 0] + [0, 0, 0.05])))
    assert (error_m < estimates.radius95_m).mean() > 0.9


def test_noise_gets_no_small_radius():
    reports, rng = heard(SITE, POINTS_M), np.random.default_rng(0)
    noise = (rng.normal(size=reports.iq.shape) + 1j * rng.normal(size=reports.iq.shape)).astype(np.complex64)
    assert np.quantile(ENGINE.locate(join(replace(reports, iq=noise))).radius95_m, 0.05) > 1.5


def test_fixes_without_iq_are_located_by_their_angles_and_a_site_without_arrays_is_refused():
    angles = Reports.build(SITE, 4, tag="t", sequence=1, anchor=range(4), azimuth_deg=0)  # All face the middle.
    assert ENGINE.locate(join(angles)).position_m[0, :2] == pytest.approx([6, 4], abs=0.05)
    with pytest.raises(InputError, match="no anchor of site 'cabin' has an array"):
        open_engine(crossfix.load_site(DEMO_FOLDER / "cabin.toml").changed(name="cabin"), BUILTIN)


def test_leaving_the_weakest_of_many_links_unencoded_changes_nothing():
    """Offline, links that cannot get a slot are skipped. Live, every anchor sends its latent."""
    anchors = [
        {"id": f"a{x}-{y}", "position_m": (x, y, 2.8), "pitch_deg": -90, "array": "ell"}
        for x in range(1, 17, 2)
        for y in (1, 4, 7)
    ]
    area = {"min_m": (0, 0, 0), "max_m": (16, 8, 3), "tag_height_m": (1.1, 1.1)}
    site = SITE.changed(anchors=anchors, area=area, furniture=[], zones=[])
    engine, joined = open_engine(site, BUILTIN), join(heard(site, scattered(site, 20)))
    has, embeddings = joined.heard(24), np.zeros((20, 24, engine.embedding_size(0)), np.float32)
    assert has.sum(axis=1).max() > 16
    for anchor in range(24):
        embeddings[has[:, anchor], anchor] = engine.embed(anchor, joined.where(joined.reports.anchor == anchor))
    fix, index = np.nonzero(has)
    members = fix[:, None], engine.members[index]
    live = engine.combine(Latents(fix, index, has[members], engine.fuse(0, embeddings[members], has[members])), 20)
    offline = engine.locate(joined)
    assert offline.position_m == pytest.approx(live.position_m, abs=2e-3)
    assert np.isfinite(offline.bearings).sum() < np.isfinite(live.bearings).sum()
    assert engine.locate(joined, bearings=True).bearings == pytest.approx(live.bearings, abs=2e-3, nan_ok=True)
