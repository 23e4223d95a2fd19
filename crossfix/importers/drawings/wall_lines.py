"""From the lines of one level, in metres, to its walls: each once, of a material, and with gaps for doors."""

import numpy as np
import shapely

from crossfix.fusion_server.editing.drawings import DrawnWall, LayerMaterial
from crossfix.importers.drawings.centre_lines import centre_lines, joined
from crossfix.importers.drawings.drawing import Shape
from crossfix.importers.drawings.gaps import REACH_M, cut, doorways
from crossfix.importers.drawings.pieces import lengths_of

#: A wall that is drawn this thick is taken for masonry, as an outer wall is, and a thinner one for a partition.
_MASONRY_M = 0.18


def walls_of(
    pieces_m: dict[LayerMaterial, list[np.ndarray]], shapes: list[Shape], slab: shapely.Geometry
) -> list[DrawnWall]:
    """Join pieces (piece, end, xy), which are given by material, into polylines. Only an indoor map has `shapes`."""
    if not pieces_m:
        return []
    lines_m, thicknesses_m = zip(*(centre_lines(np.concatenate(parts)) for parts in pieces_m.values()), strict=True)
    walls_m, thickness_m = np.concatenate(lines_m), np.concatenate(thicknesses_m)
    materials = np.repeat(list(pieces_m), [len(each) for each in lines_m])
    if shapes:
        walls_m, source = _without_doubles(walls_m, materials != "by thickness")
        thickness_m, materials = thickness_m[source], materials[source]
    edge = shapely.MultiLineString(list(shapely.get_rings(shapely.get_parts(slab))))
    is_masonry = (thickness_m >= _MASONRY_M) | shapely.dwithin(edge, shapely.points(walls_m.mean(axis=1)), REACH_M)
    materials = np.where(materials == "by thickness", np.where(is_masonry, "brick", "plasterboard"), materials)
    walls_m = joined(walls_m, thickness_m)
    has_length = lengths_of(walls_m) > 0
    walls_m, materials = walls_m[has_length], materials[has_length]
    walls_m, source = cut(walls_m, doorways([shape for shape in shapes if shape.role == "opening"], walls_m))
    walls: list[DrawnWall] = []
    for material in np.unique(materials[source]).tolist():
        own_m = walls_m[materials[source] == material].round(3) + 0.0
        merged = shapely.line_merge(shapely.multilinestrings(shapely.linestrings(own_m))).simplify(0.005)
        lines = [line for line in shapely.get_parts(merged) if line.length]
        walls += [{"line_m": shapely.get_coordinates(line).tolist(), "material": material} for line in lines]
    return walls


def _without_doubles(walls_m: np.ndarray, has_material: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The edge of a room is no second wall beside one whose material the map gives. The result is as that of `cut`."""
    edges, known = np.flatnonzero(~has_material), np.flatnonzero(has_material)
    left_m, edge = cut(walls_m[edges], walls_m[known])
    return np.concatenate([walls_m[known], left_m]), np.append(known, edges[edge])
