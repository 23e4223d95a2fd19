"""Straight pieces, as arrays (piece, end, xy)."""

import numpy as np
import shapely

#: Parallel lines up to this far apart are one wall. No room or door is so narrow.
MAX_THICKNESS_M = 0.55
#: Lengths below this are slips of the pen.
SLIP_M = 0.02


def pieces_of(geometry: shapely.Geometry | np.ndarray) -> np.ndarray:
    """Return the pieces of lines, or of the edges of polygons."""
    parts = shapely.get_parts(geometry)
    is_polygon = shapely.get_dimensions(parts) == 2
    corners, line = shapely.get_coordinates([*parts[~is_polygon], *shapely.get_rings(parts)], return_index=True)
    return np.stack([corners[:-1], corners[1:]], axis=1)[line[:-1] == line[1:]]


def lengths_of(pieces: np.ndarray) -> np.ndarray:
    """(piece,)"""
    return np.linalg.norm(pieces[:, 1] - pieces[:, 0], axis=1)


def directions_of(pieces: np.ndarray) -> np.ndarray:
    """(piece, xy): unit vectors."""
    return (pieces[:, 1] - pieces[:, 0]) / lengths_of(pieces)[:, None]


def cross(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    """Return the cross products (vector,) of vectors (vector, xy). One is positive if `other` points to the left."""
    return one[:, 0] * other[:, 1] - one[:, 1] * other[:, 0]
