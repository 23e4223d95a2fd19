"""From a DXF or GeoJSON file to the walls of a site file, guessing the layers, their materials and the unit."""

import codecs
import re

import numpy as np
import shapely

from crossfix.fusion_server.editing.drawings import Choices, DrawnWall, DrawnWalls, LayerMaterial
from crossfix.importers.drawings.centre_lines import centre_lines, joined
from crossfix.importers.drawings.geojson import read_geojson
from crossfix.shared.errors import InputError
from crossfix.shared.site.area import MAX_EXTENT_M
from crossfix.shared.site.building import MAX_WALL_SEGMENTS, Material

#: Words in a layer's name, in the national standards' English and a few other languages.
_WALL = re.compile(r"wall|partition|glaz|wand|wände|\bmur|pared|cloison|vägg|vegg", re.IGNORECASE)
_NOT_WALL = re.compile(r"door|furn|dim|text|anno|hatch|patt|grid|iden|opening", re.IGNORECASE)
_MATERIAL_WORDS: dict[Material, str] = {
    "glass": "glas|glaz|window",
    "concrete": "conc|beton",
    "brick": "brick|mason|ext",
    "metal": "metal|steel",
    "wood": "wood|timber",
}
#: A wall that is drawn this thick is taken for masonry, and a thinner one for a partition.
_MASONRY_M = 0.18
#: A drawing that names no unit is in metres if it spans up to the first, in centimetres up to the second, and beyond
#: that in millimetres, which are the commonest. The editor shows the size that results.
_MOST_METRES, _MOST_CENTIMETRES = 400, 5000
#: A drawing that lies further from its origin is on a surveyor's grid, and is moved to the origin.
_FAR_M = 1000.0
#: The WGS 84 ellipsoid: its radius at the equator, and its eccentricity squared.
_RADIUS_M, _ECCENTRICITY_2 = 6_378_137.0, 0.00669438


def read_walls(contents: bytes, choices: Choices) -> DrawnWalls:
    """Read a drawing, and return its walls as centre lines in metres."""
    if not contents:
        raise InputError("the file is empty")
    if re.match(rb"AC10\d\d", contents):
        raise InputError("this is a DWG file: save it as DXF in your CAD program")
    from crossfix.importers.drawings.dxf import read_dxf  # Here, so that a server starts without waiting for ezdxf.

    text = contents.removeprefix(codecs.BOM_UTF8)
    drawing = read_geojson(text) if text.lstrip().startswith((b"{", b"[")) else read_dxf(contents)
    layers = {name: np.array(pieces) for name, pieces in sorted(drawing.layers.items())}
    if not layers:
        raise InputError("the drawing holds no lines")
    if not all(np.isfinite(pieces).all() for pieces in layers.values()):
        raise InputError("the drawing holds a coordinate that is not a number")
    materials = _guess_materials(list(layers)) if choices.materials is None else choices.materials
    chosen = {name: pieces for name, pieces in layers.items() if name in materials}
    points = np.concatenate(list((chosen or layers).values())).reshape(-1, 2)
    unit_m = choices.unit_m or drawing.unit_m or _guess_unit_m(np.ptp(points, axis=0).max())
    scale_m = _metres_per_degree(points[:, 1].mean()) if drawing.geographic else unit_m
    is_far = drawing.geographic or np.abs(points * scale_m).min(axis=0).max() > _FAR_M
    origin = points.min(axis=0) if is_far else 0
    imported: DrawnWalls = {
        "layers": [
            {"name": name, "pieces": len(each), "material": materials.get(name)} for name, each in layers.items()
        ],
        "unit_m": None if drawing.geographic else unit_m,
        "unit_guessed": not (choices.unit_m or drawing.unit_m or drawing.geographic),
        "walls": [],
        "problem": None,
    }
    by_material: dict[LayerMaterial, list[np.ndarray]] = {}
    for name, pieces in chosen.items():
        by_material.setdefault(materials[name], []).append((pieces - origin) * scale_m)
    try:
        imported["walls"] = _walls({material: np.concatenate(parts) for material, parts in by_material.items()})
    except InputError as error:
        imported["problem"] = str(error)
    return imported


def _walls(pieces_m: dict[LayerMaterial, np.ndarray]) -> list[DrawnWall]:
    """Join straight pieces (piece, end, xy), which are given by material, into polylines."""
    if not pieces_m:
        raise InputError("choose the layers that hold walls")
    everything_m = np.concatenate(list(pieces_m.values()))
    if not 1 <= (extent_m := np.ptp(everything_m, axis=(0, 1)).max()) <= MAX_EXTENT_M:
        raise InputError(f"the walls would span {extent_m:,.2f} m; check the unit")
    if len(everything_m) > 2 * MAX_WALL_SEGMENTS:
        raise InputError(f"these layers hold over {2 * MAX_WALL_SEGMENTS:,} straight pieces; choose fewer")
    lines_m, thickness_m = zip(*map(centre_lines, pieces_m.values()), strict=True)
    walls_m = joined(np.concatenate(lines_m), np.concatenate(thickness_m)).round(3) + 0.0
    materials = np.repeat(list(pieces_m), [len(each) for each in lines_m])
    by_thickness = np.where(np.concatenate(thickness_m) >= _MASONRY_M, "brick", "plasterboard")
    materials = np.where(materials == "by thickness", by_thickness, materials)
    walls: list[DrawnWall] = []
    for material in np.unique(materials).tolist():
        own_m = walls_m[materials == material]
        merged = shapely.line_merge(shapely.multilinestrings(shapely.linestrings(own_m))).simplify(0.005)
        lines = [line for line in shapely.get_parts(merged) if line.length]
        walls += [{"line_m": shapely.get_coordinates(line).tolist(), "material": material} for line in lines]
    return walls


def _guess_materials(layers: list[str]) -> dict[str, LayerMaterial]:
    """Take the layers that are named as walls or, if none is, all that are not named as something else."""
    possible = [name for name in layers if not _NOT_WALL.search(name.lower().replace("indoor", ""))]
    return {name: _guess_material(name) for name in [*filter(_WALL.search, possible)] or possible}


def _guess_material(layer: str) -> LayerMaterial:
    named = (material for material, words in _MATERIAL_WORDS.items() if re.search(words, layer, re.IGNORECASE))
    return next(named, "by thickness")


def _guess_unit_m(extent: float) -> float:
    if extent <= _MOST_METRES:
        return 1.0
    return 0.01 if extent <= _MOST_CENTIMETRES else 0.001


def _metres_per_degree(latitude_deg: float) -> np.ndarray:
    """Return (east and north) the scale of the plane that touches the ellipsoid at a latitude."""
    latitude_rad = np.radians(latitude_deg)
    flattening = 1 - _ECCENTRICITY_2 * np.sin(latitude_rad) ** 2
    radii_m = _RADIUS_M * np.array([np.cos(latitude_rad) / flattening**0.5, (1 - _ECCENTRICITY_2) / flattening**1.5])
    return np.radians(radii_m)
