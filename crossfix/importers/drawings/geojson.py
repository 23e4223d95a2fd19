"""Reading a GeoJSON file, or a zip archive of them such as an IMDF delivery."""

import codecs
import io
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import PurePosixPath
from typing import Any

import numpy as np
import orjson
import shapely

from crossfix.importers.drawings.drawing import MAX_PIECES, TOO_LARGE, Drawing
from crossfix.importers.drawings.indoor_maps import Feature, drawing_of
from crossfix.importers.drawings.pieces import lengths_of
from crossfix.importers.drawings.systems import system_named, to_wgs84
from crossfix.shared.errors import InputError

MAX_UNPACKED_BYTES, MAX_FILES = 128 << 20, 1000
#: In degrees most lines are shorter than the first (500 m), or all lie within the second. In metres neither is so.
_LONGEST_LINE_DEG, _WIDEST_DEG = 0.005, 1.0
_SHAPES = {"Point": shapely.Point, "LineString": shapely.LineString}


def read_geojson(files: dict[str, bytes]) -> Drawing:
    """Read collections, features or geometries, by file name. A file that came alone has the name ""."""
    features: list[Feature] = []
    systems = set()
    for name, contents in files.items():
        place = f"{name}: " if name else ""
        try:
            document = orjson.loads(contents.removeprefix(codecs.BOM_UTF8))
            kind = PurePosixPath(name).stem or str(document.get("name", ""))
            features += _features(document, {}, kind.lower())
            systems.add(_system_name(document.get("crs")))
        except orjson.JSONDecodeError as error:
            raise InputError(f"{place}the GeoJSON file is damaged: {error}") from error
        except (AttributeError, LookupError, RecursionError, TypeError, ValueError, shapely.GEOSException) as error:
            raise InputError(f"{place}this is JSON, but not GeoJSON: it needs features with a geometry") from error
    if shapely.get_num_coordinates([feature.geometry for feature in features]).sum() > 2 * MAX_PIECES:
        raise InputError(TOO_LARGE)
    system, *others = {system_named(name) for name in systems}
    if not all(system.equals(other, ignore_axis_order=True) for other in others):
        raise InputError("the archive's files are in different coordinate systems; import them one by one")
    drawing = drawing_of(features)
    # GeoJSON is in degrees unless it says otherwise, yet exports from CAD are in metres and do not say so.
    if system.is_projected or (drawing.layers and _are_degrees(drawing.pieces_on(*drawing.layers))):
        drawing.to_degrees = to_wgs84(system)
    return drawing


def unpacked(archive: bytes) -> dict[str, bytes]:
    """Return the GeoJSON files in a zip archive, by name. IMDF's manifest and the hidden files of macOS are left."""
    try:
        with zipfile.ZipFile(io.BytesIO(archive)) as opened:
            names = {member: PurePosixPath(member.filename.lower()) for member in opened.infolist()}
            members = [
                member
                for member, name in names.items()
                if name.suffix in (".geojson", ".json") and name.stem != "manifest" and not name.name.startswith(".")
            ]
            if len(members) > MAX_FILES or sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
                raise InputError(f"an archive may hold {MAX_FILES:,} GeoJSON files, of {MAX_UNPACKED_BYTES >> 20} MB")
            files = {member.filename: opened.open(member).read(member.file_size) for member in members}
    except InputError:
        raise
    except (EOFError, OSError, RuntimeError, ValueError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"the zip archive cannot be read: {error}") from error
    if not files:
        raise InputError("the archive holds no GeoJSON file. Unpack a DXF file, and save a shapefile as GeoJSON")
    return dict(sorted(files.items()))


def _features(item: dict[str, Any], properties: dict[str, Any], file_kind: str) -> Iterator[Feature]:
    kind = item["type"]
    if kind == "Feature":
        # Exports of OpenStreetMap may hold their tags one table deeper. IMDF has its type and id beside the properties.
        own = item.get("properties") or {}
        own = own | own["tags"] if isinstance(own.get("tags"), dict) else own
        own = own | {key: item[key] for key in ("id", "feature_type") if key in item}
        if item.get("geometry"):
            known = {key.lower(): value for key, value in own.items() if value not in (None, "")}
            yield from _features(item["geometry"], known, file_kind)
    elif kind in ("FeatureCollection", "GeometryCollection"):
        for part in item["features" if kind == "FeatureCollection" else "geometries"]:
            yield from _features(part, properties, file_kind)
    else:
        for coordinates in item["coordinates"] if kind.startswith("Multi") else [item["coordinates"]]:
            if (geometry := _geometry(kind.removeprefix("Multi"), coordinates)) is not None:
                yield Feature(geometry, properties, file_kind)


def _geometry(kind: str, coordinates: Any) -> shapely.Geometry | None:
    """Return None for one with too few corners, of which exports hold many."""
    lines = {"Point": [[coordinates]], "LineString": [coordinates], "Polygon": coordinates}[kind]
    corners = [np.array([(float(corner[0]), float(corner[1])) for corner in line if corner]) for line in lines]
    if kind == "Polygon" and (rings := [ring for ring in corners if len(ring) > 2]):
        return shapely.Polygon(rings[0], rings[1:])
    if corners and len(corners[0]) > (kind != "Point"):
        return _SHAPES.get(kind, shapely.LineString)(corners[0])
    return None


def _system_name(declared: Any) -> str:
    """Read the member `crs`, of the GeoJSON of 2008."""
    match declared:
        case None:
            return "OGC:CRS84"
        case {"properties": {"name": name}} | {"properties": {"href": name}}:
            return str(name)
        case {"properties": {"code": code}}:
            return f"EPSG:{code}"
    return str(declared)


def _are_degrees(pieces: np.ndarray) -> bool:
    if not (np.abs(pieces) <= [360, 90]).all():
        return False
    pieces = (pieces - pieces[0, 0] + 180) % 360  # So that lines across the antimeridian are short.
    return bool(np.median(lengths_of(pieces)) < _LONGEST_LINE_DEG or np.ptp(pieces, axis=(0, 1)).max() < _WIDEST_DEG)
