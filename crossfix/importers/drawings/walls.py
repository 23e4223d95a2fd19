"""From a drawing or an indoor map to the floors, walls and zones of a site file."""

import codecs
import re
from collections import defaultdict
from itertools import pairwise

import numpy as np
import shapely

from crossfix.fusion_server.editing.drawings import Choices, DrawnLevel, DrawnWalls, DrawnZone, LayerMaterial
from crossfix.importers.drawings.drawing import Drawing, Level, Shape, Transform
from crossfix.importers.drawings.layers import guess_materials
from crossfix.importers.drawings.levels import numbered
from crossfix.importers.drawings.pieces import pieces_of
from crossfix.importers.drawings.placing import place
from crossfix.importers.drawings.spaces import extent_of, outline_m, rooms_of, shafts_m
from crossfix.importers.drawings.wall_lines import walls_of
from crossfix.shared.errors import InputError
from crossfix.shared.site.area import MAX_EXTENT_M
from crossfix.shared.site.building import MAX_WALL_SEGMENTS
from crossfix.shared.site.world import MAX_REACH_M


def read_walls(contents: bytes, choices: Choices) -> DrawnWalls:
    """Read a file, and return its walls as centre lines in metres, with its levels and rooms."""
    drawing = _read(contents)
    if not drawing.layers:
        raise InputError("the drawing holds no lines, or shows none")
    materials = guess_materials(drawing) if choices.materials is None else choices.materials
    materials = {name: material for name, material in sorted(materials.items()) if name in drawing.layers}
    pieces = drawing.pieces_on(*(materials or drawing.layers))
    with np.errstate(over="ignore", invalid="ignore"):  # Absurd coordinates end as a span that is refused.
        placement = place(drawing, pieces, choices)
    imported: DrawnWalls = {
        "layers": [
            {"name": name, "pieces": len(drawing.pieces_on(name)), "material": materials.get(name)}
            for name in sorted(drawing.layers)
        ],
        "unit_m": placement.unit_m,
        "unit_guessed": not (choices.unit_m or drawing.unit_m or placement.world),
        "world": placement.world.model_dump() if placement.world else None,
        "origin_m": placement.origin_m,
        "levels": [],
        "walls": [],
        "zones": [],
        "stairs": [],
        "notes": drawing.notes,
        "problem": None,
    }
    try:
        if not materials:
            raise InputError("choose the layers that hold walls")
        _check_size(drawing, pieces, placement.to_metres)
        _add_levels(imported, drawing, materials, placement.to_metres)
    except InputError as error:
        imported.update({"levels": [], "walls": [], "zones": [], "stairs": [], "problem": str(error)})
    return imported


def _read(contents: bytes) -> Drawing:
    # Here, so that a server starts without waiting for ezdxf and pyproj.
    from crossfix.importers.drawings.geojson import read_geojson, unpacked

    if not contents:
        raise InputError("the file is empty")
    if re.match(rb"AC10\d\d", contents):
        raise InputError("this is a DWG file: save it as DXF in your CAD program")
    if contents.startswith(b"PK"):
        return read_geojson(unpacked(contents))
    if contents.removeprefix(codecs.BOM_UTF8).lstrip().startswith((b"{", b"[")):
        return read_geojson({"": contents})
    from crossfix.importers.drawings.dxf import read_dxf

    return read_dxf(contents)


def _check_size(drawing: Drawing, pieces: np.ndarray, to_metres: Transform) -> None:
    if len(pieces) > 2 * MAX_WALL_SEGMENTS:
        raise InputError(f"these layers hold over {2 * MAX_WALL_SEGMENTS:,} straight pieces; choose fewer")
    with np.errstate(over="ignore", invalid="ignore"):
        points_m = to_metres(pieces.reshape(-1, 2))
        extent_m = np.ptp(points_m, axis=0).max()
    if drawing.to_degrees and (reach_m := np.hypot(*points_m.T).min()) > MAX_REACH_M:
        raise InputError(f"the drawing lies {reach_m / 1000:,.0f} km from where the site has been placed in the world")
    if not 1 <= extent_m <= MAX_EXTENT_M:
        advice = "choose other layers" if drawing.to_degrees else "check the unit"
        raise InputError(f"the walls would span {extent_m:,.2f} m; {advice}")


def _add_levels(
    imported: DrawnWalls, drawing: Drawing, materials: dict[str, LayerMaterial], to_metres: Transform
) -> None:
    """Fill in the levels. Walls and outlines that name none are on each, and such rooms and doors on the ground."""
    named = sorted(filter(None, {*drawing.shapes, *(level for name in materials for level in drawing.layers[name])}))
    levels: list[Level | None] = [*named] or [None]
    ground = min(levels, key=lambda level: abs(level.storey) if level else 0)
    common = _in_metres(drawing.shapes[None], to_metres)
    wells: dict[Level, shapely.Geometry] = {}
    for level in levels:
        own = _in_metres(drawing.shapes[level], to_metres) if level else []
        shapes = own + [shape for shape in common if level == ground or shape.role == "slab"]
        pieces_m: dict[LayerMaterial, list[np.ndarray]] = defaultdict(list)
        for name, material in materials.items():
            if parts := [part for key in dict.fromkeys([level, None]) for part in drawing.layers[name].get(key, ())]:
                pieces_m[material].append(to_metres(np.concatenate(parts).reshape(-1, 2)).reshape(-1, 2, 2))
        slab = extent_of(own if any(shape.role == "slab" for shape in own) else shapes, "slab")
        if slab.is_empty and not (slab := extent_of(shapes, "unit")).is_empty:
            pieces_m["by thickness"].append(pieces_of(slab))  # The outer wall, which open units do not give.
        # A hole in the ground floor's slab would count as outdoors.
        voids = extent_of(shapes if level and level.storey > 0 else [], "void")
        drawn: DrawnLevel = {
            "name": level.name if level else None,
            "storey": level.storey if level else 0,
            "outline_m": outline_m(slab, voids),
        }
        imported["levels"].append(drawn)
        walls = walls_of(pieces_m, shapes, slab)
        zones: list[DrawnZone] = [{"name": name, "polygon_m": corners_m} for name, corners_m in rooms_of(shapes)]
        if level:
            wells[level] = extent_of(own, "stairs")
            walls = [{**wall, "floor": level.name} for wall in walls]
            zones = [{**zone, "floor": level.name} for zone in zones]
        imported["walls"] += walls
        imported["zones"] += zones
    if not imported["walls"]:
        raise InputError("these layers hold no walls")
    for lower, upper in pairwise(wells):
        points_m = shafts_m(wells[lower], wells[upper])
        imported["stairs"] += [{"floor": lower.name, "line_m": [point_m, point_m]} for point_m in points_m]
    for zone, name in zip(imported["zones"], numbered(zone["name"] for zone in imported["zones"]), strict=True):
        zone["name"] = name


def _in_metres(shapes: list[Shape], to_metres: Transform) -> list[Shape]:
    """Convert shapes, and drop those that no site could hold, such as a district in an extract of a map."""
    if not shapes:
        return []
    with np.errstate(over="ignore", invalid="ignore"):
        geometries = shapely.transform([shape.geometry for shape in shapes], to_metres)
        boxes_m = shapely.bounds(geometries)
        is_small = (boxes_m[:, 2:] - boxes_m[:, :2] <= MAX_EXTENT_M).all(axis=1)
    fits = is_small & (np.abs(boxes_m) < MAX_REACH_M).all(axis=1)
    return [shape._replace(geometry=each) for shape, each, kept in zip(shapes, geometries, fits, strict=True) if kept]
