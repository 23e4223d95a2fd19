"""Where a site lies on the earth: `[world]` in the site file.

The site's plane is the azimuthal equidistant projection of the WGS 84 ellipsoid about the site's origin. A point's
distance and bearing from the origin are then those of a geodesic, at the poles and across the antimeridian too.
"""

from functools import cache
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from crossfix.shared.errors import InputError
from crossfix.shared.site.schema import Section

if TYPE_CHECKING:
    from pyproj import Geod

#: How far from its origin a site may lie. There the plane stretches lengths by 1 cm in a kilometre.
MAX_REACH_M = 50_000
#: Two known points must be this far apart. The distance on the earth may differ by this much, or by this share.
_MIN_BASELINE_M, _SLACK_M, _SLACK_SHARE = 2.0, 2.0, 0.1

#: What a position gains in a site that has a place in the world.
DEGREE_KEYS = ("latitude_deg", "longitude_deg")

Latitude = Annotated[float, Field(ge=-90, le=90)]
Longitude = Annotated[float, Field(ge=-180, le=180)]


class World(Section):
    """The site's origin in WGS 84, and the direction of +x, clockwise from true north. +y is 90 degrees to its left."""

    latitude_deg: Latitude
    longitude_deg: Longitude
    x_bearing_deg: float = Field(ge=-360, le=360)

    @classmethod
    def through(cls, points_m: np.ndarray, places_deg: np.ndarray) -> "World":
        """Fit two points (point, xy) to their places (point, longitude and latitude). Both take half of any misfit."""
        span_m = points_m[1] - points_m[0]
        bearing_deg, _, earth_m = _ellipsoid().inv(*places_deg.ravel().tolist())
        if min(site_m := float(np.hypot(*span_m)), earth_m) < _MIN_BASELINE_M:
            raise InputError(f"the two points must be at least {_MIN_BASELINE_M:g} m apart, and the further the better")
        if abs(earth_m - site_m) > max(_SLACK_M, _SLACK_SHARE * site_m):
            raise InputError(
                f"the points are {site_m:,.1f} m apart in the site, but {earth_m:,.1f} m on the earth. "
                "Check that latitude comes before longitude, and the drawing's scale"
            )
        x_bearing_deg = (bearing_deg + float(_heading_deg(span_m))) % 360
        at_first = cls(longitude_deg=places_deg[0, 0], latitude_deg=places_deg[0, 1], x_bearing_deg=x_bearing_deg)
        return at_first.with_origin_at(span_m / site_m * (earth_m - site_m) / 2 - points_m[0])

    def to_degrees(self, points_m: np.ndarray) -> np.ndarray:
        """Return the places (point, longitude and latitude) of points (point, xy or xyz), to about a millimetre."""
        return np.column_stack(self._walk_to(points_m)[:2]).round(8)

    def to_metres(self, places_deg: np.ndarray) -> np.ndarray:
        """Return the points (point, xy) at places (point, longitude and latitude)."""
        bearing_deg, _, distance_m = _ellipsoid().inv(*self._origins_deg(len(places_deg)), *places_deg.T.tolist())
        heading_rad = np.radians(self.x_bearing_deg - np.array(bearing_deg))
        return np.column_stack([distance_m * np.cos(heading_rad), distance_m * np.sin(heading_rad)])

    def with_origin_at(self, point_m: np.ndarray) -> "World":
        """Return the world whose origin is at a point (xy,), with parallel axes. North is not quite the same there."""
        (longitude_deg,), (latitude_deg,), (back_deg,) = self._walk_to(point_m[None])
        return World(
            latitude_deg=round(latitude_deg, 10),
            longitude_deg=round(longitude_deg, 10),
            x_bearing_deg=round((back_deg + 180 + float(_heading_deg(point_m))) % 360, 6),
        )

    def _walk_to(self, points_m: np.ndarray) -> tuple[list[float], list[float], list[float]]:
        """Return the longitudes and latitudes of points (point, xy), and the bearings from there back to the origin."""
        bearing_deg, distance_m = self.x_bearing_deg - _heading_deg(points_m), np.hypot(*points_m.T[:2])
        return _ellipsoid().fwd(*self._origins_deg(len(points_m)), bearing_deg.tolist(), distance_m.tolist())

    def _origins_deg(self, count: int) -> tuple[list[float], list[float]]:
        return [self.longitude_deg] * count, [self.latitude_deg] * count


def _heading_deg(points_m: np.ndarray) -> np.ndarray:
    """Return the angles (...) of points (..., xy), anticlockwise from +x."""
    return np.degrees(np.arctan2(points_m[..., 1], points_m[..., 0]))


@cache
def _ellipsoid() -> "Geod":
    from pyproj import Geod  # Here, so that a site without `[world]` never loads it.

    return Geod(ellps="WGS84")
