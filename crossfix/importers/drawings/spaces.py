"""From the polygons of an indoor map's level, in metres, to a floor's outline and zones."""

import shapely
from pydantic import TypeAdapter, ValidationError

from crossfix.fusion_server.editing.rooms import zone_corners_m
from crossfix.importers.drawings.drawing import Role, Shape
from crossfix.importers.drawings.pieces import MAX_THICKNESS_M, SLIP_M
from crossfix.shared.site.doors import GRID_M
from crossfix.shared.site.outline import Outline, Rings

#: A smaller room is a duct, and a smaller hole in a slab is no courtyard.
_LEAST_M2 = 0.5
_RINGS: TypeAdapter[Rings] = TypeAdapter(Rings)


def extent_of(shapes: list[Shape], role: Role) -> shapely.Geometry:
    """Return what the polygons of a role cover, with the walls between them."""
    polygons = [_repaired(shape.geometry) for shape in shapes if shape.role == role]
    grown = shapely.union_all(shapely.buffer(polygons, MAX_THICKNESS_M / 2, join_style="mitre"))
    return grown.buffer(-MAX_THICKNESS_M / 2, join_style="mitre").simplify(SLIP_M / 4)


def outline_m(slab: shapely.Geometry, voids: shapely.Geometry) -> list[list[list[float]]] | None:
    """Return a floor's `outline_m`, or None if it has no slab or one that a site file cannot hold."""
    if not voids.is_empty:  # A void along an outer wall leaves a sliver, which shrinking removes.
        core = slab.difference(voids).buffer(-MAX_THICKNESS_M / 2, join_style="mitre")
        slab = core.buffer(MAX_THICKNESS_M / 2, join_style="mitre")
    if slab.is_empty:
        return None
    rings_m = [
        (ring_m.round(3) + 0.0).tolist() for ring_m in Outline(slab).rings_m if shapely.Polygon(ring_m).area > _LEAST_M2
    ]
    try:
        _RINGS.validate_python(rings_m)
    except ValidationError:
        return None
    return rings_m


def rooms_of(shapes: list[Shape]) -> list[tuple[str, list[list[float]]]]:
    """Return each room's name and corners. A polygon as thin as a wall is no room."""
    rooms = [
        (shape.name, shapely.set_precision(_repaired(shape.geometry), GRID_M))
        for shape in shapes
        if shape.role == "room"
    ]
    return [
        (name, zone_corners_m(part))
        for name, room in rooms
        for part in shapely.get_parts(room)
        if part.area > _LEAST_M2 and not part.buffer(-MAX_THICKNESS_M / 2).is_empty
    ]


def shafts_m(lower: shapely.Geometry, upper: shapely.Geometry) -> list[list[float]]:
    """Return a point in each place where two levels both have stairs or a lift, given the extents of those."""
    shafts = [part for part in shapely.get_parts(lower.intersection(upper)) if part.area > _LEAST_M2]
    return (shapely.get_coordinates(shapely.point_on_surface(shafts)).round(3) + 0.0).tolist()


def _repaired(polygon: shapely.Geometry) -> shapely.Geometry:
    return shapely.make_valid(polygon, method="structure", keep_collapsed=False)
