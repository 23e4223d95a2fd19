"""Reading the lines of a DXF file's model space."""

import io
import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from ezdxf import path, recover, units
from ezdxf.document import Drawing as Document
from ezdxf.enums import InsertUnits
from ezdxf.lldxf.tagger import binary_tags_loader

from crossfix.importers.drawings.drawing import MAX_PIECES, Drawing
from crossfix.shared.errors import InputError

#: How deep blocks may lie within blocks.
MAX_DEPTH = 16
#: A curve becomes straight pieces that stray from it by this share of its size.
_CURVE_TOLERANCE = 0.01
#: In the drawing's unit. A surveyor's grid in millimetres reaches 1e10, and rounding errors at 1e11 are 1e-5.
_FARTHEST, _LEAST_TOLERANCE = 1e11, 1e-4
_LINES = {"LINE", "LWPOLYLINE", "POLYLINE", "ARC", "CIRCLE", "ELLIPSE", "SPLINE"}
_BINARY = b"AutoCAD Binary DXF"
_TOO_MANY = f"a drawing may have {MAX_PIECES:,} entities; export the walls alone"


def read_dxf(contents: bytes) -> Drawing:
    """Read lines, polylines, multilines and curves, also from within blocks. Text, hatches and dimensions are left."""
    logging.getLogger("ezdxf").setLevel(logging.ERROR)
    try:
        if contents.startswith(_BINARY):
            document = Document.load(binary_tags_loader(contents))
        else:
            document, _ = recover.read(io.BytesIO(contents))
        unit = InsertUnits(document.units)
        drawing = Drawing(units.conversion_factor(unit, InsertUnits.Meters) if unit else None)
        entities = _flattened(document.modelspace(), "0", MAX_DEPTH)
        for layer, entity in islice(entities, MAX_PIECES):
            if entity.dxftype() in _LINES and not getattr(entity, "is_poly_face_mesh", False):
                drawing.add(layer, _corners(entity))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # ezdxf takes a file's numbers on trust, and so fails in many ways.
        raise InputError(f"this is not a DXF or GeoJSON file, or it is damaged: {error}") from error
    if next(entities, None):
        raise InputError(_TOO_MANY)
    return drawing


def _flattened(entities: Iterable[Any], outer_layer: str, depth: int) -> Iterator[tuple[str, Any]]:
    """Yield every entity with its layer. One on layer 0 of a block takes the layer on which the block is inserted."""
    if depth == 0:
        raise InputError(f"the drawing's blocks lie over {MAX_DEPTH} deep, or hold themselves")
    for entity in entities:
        own_layer = entity.dxf.layer if entity.dxf.is_supported("layer") else "0"
        layer = outer_layer if own_layer == "0" else own_layer
        yield layer, entity
        if entity.dxftype() == "INSERT" and entity.mcount > 1:
            if entity.mcount > MAX_PIECES:
                raise InputError(_TOO_MANY)
            yield from _flattened(entity.multi_insert(), layer, depth - 1)
        elif entity.dxftype() in ("INSERT", "MLINE"):
            yield from _flattened(entity.virtual_entities(), layer, depth - 1)


def _corners(entity: Any) -> Iterable[Any]:
    outline = path.make_path(entity)
    if not outline.has_curves:
        return outline.control_vertices()
    # A curve is halved until it is within the tolerance. That never ends if rounding errors are larger, or with NaN.
    if not all(corner.magnitude < _FARTHEST for corner in outline.control_vertices()):
        raise InputError("the drawing holds a curve whose coordinates are not numbers, or far too large")
    return outline.flattening(max(_CURVE_TOLERANCE * outline.bbox().size.magnitude, _LEAST_TOLERANCE), segments=2)
