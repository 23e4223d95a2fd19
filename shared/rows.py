"""The columns of a recording, in a file or a message, and their conversion to and from reports."""

import re
from collections.abc import Mapping

import numpy as np

from shared.columns import factorize
from shared.errors import InputError, suggest
from shared.reports import NO_CHANNEL, NO_SEQUENCE, POLARIZATIONS, Reports
from shared.site import Site

MAX_TAG_LENGTH = 64
TEXT_COLUMNS = ("tag", "anchor", "polarization")
TRUTH_COLUMNS = ("true_x_m", "true_y_m", "true_z_m")
SCALAR_COLUMNS = ("rssi_dbm", "azimuth_deg", "elevation_deg", "range_m")
NUMBER_COLUMN = re.compile(
    "|".join([r"[iq](0|[1-9]\d?)", "sequence", "time_s", "channel", *SCALAR_COLUMNS, *TRUTH_COLUMNS])
)


class RowError(InputError):
    """A fault in one row, which is counted from 0 within its batch."""

    def __init__(self, row: int, cause: str) -> None:
        super().__init__(cause)
        self.row = row


def is_valid_tag(tag: str) -> bool:
    """Whether a tag id is printable text of a sane length."""
    return 0 < len(tag) <= MAX_TAG_LENGTH and tag.isprintable()


def reports_from_columns(site: Site, columns: Mapping[str, np.ndarray]) -> Reports:
    """Check columns (row,) and make uncalibrated reports of them.

    Text columns hold str objects, with "" for an empty cell; the others hold numbers, with NaN for an empty cell.
    """
    for name in ("tag", "time_s", "anchor"):
        if name not in columns:
            raise InputError(f"there is no column {name!r}")
    rows = len(columns["tag"])
    empty = np.full(rows, np.nan)

    def refuse(wrong: np.ndarray, name: str, cause: str) -> None:
        if wrong.any():
            row = int(wrong.argmax())
            value = columns.get(name, empty)[row : row + 1].tolist()[0]
            raise RowError(
                row, f"{name} is {'empty' if value in ('', None) or value != value else repr(value)[:80]}; {cause}"
            )

    def whole(name: str, limit: int, absent: int) -> np.ndarray:
        values = columns.get(name, empty)
        given = ~np.isnan(values)
        wrong = given & ((values < 0) | (values > limit) | (values != np.floor(values)))
        refuse(wrong, name, f"it must be a whole number from 0 to {limit}")
        return np.where(given, values.astype(np.float64), absent)

    tags, tag = factorize(columns["tag"])
    valid = np.array([is_valid_tag(name) for name in tags], bool)
    refuse(~valid[tag], "tag", f"it must be 1 to {MAX_TAG_LENGTH} printable characters")
    refuse(~np.isfinite(columns["time_s"]), "time_s", "every row needs a time")

    ids, code = factorize(columns["anchor"])
    anchor = np.array([site.anchor_index.get(name, -1) for name in ids], int)[code]
    if unknown := [name for name in ids if name not in site.anchor_index]:
        refuse(anchor < 0, "anchor", f"the site has no such anchor, and {suggest(unknown[0][:80], site.anchor_ids)}")

    polarization = np.zeros(rows, np.int8)
    if "polarization" in columns:
        names, code = factorize(columns["polarization"])
        known = {name: index for index, name in enumerate(POLARIZATIONS)}
        polarization = np.array([known.get(name.upper(), -1) for name in names], np.int8)[code]
        refuse(polarization < 0, "polarization", "it must be V, H or empty")

    channel = whole("channel", 39, NO_CHANNEL)
    iq = _phasors(site, columns, anchor)
    refuse(iq.any(axis=1) & (channel == NO_CHANNEL), "channel", "a row with IQ needs one")
    return Reports.build(
        site,
        rows,
        tag=columns["tag"],
        sequence=whole("sequence", 2**53 - 1, NO_SEQUENCE),
        time_s=columns["time_s"],
        anchor=anchor,
        channel=channel,
        polarization=polarization,
        iq=iq,
        truth_m=np.stack([columns.get(name, empty) for name in TRUTH_COLUMNS], axis=1),
        # Absurd values are outliers, not errors; clipping keeps their squares finite in float32.
        **{name: np.clip(columns[name].astype(float), -1e9, 1e9) for name in SCALAR_COLUMNS if name in columns},
    )


def _phasors(site: Site, columns: Mapping[str, np.ndarray], anchor: np.ndarray) -> np.ndarray:
    """Return (row, element), with 0 for an empty pair."""
    given = 1 + max((int(name[1:]) for name in columns if name[0] in "iq" and name[1:].isdigit()), default=-1)
    names = [f"{part}{element}" for element in range(given) for part in "iq"]
    if missing := [name for name in names if name not in columns]:
        raise InputError(f"there is IQ for {given} elements, but no column {missing[0]!r}")
    width = int(site.element_counts.max())
    iq = np.zeros((len(anchor), max(width, given)), np.complex64)
    if not given:
        return iq
    pairs = np.array([columns[name] for name in names]).T
    if pairs.dtype.kind == "f":
        pairs = np.where(np.isfinite(pairs), pairs, np.nan)
        # The scale is arbitrary, so rows that float32 could not square are brought near 1.
        peak = np.fmax.reduce(np.abs(pairs), axis=1, keepdims=True)
        pairs = pairs / np.where((peak > 1e9) | ((peak > 0) & (peak < 1e-3)), peak, 1)
    iq.view(np.float32)[:, : 2 * given] = pairs
    iq[np.isnan(iq)] = 0
    elements = site.element_counts[anchor]
    wrong = (iq.any(axis=1) & (elements > given)) | ((iq != 0) & (np.arange(iq.shape[1]) >= elements[:, None])).any(1)
    if wrong.any():
        row = int(wrong.argmax())
        name = site.anchor_ids[anchor[row]]
        raise RowError(
            row, f"there is IQ for {given} elements, but anchor {name!r} has {elements[row]} in the site file"
        )
    return iq[:, :width]


def columns_from_reports(site: Site, reports: Reports) -> dict[str, np.ndarray]:
    """Return every column (row,) of a recording, in the form that `reports_from_columns` takes."""
    columns = {
        "tag": reports.tag,
        "sequence": np.where(reports.sequence == NO_SEQUENCE, np.nan, reports.sequence),
        "time_s": reports.time_s,
        "anchor": np.array(site.anchor_ids, object)[reports.anchor],
        "channel": np.where(reports.channel == NO_CHANNEL, np.nan, reports.channel),
        "polarization": np.array(POLARIZATIONS, object)[reports.polarization],
    } | {name: getattr(reports, name) for name in SCALAR_COLUMNS}
    for element, phasor in enumerate(np.where(reports.iq == 0, np.complex64(complex(np.nan, np.nan)), reports.iq).T):
        columns |= {f"i{element}": phasor.real, f"q{element}": phasor.imag}
    return columns | dict(zip(TRUTH_COLUMNS, reports.truth_m.T, strict=True))
