from dataclasses import replace

import numpy as np
import pytest

from crossfix.shared.reports import Joined
from crossfix.survey.adjustment.terms import TERMS, Prediction, no_terms, stepped
from crossfix.survey.sightings import sightings_of
from tests.sightings import measured, scattered, waves


def test_the_jacobians_are_the_derivatives_of_the_residuals(room):
    points_m = scattered(room, 5)
    joined = Joined.concat([waves(room, points_m), measured(room, points_m, range_m=1, azimuth_deg=1, elevation_deg=1)])
    seen, terms = sightings_of(room, joined), no_terms(room)
    terms[:-1, :6] = np.random.default_rng(0).normal(0, 0.1, (4, 6))
    at = Prediction(room, seen, np.full(len(seen), 3.0), np.tile(points_m, (2, 1)), terms)
    given = np.isfinite(seen.values)
    assert given.any(axis=0).all()
    for term, step in enumerate(1e-6 * np.eye(TERMS)):
        moved = replace(at, terms=stepped(terms, np.array([*[step] * 4, 0 * step])))
        assert 1e6 * (at.residual - moved.residual)[given] == pytest.approx(at.by_term[given][:, term], abs=1e-4)
    for axis, step_m in enumerate(1e-6 * np.eye(3)):
        moved = replace(at, tags_m=at.tags_m + step_m)
        assert 1e6 * (at.residual - moved.residual)[given] == pytest.approx(at.by_tag[given][:, axis], abs=1e-4)
