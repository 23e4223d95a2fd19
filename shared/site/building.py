"""Floors and walls: their keys in the site file, where a place is among them, and what they do to a straight path."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from crossfix.shared.site.area import Area
from crossfix.shared.site.outer_walls import outline_within
from crossfix.shared.site.outline import Outline, Rings
from crossfix.shared.site.schema import Metres, Name, Point2, Section
from crossfix.shared.site.segments import meetings
from crossfix.shared.site.service import FloorPlan

MAX_FLOORS = 200
MAX_WALL_SEGMENTS = 50_000
Material = Literal["plasterboard", "brick", "concrete", "glass", "wood", "metal"]
LossDb = Annotated[float, Field(ge=0, le=100)]
#: What one wall or slab takes from a 2.4 GHz signal, unless `[materials]` says otherwise.
USUAL_LOSS_DB: dict[Material, float] = {
    "plasterboard": 3.0,
    "brick": 7.0,
    "concrete": 18.0,
    "glass": 1.5,
    "wood": 3.0,
    "metal": 30.0,
}
#: A height this little below a floor's surface is an error of measurement, and still on that floor.
_BELOW_FLOOR_M = 0.1
#: And so is a place this little beyond the edge of a slab.
_OFF_SLAB_M = 0.5


class Floor(Section):
    """One storey. `material` or `loss_db` describes the slab under it."""

    name: Name
    #: The height of its surface.
    level_m: Metres
    material: Material = "concrete"
    loss_db: LossDb | None = None
    plan: FloorPlan | None = None
    #: Where it has a slab.
    outline_m: Rings | None = None


class Wall(Section):
    """A polyline that stands from its floor to the next. A gap between two walls is a door."""

    line_m: tuple[Point2, ...] = Field(min_length=2, max_length=10_000)
    #: It may be left out in a site with at most one floor.
    floor: Name | None = None
    material: Material | None = None
    loss_db: LossDb | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.material is None and self.loss_db is None:
            raise ValueError(f"give it a loss_db, or a material: {', '.join(USUAL_LOSS_DB)}")
        return self


class Stairs(Section):
    """A way from one floor to the next above it."""

    #: The floor at its foot.
    floor: Name
    #: Its course as seen from above, from foot to head. For a lift, give the same point twice.
    line_m: tuple[Point2, ...] = Field(min_length=2, max_length=100)


class Building:
    """A site's floors and walls as arrays. Floors are numbered from the lowest.

    A site without `[[floors]]` has one, whose name is empty. A barrier is a straight piece of wall or the slab
    between two floors; the pieces of wall are numbered first.

    A floor has a slab within its outline. Where it has none, as in an atrium or beside a mezzanine, the space belongs
    to the nearest floor below that has one. That stops at the ground floor, since a basement lies under the earth.
    """

    def __init__(
        self,
        area: Area,
        floors: Sequence[Floor],
        walls: Sequence[Wall],
        materials: Mapping[Material, float],
        anchors_m: np.ndarray | None = None,
    ) -> None:
        """`anchors_m` (anchor, xyz) help to tell outer walls from those of a room."""
        self._anchors_m = np.empty((0, 3)) if anchors_m is None else anchors_m
        self._given_rings_m = [floor.outline_m or area.outline_m for floor in floors] or [area.outline_m]
        self.floor_names = [floor.name for floor in floors] or [""]
        #: (floor,): the heights of each floor's surface, and of the next one's or the roof.
        self.levels_m = np.array([floor.level_m for floor in floors] or [area.min_m[2]])
        self.ceilings_m = np.append(self.levels_m[1:], area.max_m[2])
        #: The floor that is level with the land around: the one nearest to z = 0.
        self.ground_floor = int(np.abs(self.levels_m).argmin())
        #: (floor, low and high): the heights at which tags are usually carried. With no floors they count from z = 0.
        self.tag_heights_m = (self.levels_m if floors else np.zeros(1))[:, None] + area.tag_height_m
        #: (low and high, xyz): the corners of the box that holds those heights on all floors.
        self.tag_box_m = area.tag_box_m
        self.tag_box_m[:, 2] = self.tag_heights_m[0, 0], self.tag_heights_m[-1, 1]

        number = {name: index for index, name in enumerate(self.floor_names)}
        pieces = [(wall, ends_m) for wall in walls for ends_m in pairwise(wall.line_m)]
        #: (segment, start and end, xy), and (segment,).
        self.segments_m = np.array([ends_m for _, ends_m in pieces], float).reshape(-1, 2, 2)
        self.segment_floor = np.array([number.get(wall.floor or "", 0) for wall, _ in pieces], int)
        #: By barrier, the table of the site file that it comes from.
        self.barriers: list[Wall | Floor] = [*(wall for wall, _ in pieces), *floors[1:]]
        losses_db = {**USUAL_LOSS_DB, **materials}
        #: (barrier,)
        self.barrier_loss_db = np.array(
            [
                losses_db[each.material] if each.loss_db is None and each.material else each.loss_db
                for each in self.barriers
            ],
            np.float32,
        )

    @cached_property
    def outlines(self) -> list[Outline]:
        """By floor, where it has a slab: as the file gives it, else within its outer walls, else the whole area."""
        box_m, anchor_floor = self.tag_box_m[:, :2], self.floor_of(self._anchors_m[:, 2] - 2 * _BELOW_FLOOR_M)
        outlines = []
        for floor, rings_m in enumerate(self._given_rings_m):
            own_m = self._anchors_m[anchor_floor == floor] if floor in anchor_floor else self._anchors_m
            segments_m = self.segments_m[self.segment_floor == floor]
            outline = Outline.of_rings(rings_m) if rings_m else outline_within(segments_m, box_m, own_m[:, :2])
            outlines.append(outline or Outline.of_box(box_m))
        alike: dict[bytes, Outline] = {}  # Floors of one shape share one object, and so its tables.
        return [alike.setdefault(outline.shape.wkb, outline) for outline in outlines]

    @cached_property
    def indoors(self) -> list[Outline]:
        """By floor, what is indoors at its height: its own outline, and the halls and atria that rise through it."""
        ground = self.ground_floor
        return [*self.outlines[:ground], *accumulate(self.outlines[ground:], Outline.union)]

    @cached_property
    def is_box(self) -> bool:
        """Whether every floor fills the area."""
        return all(outline.fills(self.tag_box_m[:, :2]) for outline in set(self.outlines))

    @property
    def rings_m(self) -> list[list[list[list[float]]] | None]:
        """By floor, its outline as `outline_m` would spell it, or None if it fills the area."""
        box_m = self.tag_box_m[:, :2]
        return [None if each.fills(box_m) else [ring_m.tolist() for ring_m in each.rings_m] for each in self.outlines]

    def floor_of(self, height_m: np.ndarray) -> np.ndarray:
        """Return the floors (...) at heights (...), slab or no slab. Below the lowest floor counts as on it."""
        return self.levels_m[1:].searchsorted(height_m + _BELOW_FLOOR_M, "right")

    def floor_at(self, position_m: np.ndarray) -> np.ndarray:
        """Return the floors (...) that positions (..., xyz) are on or above. Outdoors, the height alone decides."""
        floor = self.floor_of(position_m[..., 2])
        if self.is_box or len(self.levels_m) == 1:
            return floor
        xy_m, found = position_m[..., :2].reshape(-1, 2), np.ravel(floor).copy()
        rows, trial = np.flatnonzero(found > self.ground_floor), found.copy()
        while len(rows):
            rests = self.off_slab_m(xy_m[rows], trial[rows]) <= _OFF_SLAB_M
            found[rows[rests]] = trial[rows[rests]]
            trial -= 1
            rows = rows[~rests & (trial[rows] >= self.ground_floor)]
        return found.reshape(np.shape(floor))

    def inside(self, position_m: np.ndarray) -> np.ndarray:
        """Mark (...) the positions (..., xyz) that are indoors. With only xy, a position is taken to be high up."""
        if self.is_box:
            return self.indoors[0].holds(position_m)
        return _by_floor(self.indoors, Outline.holds, position_m, self._floor_or_top(position_m))

    def outside_m(self, position_m: np.ndarray) -> np.ndarray:
        """Return how far (...) positions (..., xy or xyz) are from being `inside`. It is negative indoors."""
        return _by_floor(self.indoors, Outline.distance_m, position_m, self._floor_or_top(position_m))

    def on_slab(self, position_m: np.ndarray, floor: np.ndarray | int) -> np.ndarray:
        """Mark (...) the positions (..., xy or xyz) at which floors (...) have a slab."""
        return _by_floor(self.outlines, Outline.holds, position_m, floor)

    def off_slab_m(self, position_m: np.ndarray, floor: np.ndarray | int) -> np.ndarray:
        """Return the signed distances (...) of positions (..., xy or xyz) from the outlines of floors (...)."""
        return _by_floor(self.outlines, Outline.distance_m, position_m, floor)

    def _floor_or_top(self, position_m: np.ndarray) -> np.ndarray | int:
        return self.floor_of(position_m[..., 2]) if position_m.shape[-1] > 2 else len(self.levels_m) - 1

    def anywhere_m(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """Draw places (count, xyz) for tags, evenly over the floors' slabs."""
        low_m, high_m = self.tag_box_m
        places_m = rng.uniform(low_m, [*high_m[:2], self.tag_heights_m[0, 1]], (count, 3))
        if not self.is_box:
            areas_m2 = np.array([outline.shape.area for outline in self.outlines])
            floor = rng.choice(len(areas_m2), count, p=areas_m2 / areas_m2.sum())
            places_m[:, 2] += self.levels_m[floor] - self.levels_m[0]
            for number in np.unique(floor):
                places_m[floor == number, :2] = self.outlines[number].anywhere_m(rng, np.sum(floor == number))
        elif len(self.levels_m) > 1:
            places_m[:, 2] += rng.choice(self.levels_m - self.levels_m[0], count)
        return places_m

    def loss_db(self, start_m: np.ndarray, end_m: np.ndarray) -> np.ndarray:
        """Add up the losses (path,) of the barriers on straight paths between points (path, xyz), or one (xyz,)."""
        path, barrier = self.crossings(start_m, end_m)
        paths = len(np.broadcast_arrays(np.atleast_2d(start_m), end_m)[0])
        return np.bincount(path, self.barrier_loss_db[barrier], paths).astype(np.float32)

    def slab_loss_db(self, start_m: np.ndarray, end_m: np.ndarray, height_m: float) -> np.ndarray:
        """Add up (path,) the losses of the slabs alone, from one point (xyz,) to many (path, xy) at one height."""
        loss_db, levels_m = np.zeros(len(end_m), np.float32), self.levels_m[1:]
        for slab in np.flatnonzero((start_m[2] < levels_m) != (height_m < levels_m)).tolist():
            met_m = start_m[:2] + (levels_m[slab] - start_m[2]) / (height_m - start_m[2]) * (end_m - start_m[:2])
            loss_db += self.barrier_loss_db[len(self.segments_m) + slab] * self.on_slab(met_m, slab + 1)
        return loss_db

    def crossings(self, start_m: np.ndarray, end_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the path and the barrier (crossing,) of each crossing of straight paths between points (path, xyz)."""
        start_m, end_m = np.broadcast_arrays(np.atleast_2d(start_m), end_m)
        found = [self._through_slabs(start_m, end_m)]
        with np.errstate(divide="ignore", invalid="ignore"):  # A path along a wall gives NaN, which meets nothing.
            found += self._through_walls(start_m, end_m)
        paths, barriers = zip(*found, strict=True)
        return np.concatenate(paths), np.concatenate(barriers)

    def _through_walls(self, start_m: np.ndarray, end_m: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Set each floor's walls against the paths that reach that floor, so that other floors cost little."""
        near = self._segments_among(start_m, end_m)
        span_m, start_z_m, end_z_m = end_m - start_m, start_m[:, 2], end_m[:, 2]
        low_m, high_m = np.minimum(start_z_m, end_z_m), np.maximum(start_z_m, end_z_m)
        for floor in np.unique(self.segment_floor[near]):
            level_m, ceiling_m = self.levels_m[floor], self.ceilings_m[floor]
            paths = np.flatnonzero((high_m >= level_m) & (low_m < ceiling_m) & np.isfinite(span_m[:, 0] + span_m[:, 1]))
            if not len(paths):
                continue
            segments, from_m, by_m = (
                near[self.segment_floor[near] == floor],
                start_m.take(paths, 0),
                span_m.take(paths, 0),
            )
            for path, piece, share in meetings(from_m[:, :2], by_m[:, :2], self.segments_m[segments]):
                height_m = from_m[:, 2].take(path) + share * by_m[:, 2].take(path)
                meets = np.flatnonzero((share > 0) & (share < 1) & (height_m >= level_m) & (height_m < ceiling_m))
                yield paths[path[meets]], segments[piece[meets]]

    def _segments_among(self, start_m: np.ndarray, end_m: np.ndarray) -> np.ndarray:
        """Return the pieces of wall (segment,) that touch the box around all paths."""
        ends_m = np.ascontiguousarray(np.concatenate([start_m, end_m]).T)
        low_m, high_m = np.fmin.reduce(ends_m, 1, initial=np.inf), np.fmax.reduce(ends_m, 1, initial=-np.inf)
        one_m, other_m = self.segments_m.transpose(1, 0, 2)
        beside = (np.maximum(one_m, other_m) >= low_m[:2]) & (np.minimum(one_m, other_m) <= high_m[:2])
        level = (self.ceilings_m >= low_m[2]) & (self.levels_m <= high_m[2])
        return np.flatnonzero(beside[:, 0] & beside[:, 1] & level[self.segment_floor])

    def _through_slabs(self, start_m: np.ndarray, end_m: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A slab fills its floor's outline, at that floor's level."""
        levels_m = self.levels_m[1:, None]
        slab, path = np.divmod(np.flatnonzero((start_m[:, 2] < levels_m) != (end_m[:, 2] < levels_m)), len(start_m))
        from_m, to_m = start_m.T.take(path, 1), end_m.T.take(path, 1)
        share = (levels_m.take(slab) - from_m[2]) / (to_m[2] - from_m[2])
        meets = self.on_slab((from_m + share * (to_m - from_m)).T, slab + 1)
        return path[meets], len(self.segments_m) + slab[meets]


def _by_floor(
    outlines: list[Outline],
    ask: Callable[[Outline, np.ndarray], np.ndarray],
    position_m: np.ndarray,
    floor: np.ndarray | int,
) -> np.ndarray:
    """Ask about positions (..., xy or xyz), each of the outline of its floor (...)."""
    shape, distinct = np.broadcast_shapes(position_m.shape[:-1], np.shape(floor)), dict.fromkeys(outlines)
    if len(distinct) == 1 or np.ndim(floor) == 0:
        answers = ask(outlines[0 if len(distinct) == 1 else int(floor)], position_m)
        return answers if answers.shape == shape else np.broadcast_to(answers, shape).copy()
    xy_m = np.broadcast_to(position_m[..., :2], (*shape, 2)).reshape(-1, 2)
    first_alike = np.array([outlines.index(outline) for outline in outlines])[np.broadcast_to(floor, shape).ravel()]
    answers = np.empty(len(xy_m), ask(outlines[0], xy_m[:0]).dtype)
    for number in np.flatnonzero(np.bincount(first_alike)):
        rows = np.flatnonzero(first_alike == number)
        answers[rows] = ask(outlines[number], xy_m.take(rows, 0))
    return answers.reshape(shape)
