"""The keys of a site file that `crossfix calibrate` fits. docs/guides/calibration.md explains them."""

from functools import lru_cache
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from crossfix.shared.site.arrays import Array
from crossfix.shared.site.schema import Metres, Section

Scale = Annotated[float, Field(ge=0.5, le=2)]
Phases = tuple[Annotated[float, Field(ge=-360, le=360)], ...]
#: Coupling is modelled at this many of the shortest offsets between elements: all those of a 4 x 4 array.
MAX_OFFSETS = 48
Share = Annotated[float, Field(ge=-2, le=2)]
Coupling = Annotated[tuple[tuple[Share, Share], ...], Field(max_length=MAX_OFFSETS)]


class AnchorCalibration(Section):
    """How one anchor's reports differ from the truth: reported = scale x true + bias."""

    #: What the anchor's two angles are. Left out, they are what its vendor's format most likely means by them.
    angles: Literal["spherical", "per_axis"] | None = None
    range_bias_m: Metres = 0.0
    range_scale: Scale = 1.0
    azimuth_scale: Scale = 1.0
    elevation_scale: Scale = 1.0
    #: By how much its levels are higher than other gateways'.
    gain_db: float = Field(default=0.0, ge=-60, le=60)
    #: Left and right are swapped, in reported azimuths and in the array.
    mirrored: bool = False
    #: How large the array seems to a wave, against its drawing. It scales `Site.elements_m`, not the reports.
    array_scale: Scale = 1.0
    #: The phase that each element adds to rows with no polarisation, to V rows and to H rows.
    phases_deg: Phases = ()
    phases_v_deg: Phases = ()
    phases_h_deg: Phases = ()
    #: The share (real, imaginary) of another element's signal that an element picks up, for each of `offset_masks`.
    coupling: Coupling = ()
    coupling_v: Coupling = ()
    coupling_h: Coupling = ()

    @property
    def array_factors(self) -> tuple[float, float]:
        """What multiplies the drawn (y, z) of the elements."""
        return (-self.array_scale if self.mirrored else self.array_scale), self.array_scale

    @property
    def describes_board(self) -> bool:
        """Whether it has a scale, phases or coupling for the array."""
        return self.array_scale != 1 or any(getattr(self, key) for key in (*PHASE_KEYS, *COUPLING_KEYS))


#: The keys that hold element phases and coupling, in the order of `crossfix.shared.reports.POLARIZATIONS`.
PHASE_KEYS = ("phases_deg", "phases_v_deg", "phases_h_deg")
COUPLING_KEYS = ("coupling", "coupling_v", "coupling_h")


class ErrorModel(Section):
    """How far the `likelihood` engine trusts a report. A bundle does not depend on it."""

    #: The scales of the errors on a clear path.
    range_m: float = Field(default=0.4, ge=0.005, le=100)
    azimuth_deg: float = Field(default=7.0, ge=0.1, le=60)
    elevation_deg: float = Field(default=10.0, ge=0.1, le=60)
    #: An anchor that also measures range picks out the first path, so its angles' errors are smaller by this factor.
    ranged_angle_factor: float = Field(default=0.42, ge=0.01, le=10)
    #: The chance that a short path is clear, and the length at which that chance has halved.
    clear_share: float = Field(default=0.85, ge=0.01, le=0.999)
    clear_distance_m: float = Field(default=35.0, ge=0.5, le=1e4)
    #: The median length that a blocked path adds to a range, and the share of the distance that comes on top.
    blocked_excess_m: float = Field(default=1.0, ge=0.01, le=100)
    blocked_growth: float = Field(default=0.05, ge=0.001, le=1)
    #: The chance that a report has nothing to do with the tag's place.
    outlier_share: float = Field(default=0.04, ge=1e-4, le=0.9)
    #: For gateways: the scale of a level's error; a tag's level at 1 m, and how far that differs between tags; the
    #: power of the distance with which levels fall; and what multiplies the losses of walls and slabs.
    level_db: float = Field(default=5.0, ge=1, le=30)
    power_dbm: float = Field(default=-56.0, ge=-120, le=20)
    power_spread_db: float = Field(default=10.0, ge=0.5, le=40)
    loss_exponent: float = Field(default=2.0, ge=0.5, le=8)
    wall_loss_factor: float = Field(default=1.0, ge=0, le=4)
    #: Multiplies `radius95_m`, for the errors that all anchors share and no single fix reveals.
    radius_scale: float = Field(default=1.0, ge=0.1, le=20)


class PriorFile(Section):
    """Where tags go, as a survey found."""

    #: A NumPy .npz file, relative to the site file's folder.
    file: str = Field(min_length=1, max_length=1024)
    #: The share of the prior that is spread evenly, so that a tag somewhere new is still found.
    floor: float = Field(default=0.05, ge=0.001, le=1)


@lru_cache(maxsize=64)
def offset_masks(array: Array) -> np.ndarray:
    """Mark (offset, element, other) the pairs at each offset (element less other): by length, then y, then z."""
    elements_m = np.array(array.elements_m)
    y, z = np.round((elements_m[:, None] - elements_m) * 1e4).astype(int).reshape(-1, 2).T
    offsets, index = np.unique(np.column_stack([y * y + z * z, y, z]), axis=0, return_inverse=True)
    return index.reshape(len(elements_m), -1) == np.arange(1, min(len(offsets), MAX_OFFSETS + 1))[:, None, None]


def coupling_matrix(array: Array, coupling: Coupling) -> np.ndarray:
    """Return the matrix (element, element) that turns an ideal array's phasors into this one's, before its phases."""
    shares = (complex(*share) * mask for share, mask in zip(coupling, offset_masks(array), strict=False))
    return sum(shares, np.eye(len(array.elements_m), dtype=complex))


def correction_tables(calibrations: list[AnchorCalibration], arrays: list[Array | None]) -> dict[str, np.ndarray]:
    """Return the corrections that some anchor sets.

    Each is (anchor,) under its key, but "phasors" is (anchor, polarisation, element), and "decoupling" is
    (kind, element, element), into which "coupling_kind" (anchor, polarisation) points. "spherical" and "per_axis" mark
    the anchors that set `angles` so.
    """
    elements = max((len(array.elements_m) for array in arrays if array), default=0)
    tables = {}
    for key in ("range_bias_m", "range_scale", "azimuth_scale", "elevation_scale", "gain_db"):
        values = np.array([getattr(calibration, key) for calibration in calibrations], np.float32)
        if key == "azimuth_scale":
            values[[calibration.mirrored for calibration in calibrations]] *= -1
        if (values != AnchorCalibration.model_fields[key].default).any():
            tables[key] = values
    for angles in {calibration.angles for calibration in calibrations} - {None}:
        tables[str(angles)] = np.array([calibration.angles == angles for calibration in calibrations])
    phases_deg = np.zeros((len(calibrations), len(PHASE_KEYS), elements))
    for row, calibration in zip(phases_deg, calibrations, strict=True):
        for polarization, key in enumerate(PHASE_KEYS):
            given = getattr(calibration, key)
            row[polarization, : len(given)] = given
    if phases_deg.any():
        tables["phasors"] = np.exp(-1j * np.radians(phases_deg)).astype(np.complex64)
    if any(getattr(calibration, key) for calibration in calibrations for key in COUPLING_KEYS):
        tables |= _decoupling_tables(calibrations, arrays, elements)
    return tables


def _decoupling_tables(
    calibrations: list[AnchorCalibration], arrays: list[Array | None], elements: int
) -> dict[str, np.ndarray]:
    """Invert each distinct coupling once. Boards of one make share theirs, so even a large site has few."""
    kinds: dict[tuple[Array | None, Coupling], int] = {}
    kind_of = [
        [kinds.setdefault((array, getattr(calibration, key)), len(kinds)) for key in COUPLING_KEYS]
        for calibration, array in zip(calibrations, arrays, strict=True)
    ]
    matrices = np.zeros((len(kinds), elements, elements), np.complex64)
    for matrix, (array, coupling) in zip(matrices, kinds, strict=True):
        if array is not None:
            matrix[: len(array.elements_m), : len(array.elements_m)] = np.linalg.pinv(coupling_matrix(array, coupling))
    return {"decoupling": matrices, "coupling_kind": np.array(kind_of)}
