"""Floor plans drawn at random: the blocks of a building, their outer walls and their rooms."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
import shapely
from shapely import affinity

#: A table of a site file.
Table = dict[str, Any]

#: By kind of site, how often its main block stands alone or has what.
LAYOUTS = {
    "room": {"alone": 0.82, "cut corner": 0.09, "wing": 0.09},
    "hall": {"alone": 0.45, "cut corner": 0.08, "wing": 0.47},
    "building": {
        "alone": 0.35,
        "cut corner": 0.07,
        "wing": 0.25,
        "two wings": 0.15,
        "courtyard": 0.1,
        "neighbour": 0.08,
    },
}
INNER_WALLS = {"plasterboard": 0.55, "brick": 0.2, "glass": 0.08, "wood": 0.07, "concrete": 0.1}
DOOR_M = 1.0
#: No room is narrower than this.
MIN_ROOM_M = 2.5
#: An outer wall has a window in each bay of about this length.
BAY_M = (3.0, 6.0)
#: Shapes that are this close touch.
_TOUCHING_M = 0.002


@dataclass(frozen=True)
class BuildingBlock:
    """A rectangular part of a building. In its own axes it reaches from the origin to `size_m`."""

    size_m: np.ndarray  # (xy,)
    floors: int
    origin_m: tuple[float, float] = (0, 0)
    angle_deg: float = 0
    #: What other blocks, or a slanting wall, take of it.
    taken: shapely.Geometry | None = None

    @property
    def box_m(self) -> np.ndarray:
        """(low and high, xy), in its own axes."""
        return np.array([[0, 0], self.size_m])

    @property
    def shape(self) -> shapely.Geometry:
        """The ground that it covers."""
        whole = self.placed(shapely.box(*self.box_m.ravel()))
        return whole if self.taken is None else max(shapely.get_parts(whole - self.taken), key=shapely.area)

    def placed(self, own: shapely.Geometry) -> shapely.Geometry:
        """Bring a shape from the block's axes into the site's."""
        return affinity.translate(affinity.rotate(own, self.angle_deg, (0, 0)), *self.origin_m)


def pick(rng: np.random.Generator, shares: dict[Any, float]) -> Any:
    """Draw one of the keys, each with its share."""
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


def corners_m(room_m: np.ndarray) -> np.ndarray:
    """Return the corners (corner, xy) of a room (low and high, xy), anticlockwise from the lowest."""
    (west, south), (east, north) = room_m.tolist()
    return np.array([[west, south], [east, south], [east, north], [west, north]])


def joined_shape(blocks: list[BuildingBlock]) -> shapely.Geometry:
    """Return the ground that blocks cover together."""
    grown = shapely.union_all([block.shape.buffer(_TOUCHING_M, join_style="mitre") for block in blocks])
    return grown.buffer(-_TOUCHING_M, join_style="mitre").simplify(_TOUCHING_M)


def blocks_of(rng: np.random.Generator, kind: str, size_m: np.ndarray, floors: int) -> list[BuildingBlock]:
    """Return a main block, whose corner at the origin is whole, and those that adjoin it or stand nearby."""
    layout, blocks, (length_m, depth_m) = pick(rng, LAYOUTS[kind]), [BuildingBlock(size_m, floors)], size_m
    lower = int(rng.integers(1, floors + 1)) if kind == "building" else 1

    def add(size_m: list[float], origin_m: tuple[float, float], angle_deg: float) -> None:
        blocks.append(BuildingBlock(np.array(size_m), lower, origin_m, angle_deg, joined_shape(blocks)))

    if layout == "cut corner":
        return [replace(blocks[0], taken=shapely.Polygon(size_m * (1 - np.eye(3, 2) * rng.uniform(0.3, 0.7, 2))))]
    if layout == "neighbour":
        add(
            [rng.uniform(8, 20), rng.uniform(6, 12)],
            (rng.uniform(0, 8), depth_m + rng.uniform(3, 9)),
            rng.uniform(0, 40),
        )
    elif layout == "courtyard" and length_m > 16:
        bar_m, yard_m = rng.uniform(5, (length_m - 5) / 2 if length_m < 23 else 9), rng.uniform(5, 12)
        for x_m in (bar_m, length_m):
            add([yard_m, bar_m], (x_m, depth_m), 90)
        add([length_m, bar_m], (0, depth_m + yard_m), 0)
    elif layout != "alone":
        for side in (1, -1)[: 1 + (layout == "two wings")]:
            width_m = min(rng.uniform(5.5, 13), length_m * rng.uniform(0.4, 0.6))
            angle_deg = side * (90 if rng.random() < 0.45 else rng.uniform(50, 130))
            # The wing's axis crosses the main block's side at `root`, and starts so far in that it leaves no gap.
            along, reach_m = np.exp(1j * np.radians(angle_deg)), rng.uniform(0.3, 0.8) * min(length_m + 4, 26)
            half_m, sunk_m = width_m / 2 / abs(along.imag), width_m / 2 * abs(along.real / along.imag) + 0.01
            root = rng.uniform(half_m, length_m - half_m) + 1j * depth_m * (side > 0)
            origin = root - along * (sunk_m + 0.5j * width_m)
            add([reach_m + 2 * sunk_m + 1, width_m], (origin.real, origin.imag), angle_deg)
    return blocks


def straight_walls(lines: shapely.Geometry, material: str) -> list[Table]:
    """Return a wall for each straight piece of some lines."""
    return [{"line_m": ends_m.round(3).tolist(), "material": material} for ends_m in _pieces_m(lines)]


def outer_walls(
    rng: np.random.Generator, blocks: list[BuildingBlock], material: str, glazing: float, doors: bool
) -> list[Table]:
    """Wall blocks in, with windows in a share of each bay. Doors join them, and may lead outside."""
    whole = joined_shape(blocks)
    shapes, outside = [block.shape for block in blocks], whole.boundary
    for _ in range(doors * rng.integers(1, 4)):
        outside -= whole.boundary.interpolate(rng.random(), normalized=True).buffer(rng.uniform(0.5, 1.5), 2)
    walls, bay_m = [], rng.uniform(*BAY_M)
    for start_m, end_m in _pieces_m(outside):
        bays = round(np.linalg.norm(end_m - start_m) / bay_m) if glazing else 0
        shares = [0, *(np.arange(bays)[:, None] + 0.5 + [-glazing / 2, glazing / 2]).ravel() / max(bays, 1), 1]
        for index, ends_m in enumerate(pairwise((start_m + np.outer(shares, end_m - start_m)).round(3).tolist())):
            walls.append({"line_m": ends_m, "material": "glass" if index % 2 else material})
    for number, shape in enumerate(shapes):
        for earlier in shapes[:number]:
            for start_m, end_m in _pieces_m(earlier.boundary & shape.buffer(3 * _TOUCHING_M, join_style="mitre")):
                door = shapely.Point(start_m + rng.uniform(0.3, 0.7) * (end_m - start_m)).buffer(rng.uniform(0.5, 2), 2)
                walls += straight_walls(shapely.LineString([start_m, end_m]) - door, material)
    return walls


def floor_plan(rng: np.random.Generator, whole_m: np.ndarray) -> tuple[list[np.ndarray], list[tuple[list, str]]]:
    """Divide a block (low and high, xy) into rooms, along a corridor or opening into each other.

    Returns the rooms (low and high, xy), and the line and the material of each wall between them.
    """
    size_m, usual = whole_m[1] - whole_m[0], pick(rng, INNER_WALLS)
    along, room_size_m = int(size_m.argmax()), rng.uniform(2 * MIN_ROOM_M, 10)
    rooms_m, walls = [], []

    def build(axis: int, at_m: float, span_m: np.ndarray, door: bool) -> None:
        """Build a wall across `axis`, over a span (low and high) of the other."""
        door_m = span_m[0] + rng.uniform(0.1, 0.9) * (span_m[1] - span_m[0] - DOOR_M)
        material = usual if rng.random() < 0.8 else pick(rng, INNER_WALLS)
        for ends_m in [(span_m[0], door_m), (door_m + DOOR_M, span_m[1])] if door else [span_m]:
            walls.append(([[at_m, end_m][:: 1 - 2 * axis] for end_m in ends_m], material))

    def divide(room_m: np.ndarray, axes: list[int], doors: bool) -> list[np.ndarray]:
        """Cut a room across its longest side, again and again (binary space partitioning)."""
        axis = max(axes, key=lambda each: np.ptp(room_m[:, each]))
        if np.ptp(room_m[:, axis]) <= room_size_m:
            return [room_m]
        first_m, second_m = room_m.copy(), room_m.copy()
        first_m[1, axis] = second_m[0, axis] = rng.uniform(room_m[0, axis] + MIN_ROOM_M, room_m[1, axis] - MIN_ROOM_M)
        build(axis, first_m[1, axis], room_m[:, 1 - axis], doors)
        return divide(first_m, axes, doors) + divide(second_m, axes, doors)

    if not 2 * MIN_ROOM_M < size_m.min() < 20 or rng.random() < 0.3:
        return divide(whole_m, [0, 1], doors=True), walls
    corridor_m, across, width_m = whole_m.copy(), 1 - along, rng.uniform(1.6, 2.4 if size_m.min() < 9 else 3)
    # A narrow block has rooms on one side of its corridor only.
    sides = (1,) if size_m.min() < 9 else (0, 1)
    corridor_m[:, across] = (len(sides) - 1) * (size_m[across] - width_m) / 2 + np.array([0, width_m])
    for side in sides:
        row_m = whole_m.copy()
        row_m[1 - side, across] = corridor_m[side, across]
        for room_m in divide(row_m, [along], doors=False):
            build(across, corridor_m[side, across], room_m[:, along], door=True)
            rooms_m.append(room_m)
    return [corridor_m, *rooms_m], walls


def _pieces_m(lines: shapely.Geometry) -> list[np.ndarray]:
    """Return the straight pieces (start and end, xy) of some lines, but none that is only a sliver."""
    pieces_m = (
        np.array(ends_m) for line in shapely.get_parts(lines) for ends_m in pairwise(shapely.get_coordinates(line))
    )
    return [ends_m for ends_m in pieces_m if np.linalg.norm(ends_m[1] - ends_m[0]) > 0.05]
