"""The shapes of a site's zones, indexed so that a look-up costs the same for three zones as for thousands."""

import math
from collections.abc import Iterable

import numpy as np
import shapely

from crossfix.shared.errors import InputError
from crossfix.shared.site import Site

#: Names of zones, in the site file's order.
Names = tuple[str, ...]

#: A zone that reaches no further than this past a building's outline is only drawn loosely, and is wholly on one side.
_LOOSE_M = 0.5
_SAMPLES = 64
_GOLDEN_ANGLE_RAD = np.pi * (3 - np.sqrt(5))
_RADII = np.sqrt(-2 * np.log((np.arange(_SAMPLES) + 0.5) / _SAMPLES))
_TURNS_RAD = _GOLDEN_ANGLE_RAD * np.arange(_SAMPLES)
#: (xy, sample): a spiral of points that each stand for an equal share of a unit Gaussian.
_UNIT_GAUSSIAN = _RADII * np.array([np.cos(_TURNS_RAD), np.sin(_TURNS_RAD)])


class ZoneMap:
    """Answers where points lie among the zones. It knows nothing of tags.

    Zones are kept in layers: first the indoors of each floor, then its outdoors. A yard is in the latter only, and a
    dock that straddles a door is in both.
    """

    def __init__(self, site: Site) -> None:
        self.names = [zone.name for zone in site.zones]
        self._index = {name: index for index, name in enumerate(self.names)}
        self._polygons = np.array([shapely.Polygon(zone.polygon_m) for zone in site.zones], object)
        for name, polygon in zip(self.names, self._polygons, strict=True):
            if not polygon.is_valid:
                raise InputError(
                    f"zone {name!r} is not a simple polygon: {shapely.is_valid_reason(polygon)}. "
                    "List its corners in order around the outline, which must not cross or touch itself"
                )
        self._borders = shapely.boundary(self._polygons)
        shapely.prepare(self._polygons)
        #: (zone,): half the width of a strip, or a quarter of a square's.
        self._thickness_m = shapely.area(self._polygons) / shapely.length(self._polygons)
        self._building = building = site.building
        on_floor = np.array([[zone.floor in (None, n) for zone in site.zones] for n in building.floor_names], bool)
        sides = {outline: self._sides(outline.shape) for outline in set(building.indoors)}
        #: (layer, zone)
        self._in_layer = np.vstack(np.stack([sides[outline] for outline in building.indoors], axis=1) & on_floor)
        #: By layer: the indices of its zones, and their tree.
        self._trees = [(np.flatnonzero(here), shapely.STRtree(self._polygons[here])) for here in self._in_layer]

    def _sides(self, indoors: shapely.Geometry) -> np.ndarray:
        """Mark (indoors and outdoors, zone) where each zone lies."""
        wider, narrower = shapely.buffer(indoors, [_LOOSE_M, -_LOOSE_M], join_style="mitre")
        outdoors = ~shapely.covers(wider, self._polygons) | ~shapely.intersects(indoors, self._polygons)
        return np.array([~outdoors | shapely.intersects(narrower, self._polygons), outdoors])

    def layer_of(self, position_m: np.ndarray) -> np.ndarray:
        """Return the layers (point,) of positions (point, xyz)."""
        building = self._building
        return building.floor_at(position_m) + len(building.floor_names) * ~building.inside(position_m)

    def holding(self, position_m: np.ndarray) -> list[Names]:
        """Return the zones that hold each position (point, xyz)."""
        return self.around(position_m[:, :2], self.layer_of(position_m), np.zeros(len(position_m)))[0]

    def in_order(self, names: Iterable[str]) -> Names:
        """Return those of some names that the site has."""
        return tuple(sorted((name for name in names if name in self._index), key=self._index.__getitem__))

    def in_layer(self, names: Names, layer: int) -> Names:
        """Return those of some zones that reach a layer."""
        return tuple(name for name in names if self._in_layer[layer, self._index[name]])

    def around(self, xy_m: np.ndarray, layer: np.ndarray, margin_m: np.ndarray) -> tuple[list[Names], list[Names]]:
        """Return the zones that hold each point (point, xy) in its layer (point,), and those whose border is near.

        Near is within a margin (point,), but less in a narrow zone, whose middle must be clear of its border.
        """
        boxes = shapely.box(*(xy_m - margin_m[:, None]).T, *(xy_m + margin_m[:, None]).T)
        pairs = [np.empty((2, 0), int)]
        for number in set(layer.tolist()):
            (zones, tree), points = self._trees[number], np.flatnonzero(layer == number)
            point, zone = tree.query(boxes[points])
            pairs.append(np.array([points[point], zones[zone]]))
        point, zone = np.concatenate(pairs, axis=1)
        by_zone = np.argsort(zone, kind="stable")
        point, zone = point[by_zone], zone[by_zone]
        holds = shapely.intersects_xy(self._polygons[zone], *xy_m[point].T)
        distance_m = shapely.distance(self._borders[zone], shapely.points(xy_m[point]))
        near = distance_m < np.minimum(margin_m[point], 0.8 * self._thickness_m[zone])
        return self._by_point(len(xy_m), point[holds], zone[holds]), self._by_point(len(xy_m), point[near], zone[near])

    def chance(self, name: str, xy_m: np.ndarray, covariance_m2: np.ndarray) -> float:
        """Return the share of a Gaussian, (xy,) and (xy, xy), that lies in a zone."""
        (xx_m2, xy_m2), (_, yy_m2) = covariance_m2.tolist()
        slant_m = xy_m2 / (deviation_m := math.sqrt(xx_m2 + 1e-9))
        cholesky_m = np.array([[deviation_m, 0], [slant_m, math.sqrt(max(yy_m2 + 1e-9 - slant_m**2, 0))]])
        x_m, y_m = xy_m[:, None] + cholesky_m @ _UNIT_GAUSSIAN
        return np.count_nonzero(shapely.intersects_xy(self._polygons[self._index[name]], x_m, y_m)) / _SAMPLES

    def cannot_rule_out(self, name: str, xy_m: np.ndarray, radius95_m: float) -> bool:
        """Say whether a position's circle is wider than a zone, and reaches it."""
        return bool(radius95_m > 2 * self._thickness_m[self._index[name]]) and self.reaches(name, xy_m, radius95_m)

    def reaches(self, name: str, xy_m: np.ndarray, radius_m: float) -> bool:
        """Say whether a circle touches a zone, on whichever floor."""
        return bool(shapely.dwithin(self._polygons[self._index[name]], shapely.Point(xy_m), radius_m))

    def _by_point(self, points: int, point: np.ndarray, zone: np.ndarray) -> list[Names]:
        names: list[Names] = [()] * points
        for row, index in zip(point.tolist(), zone.tolist(), strict=True):
            names[row] += (self.names[index],)
        return names
