"""What an anchor would tell of a tag's place: the Fisher information of its measurements, and the chance of having it.

Information adds up over anchors, and its inverse is the covariance of the position. A symmetric 3 x 3 matrix is held as
its entries xx, xy, yy, xz, yz and zz, in the world's axes.
"""

from dataclasses import dataclass

import numpy as np

from crossfix.radio.levels import BEHIND_DB, POWER_DBM
from crossfix.radio.walls import clear_chance, effective_loss_db
from crossfix.shared.geometry import WAVENUMBER_RAD_M
from crossfix.shared.site import Anchor, Site

#: Half of the packets are heard at this level. Fading and the tags' own patterns spread levels by about so much.
SENSITIVITY_DBM, FADING_DB = -88.0, 3.0
#: The share of strong packets that are lost, and of those with no wall in the way that come by the direct path.
LOST_SHARE, CLEAR_SHARE = 0.02, 0.97
#: Indoors, echoes and a board's flaws tilt the phases across an array by about this much, per radian of spread.
PHASE_ERROR_RAD = 0.08
#: Floor and ceiling echoes bend a bearing up or down by about this much more.
VERTICAL_ERROR_RAD = 0.08
#: What is near the tag, such as a hand or a trolley, shifts where each anchor sees it by about this much.
PLACE_ERROR_M = 0.14
#: Ranges share a bias, which more anchors do not average out. They act like errors this many times the model's scale.
RANGE_FACTOR = 1.4
#: With no useful anchor, a tag that is heard at all is still known to about this much.
VAGUE_M = 4.0
_ROW, _COLUMN = [0, 0, 1, 0, 1, 2], [0, 1, 1, 2, 2, 2]


@dataclass(frozen=True)
class Prospect:
    """One anchor's view of some places."""

    information: np.ndarray  # (entry, place), in 1 / m^2, if the packet is heard by a clear path
    heard: np.ndarray  # (place,): the chance that it is heard
    clear: np.ndarray  # (place,): the chance that it then came by a clear path
    #: How much it does towards a fix, which takes 2. Two ranges cross in two places, so it takes three of those.
    coordinates: float


def measured_by(site: Site, anchor: Anchor) -> tuple[str, ...]:
    """Return what an anchor reports. Without an array or `measures`, angles if any anchor is aimed, or else ranges."""
    if anchor.array is not None:
        return ("IQ",)
    if "measures" in anchor.model_fields_set:
        return anchor.measures
    aimed = any(other.yaw_deg or other.pitch_deg or other.roll_deg for other in site.anchors if other.array is None)
    return ("azimuth", "elevation") if aimed else ("range",)


def prospect(site: Site, anchor: int, places_m: np.ndarray, shift_m: np.ndarray | float = 0.0) -> Prospect:
    """Work out what an anchor, moved by `shift_m` (xyz,), would make of tags at places (place, xyz)."""
    measures, model, rotation = measured_by(site, site.anchors[anchor]), site.error_model, site.rotations[anchor]
    offset_m = (places_m - site.positions_m[anchor] - shift_m).T
    distance_m = np.linalg.norm(offset_m, axis=0) + 0.01
    towards = offset_m / distance_m
    loss_db = effective_loss_db(site.building.loss_db(site.path_origins_m[anchor] + shift_m, places_m))
    ranged = "range" in measures
    behind = np.zeros(len(places_m)) if ranged else np.clip(-4 * rotation[:, 0] @ towards, 0, 1)
    level_dbm = POWER_DBM - 20 * np.log10(distance_m + 0.5) - loss_db - BEHIND_DB * behind
    heard = (1 - LOST_SHARE) / (1 + np.exp((SENSITIVITY_DBM - level_dbm) / FADING_DB))
    clear = CLEAR_SHARE * clear_chance(loss_db) * (1 - behind)

    # Each measurement is a gradient (xyz, place) of what is measured, for each metre across the line of sight.
    gradients: list[tuple[np.ndarray, np.ndarray | float]] = []
    if measures == ("IQ",):
        variances_m2, axes = np.linalg.eigh(np.cov(site.elements_m[anchor].T, bias=True))
        for variance_m2, axis in zip(variances_m2, (rotation[:, 1:] @ axes).T, strict=True):
            if variance_m2 > 1e-3 * variances_m2[-1]:  # A line of elements measures one direction cosine.
                error = PHASE_ERROR_RAD / (WAVENUMBER_RAD_M.mean() * np.sqrt(variance_m2))
                gradients.append(
                    (axis[:, None] - (axis @ towards) * towards, np.hypot(error, VERTICAL_ERROR_RAD * axis[2]))
                )
    sideways = np.cross(rotation[:, 2], towards, axis=0)
    flat = np.linalg.norm(sideways, axis=0) + 1e-3
    to_rad = np.radians(model.ranged_angle_factor if ranged else 1)
    if "azimuth" in measures:
        gradients.append((sideways / flat, model.azimuth_deg * to_rad))
    if "elevation" in measures:
        gradients.append((np.cross(towards, sideways, axis=0) / flat, model.elevation_deg * to_rad))
    scaled = [gradient / np.hypot(error * distance_m, PLACE_ERROR_M) for gradient, error in gradients]
    if ranged:
        scaled.append(towards / (RANGE_FACTOR * model.range_m))
    information = sum((each[_ROW] * each[_COLUMN] for each in scaled), np.zeros((6, len(places_m))))
    return Prospect(information.astype(np.float32), heard, clear, len(gradients) + 0.7 * ranged)


def covariance_m2(site: Site, information: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn information (entry, ...) into the horizontal covariance (xx, xy, yy), given the tags' range of heights."""
    xx, xy, yy, xz, yz, zz = information
    zz = zz + float(1 / (np.ptp(site.area.tag_height_m) ** 2 / 12 + 0.03**2))
    # Eliminating the height leaves a 2 x 2 matrix (the Schur complement).
    xx, xy, yy = xx + VAGUE_M**-2 - xz * xz / zz, xy - xz * yz / zz, yy + VAGUE_M**-2 - yz * yz / zz
    determinant = xx * yy - xy * xy
    return yy / determinant, -xy / determinant, xx / determinant
