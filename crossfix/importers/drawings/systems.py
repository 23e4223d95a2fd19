"""The coordinate systems that files declare."""

import re

import numpy as np
from pyproj import CRS, Transformer
from pyproj.exceptions import ProjError

from crossfix.importers.drawings.drawing import Transform
from crossfix.shared.errors import InputError

#: An authority, perhaps a version, and a code: in `EPSG:2263`, or in a URN or URL of the OGC.
_CODE = re.compile(r"\b(EPSG|ESRI|IGNF|OGC(?!:def))[:/]+(?:[\d.]+[:/])?(\w+)", re.IGNORECASE)


def system_named(name: str) -> CRS:
    """Look a system up by its code. Other definitions are refused, since they may name files."""
    try:
        if found := _CODE.search(name):
            code = found[2].upper()
            system = CRS.from_authority("ESRI" if re.fullmatch(r"10\d{4}", code) else found[1].upper(), code)
            if system.is_projected or system.is_geographic:
                return system
    except ProjError:
        pass
    raise InputError(f"the coordinate system {name[:100]!r} is unknown; save the file in WGS 84 (EPSG:4326)")


def to_wgs84(system: CRS) -> Transform:
    """Return the way from a system's points (point, east and north) to places (point, longitude and latitude)."""
    try:
        transformer = Transformer.from_crs(system, "EPSG:4326", always_xy=True)
    except ProjError as error:
        raise InputError(f"{system.name} cannot be converted; save the file in WGS 84 (EPSG:4326)") from error

    def transform(points: np.ndarray) -> np.ndarray:
        places_deg = np.column_stack(transformer.transform(*points.T.tolist()))
        if not (np.abs(places_deg) <= [360, 90]).all():
            raise InputError(f"the file declares the system {system.name}, but its coordinates lie outside that")
        return places_deg

    return transform
