"""Reading the lines of a DXF file's model space."""

import io
import logging
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import ezdxf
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
_LINES = {"LINE", "LWPOLYLINE", "POLYLINE", "ARC", "CIRCLE", "ELLIPSE", "SPLINE"}
_BINARY = b"AutoCAD Binary DXF"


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
    except (ezdxf.DXFError, IndexError, TypeError, StopIteration) as error:
        raise InputError(f"this is not a DXF or GeoJSON file, or it is damaged: {error}") from error
    if next(entities, None):
        raise InputError(f"a drawing may have {MAX_PIECES:,} entities; export the walls alone")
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
            yield from _flattened(entity.multi_insert(), layer, depth - 1)
        elif entity.dxftype() in ("INSERT", "MLINE"):
            yield from _flattened(entity.virtual_entities(), layer, depth - 1)


def _corners(entity: Any) -> Iterable[Any]:
    outline = path.make_path(entity)
    if not outline.has_curves:
        return outline.control_vertices()
    return outline.flattening(max(_CURVE_TOLERANCE * outline.bbox().size.magnitude, 1e-9), segments=2)
