"""What an anchor would tell of a tag's place: the Fisher information of its measurements, and the chance of having it.

Information adds up over anchors, and its inverse is the covariance of the position. A symmetric 3 x 3 matrix is held as
its entries xx, xy, yy, xz, yz and zz, in the world's axes.
"""

from dataclasses import dataclass

import numpy as np

from crossfix.radio.heights import usual_variance_m2
from crossfix.radio.kinds import KINDS
from crossfix.radio.propagation import POWER_DBM, behind_share, effective_loss_db, path_loss_db, spreading_db
from crossfix.shared.site import Anchor, Site

#: Half of the packets are heard at this level. Fading and the tags' own patterns spread levels by about this much.
SENSITIVITY_DBM, FADING_DB = -88.0, 3.0
#: A gateway needs only the packet, and no tone to take phases from, so it hears down to here.
GATEWAY_SENSITIVITY_DBM = -95.0
#: The share of strong packets that are lost.
LOST_SHARE = 0.02
#: What is near the tag, such as a hand or a trolley, shifts where each anchor sees it by about this much.
PLACE_ERROR_M = 0.14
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
    #: One gateway is enough: the tag is near it.
    coordinates: float


def measured_by(site: Site, anchor: Anchor) -> tuple[str, ...]:
    """Return what an anchor reports.

    Without an array or `measures`: angles if any such anchor is aimed, levels among arrays, or else ranges.
    """
    if anchor.array is not None:
        return ("IQ",)
    if anchor.is_gateway or (anchor.is_bare and site.level_map):
        return ("level",)
    if "measures" in anchor.model_fields_set:
        return anchor.measures
    aimed = any(other.yaw_deg or other.pitch_deg or other.roll_deg for other in site.anchors if other.array is None)
    if aimed:
        return "azimuth", "elevation"
    return ("level",) if anchor.is_bare and site.element_counts.any() else ("range",)


def prospect(site: Site, anchor: int, places_m: np.ndarray, shift_m: np.ndarray | float = 0.0) -> Prospect:
    """Work out what an anchor, moved by `shift_m` (xyz,), would make of tags at places (place, xyz)."""
    measures, rotation = measured_by(site, site.anchors[anchor]), site.rotations[anchor]
    kind = next(kind for kind in KINDS if measures[0] in kind.measures)(site)
    local_m = ((places_m - site.positions_m[anchor] - shift_m) @ rotation).T
    distance_m2 = np.square(local_m).sum(axis=0) + 1e-4
    loss_db = effective_loss_db(site.building.loss_db(site.path_origins_m[anchor] + shift_m, places_m))
    ranged, levelled, model = "range" in measures, measures == ("level",), site.error_model
    behind = behind_share(local_m[0] / np.sqrt(distance_m2)) * (not (ranged or levelled))
    if levelled:
        lost_db = model.loss_exponent * spreading_db(distance_m2) + model.wall_loss_factor * loss_db
        margin_db = model.power_dbm - lost_db - GATEWAY_SENSITIVITY_DBM
    else:
        margin_db = POWER_DBM - path_loss_db(distance_m2, behind, loss_db) - SENSITIVITY_DBM
    heard = (1 - LOST_SHARE) / (1 + np.exp(-margin_db / FADING_DB))

    measured, information = kind.forecast(anchor, measures, local_m), np.zeros((6, len(places_m)), np.float32)
    for jacobian, error in measured:
        scaled = rotation @ jacobian / np.sqrt(error**2 + PLACE_ERROR_M**2 * np.square(jacobian).sum(axis=0))
        information += scaled[_ROW] * scaled[_COLUMN]
    clear = kind.clear_chance(distance_m2, loss_db) * (1 - behind)
    return Prospect(information, heard, clear, 2 if levelled else len(measured) - 0.3 * ranged)


def covariance_m2(site: Site, information: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Turn information (entry, ...) into the horizontal covariance (xx, xy, yy), given the tags' range of heights."""
    xx, xy, yy, xz, yz, zz = information
    zz = zz + 1 / usual_variance_m2(site)
    # Eliminating the height leaves a 2 x 2 matrix (the Schur complement).
    xx, xy, yy = xx + VAGUE_M**-2 - xz * xz / zz, xy - xz * yz / zz, yy + VAGUE_M**-2 - yz * yz / zz
    determinant = xx * yy - xy * xy
    return yy / determinant, -xy / determinant, xx / determinant
