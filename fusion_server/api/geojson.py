"""The site and its tags as GeoJSON (RFC 7946), for a GIS such as QGIS."""

from collections.abc import Iterator
from functools import partial
from typing import Annotated, Any

import numpy as np
import orjson
import shapely
from fastapi import APIRouter, Depends, HTTPException, Response
from shapely.affinity import translate

from crossfix.fusion_server.api.common import View, problems
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.tags import Listed
from crossfix.shared.site import Site
from crossfix.shared.site.world import World

#: A line is straight in degrees for a GIS, and in metres for the site. Over this length they part by under 1 mm.
_LONGEST_PIECE_M = 100.0


class GeoJsonResponse(Response):
    """A FeatureCollection."""

    media_type = "application/geo+json"


router = APIRouter(responses=problems(404))


async def _world(server: View) -> World:
    if server.site.world is None:
        raise HTTPException(404, "the site has no place on the earth: set it in the editor, or give the file a [world]")
    return server.site.world


Placed = Annotated[World, Depends(_world)]


@router.get("/tags.geojson", dependencies=needs("viewer", "live"), response_class=GeoJsonResponse, tags=["tags"])
def tags_as_geojson(world: Placed, page: Listed) -> Response:
    """Give what `/tags` does, with a point for each tag. The site needs a `[world]`."""
    tags = page.pop("tags")
    places_deg = world.to_degrees(np.reshape([(tag["x_m"], tag["y_m"]) for tag in tags], (-1, 2))).tolist()
    features = [
        _feature({"type": "Point", "coordinates": place_deg}, {key: tag[key] for key in tag if key != "raw"})
        | {"id": tag["tag"]}
        for tag, place_deg in zip(tags, places_deg, strict=True)
    ]
    return _collection(features, **page)


@router.get("/site.geojson", dependencies=needs("viewer", "site"), response_class=GeoJsonResponse, tags=["site"])
def site_as_geojson(world: Placed, server: View) -> Response:
    """Give the floors' outlines, and the zones, walls, stairs and anchors. The site needs a `[world]`."""
    shapes_m, properties = zip(*_parts_of(server.site), strict=True)
    shapes_deg = _on_earth(world, list(shapes_m))
    return _collection(
        [
            _feature(None if shape.is_empty else orjson.Fragment(shapely.to_geojson(shape)), own)
            for shape, own in zip(shapes_deg, properties, strict=True)
        ]
    )


def _parts_of(site: Site) -> Iterator[tuple[shapely.Geometry, dict[str, Any]]]:
    """Yield each shape in metres with its properties, in the order in which a map should draw them."""
    building = site.building
    for name, level_m, outline in zip(building.floor_names, building.levels_m.tolist(), building.outlines, strict=True):
        yield outline.shape, {"kind": "floor", "name": name, "floor": name, "level_m": level_m}
    for zone in site.zones:
        yield shapely.Polygon(zone.polygon_m), {"kind": "zone", "name": zone.name, "floor": zone.floor}
    for wall in site.walls:
        floor = wall.floor or building.floor_names[0]
        yield (
            shapely.LineString(wall.line_m),
            {"kind": "wall", "floor": floor, "material": wall.material, "loss_db": wall.loss_db},
        )
    for stairs in site.stairs:
        yield shapely.LineString(stairs.line_m), {"kind": "stairs", "floor": stairs.floor}
    for anchor, floor in zip(site.anchors, site.anchor_floors, strict=True):
        *xy_m, z_m = anchor.position_m
        yield shapely.Point(xy_m), {"kind": "anchor", "name": anchor.id, "floor": floor, "z_m": z_m}


def _on_earth(world: World, shapes_m: list[shapely.Geometry]) -> np.ndarray:
    """Convert shapes as RFC 7946 asks: cut at the antimeridian, and with outer rings anticlockwise."""

    def to_degrees(points_m: np.ndarray) -> np.ndarray:
        places_deg = world.to_degrees(points_m)
        places_deg[:, 0] += 360 * np.rint((world.longitude_deg - places_deg[:, 0]) / 360)  # It runs on past 180.
        return places_deg

    # Being made valid turns a lift into a point, and mends what rounding has made to cross itself.
    make_valid = partial(shapely.make_valid, method="structure")
    shapes = make_valid(shapely.transform(shapely.segmentize(make_valid(shapes_m), _LONGEST_PIECE_M), to_degrees))
    for index in np.flatnonzero((np.abs(shapely.bounds(shapes)[:, ::2]) > 180).any(axis=1)):
        turns = (translate(shapes[index], by_deg) for by_deg in (-360, 0, 360))
        parts = shapely.get_parts([turn.intersection(shapely.box(-180, -90, 180, 90)) for turn in turns])
        shapes[index] = shapely.union_all(parts[shapely.get_dimensions(parts) == shapely.get_dimensions(shapes[index])])
    return shapely.orient_polygons(shapes)


def _feature(geometry: object, properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def _collection(features: list[dict[str, Any]], **members: Any) -> Response:
    return GeoJsonResponse(orjson.dumps({"type": "FeatureCollection", "features": features, **members}))
