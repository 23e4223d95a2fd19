"""What the model is told of each anchor and its surroundings.

The learned layers see only a `description` and lengths between things, so they cannot learn a room's coordinates.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from crossfix.locating.tuples.beam_tables import phase_spread_rad
from crossfix.locating.tuples.plans import Plans
from crossfix.radio.echoes import near_walls
from crossfix.radio.enclosure import Enclosure
from crossfix.radio.heights import usual_height_m, usual_variance_m2
from crossfix.shared.bundles.tuning import CODE
from crossfix.shared.site import Site

#: The length of `Mounting.description`, which ends with the code.
DESCRIPTION = 11 + CODE
#: The first columns of `SiteTables.anchors`, and their widths: all that is needed of an anchor that heard nothing.
LISTENER_COLUMNS = {
    "position_m": 3,
    "boresight": 3,
    "heading": 2,  # the x axis (xy) of its table of wall losses
    "floor": 1,  # the one that it serves
    "loss_table": 1,  # its place among those tables
}
#: All the columns.
COLUMNS = LISTENER_COLUMNS | {
    "phase_axes_rad": 6,  # (yz, xyz): times a direction in the world, the phases that the array measures
    "turned_axes_rad": 6,  # the same, turned by a right angle
    "cosine_axes": 6,  # (yz, xyz): how a direction in the world moves along the board with each of the two phases
    # For the anchor's floor, the one above and the one below: the middle of the tags' heights, then their numbers, and
    # then whether each exists.
    "by_floor": 9,
    "per_drop": 1,  # one over how far the tags lie above the anchor, which is taken as half a metre below at least
    "height_weight": 1,  # one over the variance of the tags' heights
    "ground_floor": 1,
    # Of the site's `Plans`: `to_square`, the last column and row, what those and the floor add to an index, and the
    # index of the first square.
    "to_square": 6,
    "last_square": 2,
    "square_strides": 3,
    "first_square": 1,
    "description": DESCRIPTION,
}
#: An echo off a wall merges with the direct wave while the anchor is within about this distance of the wall.
_MERGING_M = 1.0
#: A line of elements is given this much phase spread across itself, only to keep its axes defined.
_MIN_SPREAD_RAD = 0.1
_RIGHT_ANGLE = np.array([[0, 1], [-1, 0]])


class Mounting(NamedTuple):
    """The encoder's inputs that say how an anchor hangs."""

    #: (16, 5). Times the plain beams' direction (xyz) and the room beams' cosines (yz), in the anchor's frame: the
    #: direction in the world (3); its phases (2); the phases from it to the room beams and its own again (4); those
    #: turned by a right angle (4); and its parts along the boresight, towards the nearby walls and along them (3).
    projections: np.ndarray
    upright_rad: np.ndarray  # (yz, 1): the phases of a wave from straight above
    description: np.ndarray  # (feature, 1)


def mounting(site: Site, anchor: int, around: Enclosure, code: np.ndarray) -> Mounting:
    """Describe an anchor, given the surfaces around it and its code (CODE,)."""
    rotation, spread_rad = site.rotations[anchor], phase_spread_rad(site.elements_m[anchor])
    towards = _towards_walls(around)
    walls = np.array([[towards.real, towards.imag, 0], [-towards.imag, towards.real, 0]]) @ rotation
    padded_rad = spread_rad + _MIN_SPREAD_RAD * np.eye(2)

    def of_plain(matrix: np.ndarray) -> np.ndarray:
        return np.pad(matrix, ((0, 0), (0, 2)))

    plain_cosines, room_cosines = np.eye(5)[1:3], np.eye(5)[3:]
    shift_rad, own_rad = spread_rad @ (room_cosines - plain_cosines), spread_rad @ plain_cosines
    phases = [padded_rad @ plain_cosines, shift_rad, own_rad, _RIGHT_ANGLE @ shift_rad, _RIGHT_ANGLE @ own_rad]
    # The factors only bring the last three to about -1 to 1.
    surroundings = np.vstack([[2, 0, 0], 1.5 * walls])
    parts = (
        np.vstack([of_plain(rotation), *phases, of_plain(surroundings)]),
        # The small constant gives a wave from straight below an axis too.
        padded_rad @ rotation[2, 1:, None] + 1e-4,
        _description(site, anchor, around, code)[:, None],
    )
    return Mounting(*(np.ascontiguousarray(part, np.float32) for part in parts))


def anchor_columns(site: Site, anchor: int, around: Enclosure, code: np.ndarray) -> dict[str, ArrayLike]:
    """Return an anchor's `COLUMNS`, but for those of `plan_columns`. Places count from `origin_m`."""
    building, centre_m = site.building, origin_m(site)
    floors = site.served_floors[anchor] + np.array([0, 1, -1])
    existing = floors.clip(0, len(building.levels_m) - 1)
    axes_rad = phase_spread_rad(site.elements_m[anchor]) @ site.rotations[anchor, :, 1:].T
    heights_m = usual_height_m(site, existing)
    return {
        "position_m": site.positions_m[anchor] - centre_m,
        "boresight": site.rotations[anchor, :, 0],
        "heading": [around.heading.real, around.heading.imag],
        "floor": floors[0],
        "loss_table": anchor if building.barriers else 0,
        "phase_axes_rad": axes_rad,
        "turned_axes_rad": _RIGHT_ANGLE @ axes_rad,
        "cosine_axes": np.linalg.pinv(axes_rad, 1e-3).T,
        "by_floor": np.array([heights_m - centre_m[2], floors, floors == existing]),
        "per_drop": 1 / min(heights_m[0] - site.positions_m[anchor, 2], -0.5),
        "height_weight": 1 / usual_variance_m2(site),
        "ground_floor": building.ground_floor,
        "description": _description(site, anchor, around, code),
    }


def plan_columns(plans: Plans) -> dict[str, ArrayLike]:
    """Return the `COLUMNS` with which a place's square is found."""
    strides = [plans.squares[1], 1, plans.squares.prod()]
    return {
        "to_square": plans.to_square,
        "last_square": plans.squares - 1,
        "square_strides": strides,
        "first_square": 0,
    }


def origin_m(site: Site) -> np.ndarray:
    """Return the middle (xyz,) of the tags' space. Places that count from it stay precise in float32."""
    return site.building.tag_box_m.mean(axis=0)


def _towards_walls(around: Enclosure) -> complex:
    """Return a flat vector that points at the walls near an anchor, and is 1 long right at one."""
    return complex((np.exp(-around.clearance_m[:, :2] / _MERGING_M) * around.normals).sum())


def _description(site: Site, anchor: int, around: Enclosure, code: np.ndarray) -> np.ndarray:
    """Return (DESCRIPTION,). The constants only bring each number to about -1 to 1."""
    building, height_m = site.building, site.positions_m[anchor, 2]
    floor, clearance_m = site.served_floors[anchor], around.clearance_m
    narrow_rad, wide_rad = np.linalg.eigvalsh(phase_spread_rad(site.elements_m[anchor]))
    described = [
        np.log(min(site.element_counts[anchor], 32) / 8),
        min(narrow_rad, 4) - 1.5,
        min(wide_rad, 5) - 2.2,
        2 * site.rotations[anchor, 2, 0] + 1,
        np.arcsinh(np.clip(height_m - usual_height_m(site, floor), -2, 12)) - 1.4,
        min(usual_height_m(site, floor) - building.levels_m[floor], 2.5) * 2 - 2,
        min(np.ptp(site.area.tag_height_m), 2) * 2 - 0.5,
        2 * np.exp(-clearance_m[1, 2]) - 1,
        abs(_towards_walls(around)),
        near_walls(clearance_m).any(),
        site.calibrations[anchor].describes_board,
    ]
    return np.concatenate([described, code])
