"""The multi-view paper's public data set (Koutris et al., Zenodo 6303184): one folder of JSON files to a room."""

import codecs
import re
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from crossfix.shared.errors import InputError
from crossfix.shared.reports import POLARIZATIONS, Reports
from crossfix.shared.site import BUILTIN, Site
from crossfix.shared.site.schema import Metres, explain

FILE_NAME = re.compile(r"(tag|anchor)_ml_export_CH(3[789])_([VH])\.json", re.IGNORECASE)
MAX_FILE_BYTES = 1 << 30
#: The L-shaped array, whose pitch the data set does not give: this one was fitted to its phases.
ELEMENTS_M = ((0, 0), (0, 0.046), (0, 0.092), (-0.046, 0), (-0.092, 0))
#: The files do not give the room either. It is taken to reach this far (x, y, z) beyond the anchors and tags.
MARGIN_M = (0.3, 0.3, 0.5)

Phasors = Annotated[list[float], Field(min_length=len(ELEMENTS_M), max_length=len(ELEMENTS_M))]
Decibels = Annotated[float, Field(ge=-1e4, le=1e4)]


class _MultiviewRecord(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    anchor: int


class _AnchorRecord(_MultiviewRecord):
    x_anchor: Metres
    y_anchor: Metres
    z_anchor: Metres
    az_anchor: float
    el_anchor: float
    reference_power: Decibels

    @property
    def table(self) -> dict[str, object]:
        """The anchor as a site file has it."""
        return {
            "id": f"a{self.anchor}",
            "position_m": (self.x_anchor, self.y_anchor, self.z_anchor),
            "yaw_deg": self.az_anchor,
            "pitch_deg": self.el_anchor,
            "array": "board",
        }


class _TagRecord(_MultiviewRecord):
    point: int = Field(ge=0, lt=2**53)
    x_tag: Metres
    y_tag: Metres
    z_tag: Metres
    relative_power: Decibels
    pdda_input_real: Phasors
    pdda_input_imag: Phasors

    @property
    def truth_m(self) -> tuple[float, float, float]:
        return self.x_tag, self.y_tag, self.z_tag


RecordT = TypeVar("RecordT", bound=_MultiviewRecord)


def is_multiview_folder(path: Path) -> bool:
    """Whether a path is a folder with any of the data set's files in it."""
    return path.is_dir() and any(FILE_NAME.fullmatch(file.name) for file in path.iterdir())


def read_multiview(folder: Path) -> tuple[Site, Reports]:
    """Read one room. Each point is one fix of the tag `tag1`, with the point's number as sequence and time."""
    names = [match for file in sorted(folder.iterdir()) if (match := FILE_NAME.fullmatch(file.name))]
    files = {(match[1].lower(), int(match[2]), match[3].upper()): folder / match[0] for match in names}
    anchors: dict[int, dict[str, object]] = {}
    rows: list[tuple[_TagRecord, int, int, float]] = []
    for channel, polarization in sorted({key[1:] for key in files}):
        tag_file, anchor_file = (
            files.get((kind, channel, polarization), folder / f"{kind}_ml_export_CH{channel}_{polarization}.json")
            for kind in ("tag", "anchor")
        )
        reference_dbm = {}
        for anchor in _records(anchor_file, _AnchorRecord):
            reference_dbm[anchor.anchor] = anchor.reference_power
            if anchors.setdefault(anchor.anchor, anchor.table) != anchor.table:
                raise InputError(f"{anchor_file}: anchor {anchor.anchor} has another pose than in an earlier record")
        for number, tag in enumerate(_records(tag_file, _TagRecord), 1):
            if not all(tag.truth_m):
                continue  # A calibration point.
            if tag.anchor not in reference_dbm:
                raise InputError(f"{tag_file}, record {number}: {anchor_file.name} has no anchor {tag.anchor}")
            rssi_dbm = reference_dbm[tag.anchor] + tag.relative_power
            rows.append((tag, channel, POLARIZATIONS.index(polarization), rssi_dbm))
    if not rows:
        raise InputError(f"{folder}: there are no tag records apart from calibration points")

    tags, channels, polarizations, rssis_dbm = zip(*sorted(rows, key=lambda row: row[0].point), strict=True)
    truth_m = np.array([tag.truth_m for tag in tags])
    site = _site(folder, list(anchors.values()), truth_m)
    iq = np.array([tag.pdda_input_real for tag in tags]) + 1j * np.array([tag.pdda_input_imag for tag in tags])
    peak = np.abs(iq).max(axis=1, keepdims=True)
    points = [tag.point for tag in tags]
    return site, Reports.build(
        site,
        len(tags),
        tag="tag1",
        sequence=points,
        time_s=points,
        anchor=[site.anchor_index[f"a{tag.anchor}"] for tag in tags],
        channel=channels,
        polarization=polarizations,
        rssi_dbm=rssis_dbm,
        iq=iq / np.where(peak > 0, peak, 1),
        truth_m=truth_m,
    )


def _records(path: Path, kind: type[RecordT]) -> list[RecordT]:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: a file of this data set may hold at most {MAX_FILE_BYTES >> 20} MB")
        text = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        return TypeAdapter(list[kind]).validate_json(text)  # type: ignore[valid-type]
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except ValidationError as error:
        raise InputError(f"{path}: {explain(error)}") from error


def _site(folder: Path, anchors: list[dict[str, object]], truth_m: np.ndarray) -> Site:
    known_m = np.vstack([truth_m, np.array([anchor["position_m"] for anchor in anchors])])
    low_m, high_m = (known_m.min(axis=0) - MARGIN_M).round(3), (known_m.max(axis=0) + MARGIN_M).round(3)
    area = {
        "min_m": (low_m[0], low_m[1], min(low_m[2], 0)),
        "max_m": tuple(high_m),
        "tag_height_m": (truth_m[:, 2].min(), truth_m[:, 2].max()),
    }
    name, arrays = folder.resolve().name[:64], {"board": {"elements_m": ELEMENTS_M}}
    try:
        return Site.model_validate(
            {"name": name, "model": BUILTIN.name, "area": area, "arrays": arrays, "anchors": anchors}
        )
    except ValidationError as error:
        raise InputError(f"{folder}: {explain(error)}") from error
