"""Sites drawn at random, from one room to several floors, for a model that must work in any building."""

from typing import NamedTuple

import numpy as np
import shapely

from crossfix.radio.enclosure import flat
from crossfix.shared.site import Site
from crossfix.shared.site.arrays import BOARDS
from crossfix.shared.site.outline import Outline
from crossfix.simulator.random_plans import (
    BuildingBlock,
    Table,
    blocks_of,
    corners_m,
    floor_plan,
    joined_shape,
    outer_walls,
    pick,
    straight_walls,
)

#: How often each kind of site is drawn: a single room, an open hall, or a building with inner walls.
KINDS = {"room": 0.35, "hall": 0.15, "building": 0.5}
OUTER_WALLS = {"brick": 0.4, "concrete": 0.4, "glass": 0.08, "metal": 0.12}
SLABS, MEZZANINES = {"concrete": 0.85, "wood": 0.15}, {"wood": 0.5, "concrete": 0.35, "metal": 0.15}
FLOORS = {1: 0.35, 2: 0.4, 3: 0.2, 4: 0.05}
#: The shares of the halls that have a mezzanine, and of the buildings of several floors that have an atrium.
MEZZANINE_SHARE, ATRIUM_SHARE = 0.55, 0.25
SHAPES = {
    "square": 0.32,
    "board": 0.17,
    "grid": 0.1,
    "large grid": 0.01,
    "ell": 0.28,
    "cross": 0.03,
    "ring": 0.06,
    "line": 0.03,
}
#: The share of the sites whose boards have been calibrated.
CALIBRATED_SHARE = 0.3
#: Anchors hang this far under the floor above, which leaves room for the slab and a false ceiling.
UNDER_CEILING_M = (0.35, 0.7)
#: Elements are at most about half a wavelength (61 mm) apart, or directions become ambiguous. Most boards that are
#: sold are squares of 4 x 4, with a narrower range.
PITCH_M, SQUARE_PITCH_M = (0.03, 0.06), (0.034, 0.046)
#: A tag outside is this far from the outline, and one that was dropped this far above the floor.
OUTSIDE_M, DROPPED_M = (0.3, 12.0), (0.02, 0.15)


def random_site(rng: np.random.Generator, kind: str | None = None) -> Site:
    """Draw a site of anchors with arrays, of one of `KINDS`. Each room is a zone, and a lift joins the floors.

    Its main block lies along x. Wings leave that at any angle, and may have fewer floors.
    """
    kind = kind or pick(rng, KINDS)
    smallest_m, largest_m = {"room": (4, 18), "hall": (12, 40), "building": (8, 34)}[kind]
    size_m = np.sort(np.exp(rng.uniform(np.log(smallest_m), np.log(largest_m), 2)))[::-1]
    floors = {"room": 1, "hall": 1 + (rng.random() < MEZZANINE_SHARE), "building": pick(rng, FLOORS)}[kind]
    storey_m = rng.uniform(2.8, 4.2 if kind == "room" else 3.8)
    roof_m = floors * storey_m + (rng.uniform(0, 6 / floors**2) if kind == "hall" else 0)
    blocks = blocks_of(rng, kind, size_m, floors)
    # What the main block's upper floors leave open: all but a mezzanine at one end or side, or an atrium.
    mezzanine_m = np.array([[0, 0], size_m * rng.permutation([1, rng.uniform(0.25, 0.5)])])
    void = shapely.Polygon()
    if floors > 1 and kind == "hall":
        void = blocks[0].shape - shapely.box(*mezzanine_m.ravel())
    elif rng.random() < ATRIUM_SHARE and size_m.min() > 10:
        void = shapely.box(*(size_m * rng.uniform([[0.15], [0.6]], [[0.35], [0.8]], (2, 2))).ravel())

    tables: dict[str, list[Table]] = {name: [] for name in ("floors", "walls", "stairs", "zones", "anchors")}
    outer, slab = pick(rng, OUTER_WALLS), pick(rng, MEZZANINES if kind == "hall" else SLABS)
    # Many site files draw no outer wall around a single room.
    walled = kind == "building" or len(blocks) * floors > 1 or rng.random() < 0.4
    glazing = (rng.random() < 0.6) * rng.uniform(0.15, 0.7)
    spacings_m = {"room": size_m.mean() / np.array([2.8, 1.2]), "hall": (5, 11), "building": (3.5, 8)}[kind]
    on_walls = rng.choice([0, 0.3, 1], p=[0.45, 0.1, 0.45] if kind == "room" else [0.7, 0.2, 0.1])
    mounting = _Mounting(rng.uniform(spacings_m[0], spacings_m[1]), rng.uniform(0.5, 1.1), on_walls)
    for number in range(floors):
        floor, standing = f"floor-{number}", [block for block in blocks if number < block.floors]
        hole = void if number else shapely.Polygon()
        walls = outer_walls(rng, standing, outer, glazing, doors=number == 0) if walled else []
        for block in standing:
            is_open = kind != "building" and (block is blocks[0] or kind == "room")
            rooms_m, inner = ([block.box_m], []) if is_open else floor_plan(rng, block.box_m)
            for line_m, material in inner:
                walls += straight_walls(block.placed(shapely.LineString(line_m)) & (block.shape - hole), material)
            for room_m in rooms_m:
                for part in shapely.get_parts(block.placed(shapely.box(*room_m.ravel())) & (block.shape - hole)):
                    if part.area > 2:
                        polygon_m = shapely.get_coordinates(part.exterior)[:-1].round(3).tolist()
                        name = f"room-{number}-{len(tables['zones'])}"
                        tables["zones"].append({"name": name, "floor": floor, "polygon_m": polygon_m})
            on_roof = block is blocks[0] and number + 1 == floors
            rooms_m = [mezzanine_m] if is_open and kind == "hall" and not on_roof else rooms_m
            ceiling_m = roof_m if on_roof or kind == "room" else (number + 1) * storey_m
            tables["anchors"] += _anchors(
                rng, block, rooms_m, block.shape if on_roof else block.shape - void, ceiling_m, mounting
            )
        rings_m = Outline(joined_shape(standing) - hole).rings_m
        outline_m = [ring_m.round(3).tolist() for ring_m in rings_m]
        tables["floors"].append({"name": floor, "level_m": number * storey_m, "material": slab, "outline_m": outline_m})
        tables["walls"] += [wall | {"floor": floor} for wall in walls]
        if number + 1 < floors:
            tables["stairs"].append({"floor": floor, "line_m": [[1, 1]] * 2})

    arrays = {f"array-{number}": _random_array(rng) for number in range(pick(rng, {1: 0.85, 2: 0.15}))}
    calibration = {"array_scale": rng.uniform(0.9, 1)} if rng.random() < CALIBRATED_SHARE else {}
    tables["anchors"] = tables["anchors"] or [{"position_m": [1, 1, storey_m - 0.4], "pitch_deg": -90}]
    for number, anchor in enumerate(tables["anchors"], 1):
        anchor |= {"id": f"a{number}", "array": str(rng.choice(list(arrays))), "calibration": calibration}
    lowest_m, ground_m = rng.uniform(0.3, 1.6), np.concatenate(tables["floors"][0]["outline_m"])
    tag_height_m = [lowest_m, lowest_m + (rng.random() < 0.6) * rng.uniform(0.1, min(2 - lowest_m, 1.5))]
    area = {"min_m": [*ground_m.min(axis=0), 0], "max_m": [*ground_m.max(axis=0), roof_m], "tag_height_m": tag_height_m}
    return Site.model_validate({"name": kind, "area": area, "arrays": arrays, **tables})


def random_places_m(
    site: Site, rng: np.random.Generator, count: int, outside_share: float = 0.1, odd_height_share: float = 0.05
) -> np.ndarray:
    """Draw places (count, xyz) for tags. Some are outside on the ground, and some on the floor or at any height."""
    building = site.building
    places_m = building.anywhere_m(rng, count)
    odd = np.flatnonzero(rng.random(count) < odd_height_share)
    floor = building.floor_of(places_m[odd, 2])
    anyhow_m = np.minimum(building.ceilings_m - building.levels_m, 2.0)[floor] * rng.uniform(0.02, 1, len(odd))
    dropped_m = rng.uniform(*DROPPED_M, len(odd))
    places_m[odd, 2] = building.levels_m[floor] + np.where(rng.random(len(odd)) < 0.6, dropped_m, anyhow_m)

    outside, outline = np.flatnonzero(rng.random(count) < outside_share), building.outlines[building.ground_floor]
    low_m, high_m = building.tag_heights_m[building.ground_floor]
    places_m[outside, 2] = rng.uniform(low_m, high_m, len(outside))
    start_m, end_m = flat(outline.edges_m).T
    while len(outside):
        edge = rng.choice(len(start_m), len(outside), p=np.abs(end_m - start_m) / np.abs(end_m - start_m).sum())
        along, turn, nearness = rng.random((3, len(outside)))
        # The nearer a place is, the more often a tag is there.
        away_m = rng.uniform(*OUTSIDE_M, len(outside)) * np.minimum(0.2 + 1.3 * nearness, 1)
        place_m = start_m[edge] + along * (end_m - start_m)[edge] + away_m * np.exp(2j * np.pi * turn)
        places_m[outside, 0], places_m[outside, 1] = place_m.real, place_m.imag
        outside = outside[outline.holds(places_m[outside])]
    return places_m


class _Mounting(NamedTuple):
    """How a site's anchors are hung."""

    spacing_m: float
    served_share: float  # of the rooms, which have any
    on_walls_share: float  # of those rooms


def _anchors(
    rng: np.random.Generator,
    block: BuildingBlock,
    rooms_m: list[np.ndarray],
    roofed: shapely.Geometry,
    ceiling_m: float,
    mounting: _Mounting,
) -> list[Table]:
    """Hang anchors in rooms (low and high, xy) of a block, where there is a ceiling. The first room always has some."""
    anchors = []
    for index, room_m in enumerate(rooms_m):
        if index == 0 or rng.random() < mounting.served_share:
            mount = _wall_anchors if rng.random() < mounting.on_walls_share else _ceiling_anchors
            for anchor in mount(rng, room_m, ceiling_m - rng.uniform(*UNDER_CEILING_M), mounting.spacing_m):
                place = block.placed(shapely.Point(anchor["position_m"][:2]))
                if roofed.contains(place) and roofed.boundary.distance(place) > 0.05:
                    position_m, yaw_deg = [place.x, place.y, anchor["position_m"][2]], anchor["yaw_deg"]
                    anchors.append(anchor | {"position_m": position_m, "yaw_deg": yaw_deg + block.angle_deg})
    return anchors


def _ceiling_anchors(rng: np.random.Generator, room_m: np.ndarray, height_m: float, spacing_m: float) -> list[Table]:
    """Hang anchors that face the floor on a loose grid, each turned any way."""
    size_m = room_m[1] - room_m[0]
    cells = np.maximum(np.round(size_m / spacing_m), 1).astype(int)
    cell = np.argwhere(np.ones(cells, bool))
    return [
        {"position_m": [*xy_m, height_m], "yaw_deg": rng.uniform(-180, 180), "pitch_deg": -90}
        for xy_m in room_m[0] + (cell + rng.uniform(0.25, 0.75, cell.shape)) * size_m / cells
    ]


def _wall_anchors(rng: np.random.Generator, room_m: np.ndarray, height_m: float, spacing_m: float) -> list[Table]:
    """Hang anchors around a room's edge, in its corners if there are four, that face its middle and tilt down."""
    inset_m = rng.uniform(0.1, 0.4)
    inset_corners_m = corners_m(room_m + np.array([[inset_m], [-inset_m]]))
    count = max(round(float(np.ptp(room_m, axis=0).sum() / spacing_m * rng.uniform(0.6, 1.6))), 1)
    count, start = (4, 0) if 3 <= count <= 6 and rng.random() < 0.6 else (count, rng.choice([0, 0.5]))
    # Places around the edge, in a unit that is 1 from one corner to the next.
    around = rng.integers(4) + start + 4 * np.arange(count) / count
    places_m = np.column_stack([np.interp(around, range(4), axis_m, period=4) for axis_m in inset_corners_m.T])
    inwards_m, pitch_deg = room_m.mean(axis=0) - places_m, min(rng.uniform(-55, 10), 0)
    yaws_deg = np.degrees(np.arctan2(inwards_m[:, 1], inwards_m[:, 0])) + rng.normal(0, 12, count)
    height_m -= rng.uniform(0, 0.8)
    return [
        {"position_m": [*xy_m, height_m], "yaw_deg": yaw_deg, "pitch_deg": pitch_deg, "roll_deg": roll_deg}
        for xy_m, yaw_deg, roll_deg in zip(places_m, yaws_deg, rng.choice([0, 0, 90, 180], count).tolist(), strict=True)
    ]


def _random_array(rng: np.random.Generator) -> Table:
    """Draw a built-in board's layout, a square of 4 x 4, another grid, an L, a cross, a ring or a line."""
    shape = pick(rng, SHAPES)
    if shape == "board":
        return {"elements_m": BOARDS[rng.choice(list(BOARDS))].elements_m}
    if shape == "ring":
        count = rng.integers(5, 13)
        angle_rad = 2 * np.pi * np.arange(count) / count
        steps = np.column_stack([np.cos(angle_rad), np.sin(angle_rad)]) / (2 * np.sin(np.pi / count))
    elif shape == "square":
        steps = np.argwhere(np.ones((4, 4)))
    elif shape == "line":
        steps = np.argwhere(np.ones((rng.integers(3, 9), 1)))
    elif shape == "large grid":
        steps = np.argwhere(np.ones(rng.integers(5, 8, 2)))
    else:
        steps = np.argwhere(np.ones(rng.choice([2, 3, 3, 4], 2) + (shape == "cross")))
        if shape != "grid":
            steps = steps[(steps == (steps.max(axis=0) // 2 if shape == "cross" else 0)).any(axis=1)]
    pitch_m = rng.uniform(*SQUARE_PITCH_M if shape == "square" else PITCH_M)
    return {"elements_m": (steps * rng.choice([-1, 1], 2) * pitch_m).round(4).tolist()}
