"""Sites drawn at random, from one room to several floors, for a model that must work in any building."""

from typing import Any

import numpy as np

from crossfix.shared.site import Site
from crossfix.shared.site.arrays import BOARDS

#: A table of a site file.
Table = dict[str, Any]

#: How often each kind of site is drawn: a single room, an open hall, or a building with inner walls.
KINDS = {"room": 0.35, "hall": 0.15, "building": 0.5}
INNER_WALLS = {"plasterboard": 0.55, "brick": 0.2, "glass": 0.08, "wood": 0.07, "concrete": 0.1}
OUTER_WALLS = {"brick": 0.45, "concrete": 0.3, "glass": 0.15, "metal": 0.1}
SLABS = {"concrete": 0.85, "wood": 0.15}
FLOORS = {1: 0.35, 2: 0.35, 3: 0.2, 4: 0.1}
SHAPES = {"board": 0.27, "grid": 0.2, "large grid": 0.01, "ell": 0.35, "cross": 0.05, "ring": 0.08, "line": 0.04}
#: The share of the sites whose boards have been calibrated.
CALIBRATED_SHARE = 0.3
DOOR_M = 1.0
#: No room is narrower than this.
MIN_ROOM_M = 2.5
#: Anchors hang this far under the floor above, which leaves room for the slab and a false ceiling.
UNDER_CEILING_M = (0.35, 0.7)
#: Elements are at most about half a wavelength (61 mm) apart, or directions become ambiguous.
PITCH_M = (0.03, 0.06)
#: A tag outside is up to this far from the area.
OUTSIDE_M = 12.0


def random_site(rng: np.random.Generator, kind: str | None = None) -> Site:
    """Draw a site of anchors with arrays, of one of `KINDS`. Each room is a zone, and a lift joins the floors."""
    kind = kind or _pick(rng, KINDS)
    smallest_m, largest_m = {"room": (4, 18), "hall": (12, 45), "building": (8, 36)}[kind]
    size_m = np.exp(rng.uniform(np.log(smallest_m), np.log(largest_m), 2))
    storey_m = rng.uniform(3.5, 9) if kind == "hall" else rng.uniform(2.8, 4.2)
    floors = _pick(rng, FLOORS) if kind == "building" else 1
    lowest_m = rng.uniform(0.3, 1.6)
    tag_height_m = [lowest_m, lowest_m + rng.choice([0, rng.uniform(0.1, min(2 - lowest_m, 1.5))])]
    arrays = {f"array-{number}": _random_array(rng) for number in range(_pick(rng, {1: 0.8, 2: 0.2}))}
    tables: dict[str, list[Table]] = {name: [] for name in ("floors", "walls", "stairs", "zones", "anchors")}
    whole_m, outer, slab = np.array([[0, 0], size_m]), _pick(rng, OUTER_WALLS), _pick(rng, SLABS)
    # The spacing of anchors, and the share of the rooms that have any.
    spacings_m = {"room": size_m.mean() / np.array([2.8, 1.2]), "hall": (5, 12), "building": (3.5, 8)}[kind]
    spacing_m, served = rng.uniform(spacings_m[0], spacings_m[1]), rng.uniform(0.5, 1.2)
    on_walls = rng.choice([0, 0.3, 1], p=[0.4, 0.1, 0.5] if kind == "room" else [0.65, 0.15, 0.2])
    for number in range(floors):
        floor, level_m = f"floor-{number}", number * storey_m
        rooms_m, walls = _floor_plan(rng, whole_m) if kind == "building" else ([whole_m], [])
        # Many site files draw no outer wall around a single room.
        if kind == "building" or rng.random() < 0.4:
            walls += _outer_walls(rng, whole_m, outer, door=number == 0)
        tables["floors"].append({"name": floor, "level_m": level_m, "material": slab})
        tables["walls"] += [wall | {"floor": floor} for wall in walls]
        if number + 1 < floors:
            tables["stairs"].append({"floor": floor, "line_m": [(size_m / 2).tolist()] * 2})
        for index, room_m in enumerate(rooms_m):
            tables["zones"].append({"name": f"room-{number}-{index}", "floor": floor, "polygon_m": _corners(room_m)})
            if index == 0 or rng.random() < served:
                mount = _wall_anchors if rng.random() < on_walls else _ceiling_anchors
                tables["anchors"] += mount(rng, room_m, level_m + storey_m - rng.uniform(*UNDER_CEILING_M), spacing_m)
    calibration = {"array_scale": rng.uniform(0.9, 1)} if rng.random() < CALIBRATED_SHARE else {}
    for number, anchor in enumerate(tables["anchors"], 1):
        anchor |= {"id": f"a{number}", "array": str(rng.choice(list(arrays))), "calibration": calibration}
    area = {"min_m": [0, 0, 0], "max_m": [*size_m, floors * storey_m], "tag_height_m": tag_height_m}
    return Site.model_validate({"name": kind, "area": area, "arrays": arrays, **tables})


def random_places_m(
    site: Site, rng: np.random.Generator, count: int, outside_share: float = 0.1, odd_height_share: float = 0.05
) -> np.ndarray:
    """Draw places (count, xyz) for tags. Some are outside on the ground, and some dropped or held high."""
    building = site.building
    places_m = building.anywhere_m(rng, count)
    odd = np.flatnonzero(rng.random(count) < odd_height_share)
    floor = building.floor_of(places_m[odd, 2])
    headroom_m = np.minimum(building.ceilings_m - building.levels_m, 2.0)[floor]
    places_m[odd, 2] = building.levels_m[floor] + headroom_m * rng.uniform(0.02, 1, len(odd))

    outside = np.flatnonzero(rng.random(count) < outside_share)
    low_m, high_m = building.tag_box_m[:, :2]
    places_m[outside, :2] = rng.uniform(low_m - OUTSIDE_M / 2, high_m + OUTSIDE_M / 2, (len(outside), 2))
    axis, beyond_m = rng.integers(2, size=len(outside)), rng.uniform(-OUTSIDE_M, OUTSIDE_M, len(outside))
    # The nearer a place is, the more often a tag is there.
    beyond_m *= np.minimum(rng.uniform(0.05, 1.5, len(outside)), 1)
    places_m[outside, axis] = np.where(beyond_m < 0, low_m[axis], high_m[axis]) + beyond_m
    places_m[outside, 2] = building.tag_heights_m[0].mean()
    return places_m


def _pick(rng: np.random.Generator, shares: dict[Any, float]) -> Any:
    return list(shares)[rng.choice(len(shares), p=list(shares.values()))]


def _corners(room_m: np.ndarray) -> list[list[float]]:
    """Return the corners of a room (low and high, xy), anticlockwise from the lowest."""
    (west, south), (east, north) = room_m.tolist()
    return [[west, south], [east, south], [east, north], [west, north]]


def _floor_plan(rng: np.random.Generator, whole_m: np.ndarray) -> tuple[list[np.ndarray], list[Table]]:
    """Divide a floor (low and high, xy) into rooms, on both sides of a corridor or opening into each other."""
    size_m, usual = whole_m[1] - whole_m[0], _pick(rng, INNER_WALLS)
    along, room_size_m = int(size_m.argmax()), rng.uniform(2 * MIN_ROOM_M, 11)
    rooms_m, walls = [], []

    def build(axis: int, at_m: float, span_m: np.ndarray, door: bool) -> None:
        """Build a wall across `axis`, over a span (low and high) of the other."""
        door_m = rng.uniform(span_m[0] + 0.2, span_m[1] - DOOR_M - 0.2)
        material = usual if rng.random() < 0.8 else _pick(rng, INNER_WALLS)
        for ends_m in [(span_m[0], door_m), (door_m + DOOR_M, span_m[1])] if door else [span_m]:
            walls.append({"line_m": [[at_m, end_m][:: 1 - 2 * axis] for end_m in ends_m], "material": material})

    def divide(room_m: np.ndarray, axes: list[int], doors: bool) -> list[np.ndarray]:
        """Cut a room across its longest side, again and again (binary space partitioning)."""
        axis = max(axes, key=lambda each: np.ptp(room_m[:, each]))
        if np.ptp(room_m[:, axis]) <= room_size_m:
            return [room_m]
        first_m, second_m = room_m.copy(), room_m.copy()
        first_m[1, axis] = second_m[0, axis] = rng.uniform(room_m[0, axis] + MIN_ROOM_M, room_m[1, axis] - MIN_ROOM_M)
        build(axis, first_m[1, axis], room_m[:, 1 - axis], doors)
        return divide(first_m, axes, doors) + divide(second_m, axes, doors)

    if size_m.min() > 20 or rng.random() < 0.3:
        return divide(whole_m, [0, 1], doors=True), walls
    corridor_m, across = whole_m.copy(), 1 - along
    corridor_m[:, across] = size_m[across] / 2 + rng.uniform(0.8, 1.5) * np.array([-1, 1])
    for side in (0, 1):
        wing_m = whole_m.copy()
        wing_m[1 - side, across] = corridor_m[side, across]
        for room_m in divide(wing_m, [along], doors=False):
            build(across, corridor_m[side, across], room_m[:, along], door=True)
            rooms_m.append(room_m)
    return [corridor_m, *rooms_m], walls


def _outer_walls(rng: np.random.Generator, whole_m: np.ndarray, material: str, door: bool) -> list[Table]:
    first, *others = _corners(whole_m)
    door_m = rng.uniform(0.3, whole_m[1, 0] - DOOR_M - 0.3)
    return [{"line_m": [[door_m + DOOR_M * door, 0], *others, first, [door_m, 0]], "material": material}]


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
    corners_m = np.array(_corners(room_m + np.array([[inset_m], [-inset_m]])))
    count = max(round(float(np.ptp(room_m, axis=0).sum() / spacing_m * rng.uniform(0.6, 1.6))), 1)
    count, start = (4, 0) if 3 <= count <= 6 and rng.random() < 0.6 else (count, rng.choice([0, 0.5]))
    # Places around the edge, in a unit that is 1 from one corner to the next.
    around = rng.integers(4) + start + 4 * np.arange(count) / count
    places_m = np.column_stack([np.interp(around, range(4), axis_m, period=4) for axis_m in corners_m.T])
    inwards_m, pitch_deg = room_m.mean(axis=0) - places_m, min(rng.uniform(-55, 10), 0)
    yaws_deg = np.degrees(np.arctan2(inwards_m[:, 1], inwards_m[:, 0])) + rng.normal(0, 12, count)
    height_m -= rng.uniform(0, 0.8)
    return [
        {"position_m": [*xy_m, height_m], "yaw_deg": yaw_deg, "pitch_deg": pitch_deg, "roll_deg": roll_deg}
        for xy_m, yaw_deg, roll_deg in zip(places_m, yaws_deg, rng.choice([0, 0, 90, 180], count).tolist(), strict=True)
    ]


def _random_array(rng: np.random.Generator) -> Table:
    """Draw a built-in board's layout, a grid, an L, a cross, a ring or a line."""
    shape = _pick(rng, SHAPES)
    if shape == "board":
        return {"elements_m": BOARDS[rng.choice(list(BOARDS))].elements_m}
    if shape == "ring":
        count = rng.integers(5, 13)
        angle_rad = 2 * np.pi * np.arange(count) / count
        steps = np.column_stack([np.cos(angle_rad), np.sin(angle_rad)]) / (2 * np.sin(np.pi / count))
    elif shape == "line":
        steps = np.argwhere(np.ones((rng.integers(3, 9), 1)))
    elif shape == "large grid":
        steps = np.argwhere(np.ones(rng.integers(5, 8, 2)))
    else:
        steps = np.argwhere(np.ones(rng.choice([2, 3, 3, 4], 2) + (shape == "cross")))
        if shape != "grid":
            steps = steps[(steps == (steps.max(axis=0) // 2 if shape == "cross" else 0)).any(axis=1)]
    return {"elements_m": (steps * rng.choice([-1, 1], 2) * rng.uniform(*PITCH_M)).round(4).tolist()}
