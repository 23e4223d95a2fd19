"""Reading the lines that a DXF file's model space shows."""

import io
import logging
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from ezdxf import path, recover, units
from ezdxf.document import Drawing as Document
from ezdxf.lldxf.const import DXFError, InvalidGeoDataException
from ezdxf.lldxf.tagger import binary_tags_loader
from ezdxf.math import Vec3

from crossfix.importers.drawings.drawing import MAX_PIECES, TOO_LARGE, Drawing
from crossfix.importers.drawings.systems import system_named, to_wgs84
from crossfix.shared.errors import InputError

#: How deep blocks may lie within blocks.
MAX_DEPTH = 16
#: A curve becomes straight pieces that stray from it by this share of its size.
_CURVE_TOLERANCE = 0.001
#: In the drawing's unit. A surveyor's grid in millimetres reaches 1e10, and rounding errors at 1e11 are 1e-5.
_FARTHEST, _MIN_TOLERANCE = 1e11, 1e-4
_LINES = {"LINE", "LWPOLYLINE", "POLYLINE", "ARC", "CIRCLE", "ELLIPSE", "SPLINE"}
_BINARY = b"AutoCAD Binary DXF"
_SURVEY_FOOT_M = 1200 / 3937
#: By their number in the header. ezdxf lacks the microinch, the mil, and the US survey foot, inch, yard and mile.
_UNITS_M = {number: 1 / per_metre for number, per_metre in enumerate(units.METER_FACTOR) if per_metre}
_UNITS_M |= {8: 2.54e-8, 9: 2.54e-5} | {21 + n: feet * _SURVEY_FOOT_M for n, feet in enumerate((1, 1 / 12, 3, 5280))}

#: By layer, straight pieces (piece, end, xyz).
_Layers = dict[str, np.ndarray]


def read_dxf(contents: bytes) -> Drawing:
    """Read lines, polylines, multilines and curves, also from within blocks. Text, hatches and meshes are left."""
    logging.getLogger("ezdxf").setLevel(logging.ERROR)
    try:
        if contents.startswith(_BINARY):
            document = Document.load(binary_tags_loader(contents))
        else:
            document, _ = recover.read(io.BytesIO(contents))
        drawing, flattener = Drawing(_UNITS_M.get(document.units)), _Flattener(document)
        off = {layer.dxf.name.lower() for layer in document.layers if layer.is_off() or layer.is_frozen()}
        with np.errstate(all="ignore"):  # What is not a number is refused when it is added.
            for layer, pieces in flattener.flatten(document.modelspace(), MAX_DEPTH).items():
                if layer.lower() not in off:
                    drawing.add(layer, pieces)
        if flattener.unreadable:
            drawing.notes.append(f"Lines or curves that could not be read, and are left out: {flattener.unreadable}.")
        if geodata := document.modelspace().get_geodata():
            _place(drawing, geodata)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # ezdxf takes a file's numbers on trust, and so fails in many ways.
        raise InputError(f"this is not a DXF or GeoJSON file, or it is damaged: {error}") from error
    return drawing


class _Flattener:
    """Turns entities into pieces. Each block is read once, so that blocks within blocks are counted quickly."""

    def __init__(self, document: Document) -> None:
        self.unreadable = 0
        self._frozen = {layer.dxf.name.lower() for layer in document.layers if layer.is_frozen()} - {"0"}
        self._blocks: dict[str, _Layers] = {}
        #: The pieces that may still be made. One is made again for each block that it lies within.
        self._budget = 4 * MAX_PIECES

    def flatten(self, entities: Iterable[Any], depth: int) -> _Layers:
        """Return what entities show. A frozen layer hides a whole block, while one that is off hides its own lines."""
        if depth == 0:
            raise InputError(f"the drawing's blocks lie over {MAX_DEPTH} deep, or hold themselves")
        found = defaultdict(list)
        for entity in entities:
            kind = entity.dxftype()
            if (
                kind not in (*_LINES, "INSERT", "MLINE")
                or entity.dxf.invisible
                or entity.dxf.layer.lower() in self._frozen
            ):
                continue
            for layer, pieces in self._inserted(entity, depth) if kind == "INSERT" else self._drawn(entity):
                # What is on layer 0 of a block takes the layer on which the block is inserted.
                found[entity.dxf.layer if layer == "0" else layer].append(pieces)
        return {layer: np.concatenate(parts) for layer, parts in found.items()}

    def _inserted(self, insert: Any, depth: int) -> Iterator[tuple[str, np.ndarray]]:
        keys = insert.dxf
        if keys.name not in self._blocks:
            self._blocks[keys.name] = self.flatten(insert.block() or (), depth - 1)
        matrix = np.array(list(insert.matrix44().rows()))
        # An insert may repeat its block in columns and rows.
        counts = (
            max(keys.column_count, 1) if keys.column_spacing else 1,
            max(keys.row_count, 1) if keys.row_spacing else 1,
        )
        steps = Vec3(keys.column_spacing, 0), Vec3(0, keys.row_spacing)
        steps_xyz = [insert.ocs().to_wcs(step.rotate_deg(keys.rotation)).xyz for step in steps]
        for layer, pieces in self._blocks[keys.name].items():
            self._spend(len(pieces) * counts[0] * counts[1])
            origins = matrix[3, :3] + np.indices(counts).reshape(2, -1).T @ steps_xyz
            yield layer, (pieces @ matrix[:3, :3] + origins[:, None, None]).reshape(-1, 2, 3)

    def _drawn(self, entity: Any) -> Iterator[tuple[str, np.ndarray]]:
        if entity.dxftype() == "POLYLINE" and (entity.is_poly_face_mesh or entity.is_polygon_mesh):
            return
        try:
            parts = entity.virtual_entities() if entity.dxftype() == "MLINE" else [entity]
            lines = [np.array([corner.xyz for corner in _corners(part)]) for part in parts if part.dxftype() in _LINES]
        except InputError:
            raise
        except (ArithmeticError, DXFError, IndexError, TypeError, ValueError):
            self.unreadable += 1
            return
        for corners in lines:
            if len(corners) > 1:
                self._spend(len(corners) - 1)
                yield "0", np.stack([corners[:-1], corners[1:]], axis=1)

    def _spend(self, pieces: int) -> None:
        self._budget -= pieces
        if self._budget < 0:
            raise InputError(TOO_LARGE)


def _corners(entity: Any) -> Iterable[Vec3]:
    outline = path.make_path(entity)
    if not outline.has_curves:
        return outline.control_vertices()
    # A curve is halved until it is within the tolerance. That never ends if rounding errors are larger, or with NaN.
    if not all(corner.magnitude < _FARTHEST for corner in outline.control_vertices()):
        raise InputError("the drawing holds a curve whose coordinates are not numbers, or far too large")
    return outline.flattening(max(_CURVE_TOLERANCE * outline.bbox().size.magnitude, _MIN_TOLERANCE))


def _place(drawing: Drawing, geodata: Any) -> None:
    """Take a drawing's geographic location, if it is of the kind that ezdxf reads: a local grid in a metric system."""
    try:
        rows, code = geodata.get_crs_transformation()
        system = system_named(f"EPSG:{code}")
    except (InputError, InvalidGeoDataException):
        system = None
    if system is None or system.axis_info[0].unit_name != "metre":
        drawing.notes.append("The drawing's geographic location cannot be read. Place the site from two known points.")
        return
    matrix, from_system = np.array(list(rows.rows())), to_wgs84(system)
    drawing.to_degrees = lambda points: from_system(points @ matrix[:2, :2] + matrix[3, :2])
