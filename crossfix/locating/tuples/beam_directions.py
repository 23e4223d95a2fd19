"""Where an anchor's beams point. A direction is a unit vector in the anchor's frame."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from crossfix.radio.echoes import near_walls
from crossfix.radio.enclosure import Enclosure, flat
from crossfix.shared.site import Site

#: The least and the greatest step of a lattice, in direction cosines.
_STEP_LIMITS = (0.06, 0.2)
#: Beside a wall, beams have this many elevations. Their headings are 2.5 degrees apart, and closer if the wall is
#: farther than this, since its echo's phase then turns faster.
_ELEVATIONS, _HEADING_STEP_RAD, _FULL_STEP_M = 5, np.radians(2.5), 0.32
#: How far (xyz) beyond their usual places tags are looked for, and how far the site file may be off.
_UNUSUAL_M, _SLACK_M = np.array([15, 15, 0.8]), 0.5
#: The least and the greatest distance at which a beam puts its tag.
_REACH_M = (0.5, 25)


class Outlook(NamedTuple):
    """An anchor's surroundings in the axes of its own walls, so that they are the same however a site is turned."""

    rotation: np.ndarray  # (3, 3): those axes from the anchor's
    around: Enclosure
    box_m: np.ndarray  # (low and high, xyz): where the tags of its floor usually are, counted from the anchor

    @staticmethod
    def of(site: Site, anchor: int, around: Enclosure) -> "Outlook":
        """Return the outlook of an anchor with some surfaces around it."""
        building, floor, position_m = site.building, site.served_floors[anchor], site.positions_m[anchor]
        cosine, sine = around.heading.real, around.heading.imag
        corners_m = flat(building.indoors[floor].edges_m[:, 0] - position_m[:2]) / around.heading
        sides_m = [(along_m.min(), along_m.max()) for along_m in (corners_m.real, corners_m.imag)]
        return Outlook(
            np.array([[cosine, sine, 0], [-sine, cosine, 0], [0, 0, 1]]) @ site.rotations[anchor],
            replace(around, heading=np.array(1 + 0j), normals=around.normals / around.heading),
            np.column_stack([*sides_m, building.tag_heights_m[floor] - position_m[2]]),
        )


def tag_offsets_m(box_m: np.ndarray, rays: np.ndarray) -> np.ndarray:
    """Follow rays (beam, xyz) in an `Outlook`'s axes down to the tags' height, but stop short of its box's edge."""
    rays = rays + 1e-9
    level_m, edge_m = box_m[:, 2].mean() / rays[:, 2], (box_m[:, None, :2] / rays[:, :2]).max(axis=0).min(axis=1)
    return rays * np.minimum(np.where(level_m > 0, level_m, np.inf), 0.9 * edge_m).clip(*_REACH_M)[:, None]


def wall_directions(outlook: Outlook) -> np.ndarray:
    """Return the directions (beam, xyz) of usual tags that lead away from the near walls, if there are any."""
    clearance_m, box_m = outlook.around.clearance_m, outlook.box_m
    near = near_walls(clearance_m)
    if not near.any():
        return np.empty((0, 3))
    farthest_m = np.clip(0.8 * np.hypot(*np.abs(box_m[:, :2]).max(axis=0)), 2, _REACH_M[1])
    # A tag within a metre or so drowns all echoes, and the plain beams do for it.
    limits_rad = np.arctan2(box_m[:, 2], [[1.2], [farthest_m]])
    headings = 4 * np.ceil(np.pi / 2 / _HEADING_STEP_RAD * max(clearance_m[near].max() / _FULL_STEP_M, 1))
    heading_rad, elevation_rad = np.meshgrid(
        2 * np.pi * np.arange(headings) / headings, np.linspace(limits_rad.min(), limits_rad.max(), _ELEVATIONS)
    )
    level = np.cos(elevation_rad)
    rays = np.stack([level * np.cos(heading_rad), level * np.sin(heading_rad), np.sin(elevation_rad)], -1).reshape(
        -1, 3
    )
    away = (outlook.around.outwards_m(rays)[:, near] < 0.05).all(axis=1)
    directions = rays[away] @ outlook.rotation
    return directions[directions[:, 0] > 0]


def lattice(outlook: Outlook, step: float) -> tuple[np.ndarray, np.ndarray]:
    """Return directions (beam, xyz) on a lattice of cosines that may point at a tag, and mark the unusual ones."""
    step = float(np.clip(step, *_STEP_LIMITS))
    axis = step * np.arange(-np.ceil(1 / step), np.ceil(1 / step) + 1)
    y, z = np.meshgrid(axis, axis)
    lattice = np.stack([np.sqrt(np.maximum(1 - y**2 - z**2, 0.01)), y, z], -1)
    visible = np.hypot(y, z) < 1 + step / 2

    def meets(directions: np.ndarray, margin_m: np.ndarray | float) -> np.ndarray:
        """Mark the rays that pass through the box (the slab method), and their neighbours on the lattice."""
        corners_m = outlook.box_m + np.array([[-1], [1]]) * margin_m
        reach_m = corners_m[:, None, None] / (directions @ outlook.rotation.T + 1e-9)
        hits = np.pad(visible & (reach_m.min(axis=0).max(axis=-1).clip(0) < reach_m.max(axis=0).min(axis=-1)), 1)
        return hits[1:-1, 1:-1] | hits[2:, 1:-1] | hits[:-2, 1:-1] | hits[1:-1, 2:] | hits[1:-1, :-2]

    # An array cannot tell front from back.
    kept = visible & (meets(lattice, _UNUSUAL_M) | meets(lattice * [-1, 1, 1], _UNUSUAL_M))
    kept = kept if kept.any() else visible
    return (lattice / np.linalg.norm(lattice, axis=2, keepdims=True))[kept], ~meets(lattice, _SLACK_M)[kept]
