"""What the features of a GeoJSON file stand for: in IMDF, in OpenStreetMap's indoor tags, and in plain exports."""

import re
from typing import Any, NamedTuple

import shapely

from crossfix.importers.drawings.drawing import Drawing, Role, Shape
from crossfix.importers.drawings.levels import label_of, levels_of
from crossfix.importers.drawings.pieces import pieces_of

#: The properties that say what a feature is.
_KIND_KEYS = ("feature_type", "type", "kind", "category", "indoor")
_IMDF_TYPES = {"level", "unit", "opening", "footprint", "venue", "section", "geofence", "fixture", "detail", "kiosk"}
#: IMDF's units whose edges are no walls. Of those, the second lie in the open air.
_OPEN_UNITS = {"walkway", "movingwalkway", "ramp", "steps", "escalator", "platform", "lobby", "opentobelow", "column"}
_OUTDOOR_UNITS = {"unenclosedarea", "road", "vegetation", "terrace", "footbridge", "fieldofplay"}
#: And those that no tag can be in.
_SOLID_UNITS = {"brick", "concrete", "drywall", "glass", "wood", "column", "structure"}
_STAIRS = {"stairs", "staircase", "stairwell", "escalator", "elevator", "lift"}
_ROOMS, _DOORS = {"room", "unit", "space", "zone", "corridor", "area"}, {"door", "opening", "entrance"}


class Feature(NamedTuple):
    """A point, a line or a polygon. Its properties have keys in small letters."""

    geometry: shapely.Geometry
    properties: dict[str, Any]
    #: The name of its file or collection. IMDF that has been through a GIS has no other sign of its type.
    file_kind: str


class _Meaning(NamedTuple):
    layer: str
    #: None if the format does not say.
    is_wall: bool | None
    roles: list[Role]


def drawing_of(features: list[Feature]) -> Drawing:
    """Sort features into layers and levels, and pick out the rooms, openings and outlines."""
    drawing, features = Drawing(), _without_other_buildings(features)
    meanings = [_imdf_meaning(feature) or _plain_meaning(feature) for feature in features]
    # A point that is no door, such as a bench, makes no level.
    kept = [
        (each, meaning)
        for each, meaning in zip(features, meanings, strict=True)
        if each.geometry.length or meaning.roles
    ]
    levels = levels_of([feature.properties for feature, _ in kept], drawing.notes)
    outdoors = {str(each.properties.get("id")) for each in features if each.properties.get("outdoor") is True}
    for ((geometry, properties, _), (layer, is_wall, roles)), own_levels in zip(kept, levels, strict=True):
        if is_wall is not None:
            drawing.is_wall[layer[:100]] = is_wall
        if "room" in roles and _is_stairs(properties):
            roles = [*roles, "stairs"]
        is_outdoors = str(properties.get("level_id")) in outdoors
        for level in own_levels:
            drawing.add(layer, pieces_of(geometry), level)
            for role in roles:
                if role != "unit" or not is_outdoors:
                    drawing.shapes[level].append(_shape(role, geometry, properties))
    return drawing


def _imdf_meaning(feature: Feature) -> _Meaning | None:
    properties, is_area = feature.properties, isinstance(feature.geometry, shapely.Polygon)
    has_levels = "level_id" in properties or "ordinal" in properties
    kind = str(properties.get("feature_type", feature.file_kind if has_levels else "")).lower()
    if kind not in _IMDF_TYPES:
        return None
    if kind == "level":
        return (
            _Meaning("outdoor level", False, [])
            if properties.get("outdoor") is True
            else _Meaning(kind, True, ["slab"] * is_area)
        )
    if kind != "unit" or not is_area:
        return _Meaning(kind, False, ["opening"] * (kind == "opening"))
    category = str(properties.get("category", "unspecified")).split(".")[0]
    roles: list[Role] = ["void"] if category == "opentobelow" else [] if category in _SOLID_UNITS else ["room"]
    if category not in _OUTDOOR_UNITS:
        roles.append("unit")
    return _Meaning(f"unit, {category}", category not in _OPEN_UNITS | _OUTDOOR_UNITS, roles)


def _plain_meaning(feature: Feature) -> _Meaning:
    properties, is_area = feature.properties, isinstance(feature.geometry, shapely.Polygon)
    words = [str(properties[key]) for key in ("layer", *_KIND_KEYS, "material") if key in properties]
    if not words and _is_outdoor_osm(properties) and not _is_building(feature):
        return _Meaning("surroundings", False, [])
    # What does not say what it is may be in a file such as `doors.geojson`.
    kinds = {str(properties[key]).lower() for key in _KIND_KEYS if key in properties}
    kinds = kinds if words else {feature.file_kind.removesuffix("s")} - {"floor", "level"}
    layer, indoor = ", ".join(words) or feature.file_kind or "walls", properties.get("indoor")
    if kinds & _DOORS or (not is_area and properties.get("door", properties.get("entrance")) and "wall" not in kinds):
        return _Meaning(layer if kinds & _DOORS else "door", False, ["opening"])
    if _is_building(feature):
        return _Meaning("building", True, ["slab"])
    if is_area and kinds & {"level", "floor", "outline", "footprint"}:
        return _Meaning(layer, indoor == "level" or None, ["slab"])
    if is_area and (kinds & (_ROOMS | _STAIRS) or ("name" in properties and not words)):
        # OpenStreetMap's rooms have walls, and its corridors and areas have none.
        return _Meaning(layer, None if indoor is None else indoor == "room", ["room"])
    return _Meaning(layer, None, [])


def _is_stairs(properties: dict[str, Any]) -> bool:
    kinds = {str(properties.get(key)).lower() for key in (*_KIND_KEYS, "room", "highway")}
    return properties.get("stairs") == "yes" or not kinds.isdisjoint(_STAIRS)


def _is_outdoor_osm(properties: dict[str, Any]) -> bool:
    keys = ("highway", "railway", "waterway", "landuse", "natural", "leisure", "boundary", "power", "route", "barrier")
    return any(key in properties for key in keys)


def _is_building(feature: Feature) -> bool:
    """Whether it is OpenStreetMap's outline of a building. In other files that key names the building of a room."""
    properties = feature.properties
    is_osm = properties.get("building") == "yes" or re.match(
        r"way/|relation/", str(properties.get("@id", properties.get("id")))
    )
    return (
        bool(is_osm)
        and "building" in properties
        and properties.get("indoor") in (None, "yes")
        and feature.geometry.area > 0
    )


def _without_other_buildings(features: list[Feature]) -> list[Feature]:
    """An extract of OpenStreetMap holds the neighbours too. Keep the buildings that are mapped indoors, if any are."""
    tree = shapely.STRtree([feature.geometry for feature in features if "indoor" in feature.properties])
    return [each for each in features if not (len(tree) and _is_building(each)) or _holds_any(each.geometry, tree)]


def _holds_any(building: shapely.Geometry, tree: shapely.STRtree) -> bool:
    return bool(
        shapely.intersects(shapely.make_valid(building), shapely.centroid(tree.geometries[tree.query(building)])).any()
    )


def _shape(role: Role, geometry: shapely.Geometry, properties: dict[str, Any]) -> Shape:
    if role == "opening":
        width = re.fullmatch(r"(\d(?:\.\d+)?) ?m?", str(properties.get("width")))
        return Shape(role, geometry, width_m=float(width[1])) if width else Shape(role, geometry)
    names = (label_of(properties.get(key)) for key in ("name", "ref", "alt_name", "number"))
    kinds = (label_of(properties.get(key)).split(".")[0] for key in ("category", "room", *_KIND_KEYS[::-1]))
    kind = next((kind.capitalize() for kind in kinds if kind not in ("", "unspecified", "yes")), "Room")
    return Shape(role, geometry, next(filter(None, names), kind))
