"""The lasting errors of what anchors measure, as a linear model.

No board is quite as drawn or hung quite level, and echoes off the floor draw directions towards the boresight. Such
errors do not average out over a walk, and left out of the fit they would be taken for a different pose. They are
fitted along with the poses, once for all anchors and once more for each, and are not kept.
"""

import numpy as np

from crossfix.survey.sightings import AZIMUTH, COSINES, ELEVATION, RANGE, Sightings

#: By term, its usual size where all anchors share it, and in one anchor alone. A direction is two numbers: the
#: cosines that IQ gives, or an azimuth and an elevation in radians.
_TERMS = {
    "scale of both numbers": (0.1, 0.015),
    "offset of the first": (0.01, 0.015),
    "offset of the second": (0.01, 0.015),
    "stretch of one against the other": (0.01, 0.01),
    "shear": (0.01, 0.01),
    "further scale of cosines near the board's edge": (0.05, 0.01),
    "bias of ranges, in metres": (0.2, 0.05),
    "metres that a range gains by each decibel of wall": (0.02, 0.005),
}
#: For reported angles, the first three terms are this many times as large. The maker has calibrated their scale, but
#: their echoes are stronger, and within one room do not cancel.
_REPORTED_SIZES = (0.25, 2.5, 2.5)
#: (term,)
SHARED_SIZES, OWN_SIZES = np.array(list(_TERMS.values())).T


def distortion_jacobian(seen: Sightings, values: np.ndarray, loss_db: np.ndarray) -> np.ndarray:
    """Return (link, 5, term) what each term adds to perfect values (link, 5), on paths with some loss (link,)."""
    jacobian = np.zeros((*values.shape, len(_TERMS)))
    # Scaling an azimuth means nothing behind the board, where it would tear at half a turn.
    azimuth_rad = values[:, AZIMUTH] * (np.abs(values[:, AZIMUTH]) < np.pi / 2)
    for parts, (u, v) in (
        (COSINES, values[:, COSINES].T),
        (slice(AZIMUTH, RANGE), (azimuth_rad, values[:, ELEVATION])),
    ):
        one, zero = np.ones_like(u), np.zeros_like(u)
        jacobian[:, parts, :5] = np.transpose([[u, v], [one, zero], [zero, one], [u, -v], [v, u]])
    jacobian[:, AZIMUTH:RANGE, :3] *= _REPORTED_SIZES
    jacobian[:, COSINES, 5] = values[:, COSINES] * np.square(values[:, COSINES]).sum(axis=1, keepdims=True) ** 4
    jacobian[:, RANGE, 6], jacobian[:, RANGE, 7] = 1, loss_db
    jacobian[:, COSINES] = seen.span @ jacobian[:, COSINES]
    return jacobian
