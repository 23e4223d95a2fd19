"""Reading the lines and outlines of a GeoJSON file."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import orjson

from crossfix.importers.drawings.drawing import Drawing
from crossfix.shared.errors import InputError

#: The properties that sort features into layers, as CAD exports, OpenStreetMap and IMDF name them.
_LAYER_KEYS = ("layer", "type", "kind", "category", "indoor", "material", "floor", "level", "level_id")
#: By type of geometry, how deep in its coordinates the polylines lie.
_NESTING = {"LineString": 0, "MultiLineString": 1, "Polygon": 1, "MultiPolygon": 2}
#: Coordinates that span less than this are degrees: no building is so small in metres, and 0.1 degrees are 11 km.
_MOST_DEGREES = 0.1
#: Web Mercator's metres are true only at the equator.
_MERCATOR = re.compile(r"3857|900913")
_EQUATOR_RADIUS_M = 6_378_137.0
#: This many radii north is the pole, to within rounding. Far beyond it, sinh overflows.
_POLE = 40


def read_geojson(contents: bytes) -> Drawing:
    """Read a collection, a feature or a geometry, in longitude and latitude or in a plane."""
    drawing = Drawing()
    try:
        document = orjson.loads(contents)
        is_mercator = _MERCATOR.search(str(document.get("crs")))
        for layer, corners in _polylines(document, "walls"):
            drawing.add(layer, _from_mercator(corners) if is_mercator else corners)
    except InputError:
        raise
    except orjson.JSONDecodeError as error:
        raise InputError(f"the GeoJSON file is damaged: {error}") from error
    except (AttributeError, IndexError, KeyError, RecursionError, TypeError, ValueError) as error:
        raise InputError("this is JSON, but not GeoJSON: it needs features with a geometry of lines") from error
    points = np.reshape([piece for pieces in drawing.layers.values() for piece in pieces], (-1, 2))
    if len(points):
        drawing.geographic = (np.abs(points) <= [180, 90]).all() and np.ptp(points, axis=0).max() < _MOST_DEGREES
    return drawing


def _polylines(item: dict[str, Any], layer: str) -> Iterator[tuple[str, Any]]:
    kind = item["type"]
    if kind == "Feature" and item.get("geometry"):
        properties = {key.lower(): value for key, value in (item.get("properties") or {}).items()}
        words = [
            f"{key} {value}" if key.startswith(("floor", "level")) else str(value)
            for key in _LAYER_KEYS
            if (value := properties.get(key)) is not None
        ]
        yield from _polylines(item["geometry"], ", ".join(words) or layer)
    elif kind in ("FeatureCollection", "GeometryCollection"):
        for part in item["features" if kind == "FeatureCollection" else "geometries"]:
            yield from _polylines(part, layer)
    elif kind in _NESTING:
        lines = [item["coordinates"]]
        for _ in range(_NESTING[kind]):
            lines = [line for group in lines for line in group]
        yield from ((layer, line) for line in lines)


def _from_mercator(corners_m: Any) -> list[list[float]]:
    east, north = np.array(corners_m, float)[:, :2].T / _EQUATOR_RADIUS_M
    return np.degrees([east, np.arctan(np.sinh(north.clip(-_POLE, _POLE)))]).T.tolist()
