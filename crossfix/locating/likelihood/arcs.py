"""Moving a position from a few ranges onto the place that fits them.

The likelihood of a few ranges is made of thin arcs. The mean of an arc lies inside it, where no range fits, and the
chance that every range is blocked draws it further towards the anchors.
"""

import numpy as np

from crossfix.locating.likelihood.posterior import OUTSIDE_DENSITY, Posterior

#: The steps of a pattern search in distance (m) and bearing (radians), three to either side each time.
STEPS = np.array([[0.4, 0.2], [0.15, 0.06], [0.05, 0.02], [0.015, 0.005], [0.005, 0.001]])
_STENCIL = np.mgrid[-3:4, -3:4].reshape(2, -1)
_STAY = _STENCIL.shape[1] // 2


def onto_peak_m(posterior: Posterior, position_m: np.ndarray) -> np.ndarray:
    """Climb from positions (fix, xyz) in the world, in polar coordinates about the anchors that heard each."""
    space, fix = posterior.space, np.arange(len(position_m))
    building, middle = space.site.building, space.around.middle_m @ [1, 1j]
    was_inside, best_m, start_fit = building.inside(position_m), position_m, None
    for step_m, step_rad in STEPS:
        offset = (best_m[:, :2] @ [1, 1j] - middle)[:, None]
        turn = np.exp(1j * (np.angle(offset) + step_rad * _STENCIL[1]))
        places = middle[:, None] + (np.abs(offset) + step_m * _STENCIL[0]) * turn
        places_m = np.stack(np.broadcast_arrays(places.real, places.imag, position_m[:, 2:]), axis=-1)
        points = posterior.points(places_m)
        fit = np.sum([evidence.fit(points) for evidence in posterior.evidence], axis=0)
        start_fit = fit[:, _STAY] if start_fit is None else start_fit
        best_m = places_m[fix, fit.argmax(axis=1)]
    # To cross the building's outline, it must fit better by as much as the prior differs there.
    margin = -np.log(OUTSIDE_DENSITY) * (building.inside(best_m) != was_inside)
    return np.where((fit.max(axis=1) > start_fit + margin)[:, None], best_m, position_m)
