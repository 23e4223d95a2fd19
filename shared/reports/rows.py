"""The columns of a recording, in a file or a message, and their conversion to and from reports."""

import difflib
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from crossfix.shared.columns import factorize
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.reports import NO_CHANNEL, NO_SEQUENCE, POLARIZATIONS, Reports
from crossfix.shared.reports.bad_rows import Reject, raise_first
from crossfix.shared.reports.ids import find_id
from crossfix.shared.site import Site

MAX_TAG_LENGTH = 64
#: A larger time is a Unix time in some smaller unit.
MAX_TIME_S = 1e11
TEXT_COLUMNS = ("tag", "anchor", "polarization")
TRUTH_COLUMNS = ("true_x_m", "true_y_m", "true_z_m")
SCALAR_COLUMNS = ("rssi_dbm", "mean_of_s", "azimuth_deg", "elevation_deg", "range_m")
MEASUREMENT_COLUMNS = ("i0", "azimuth_deg", "elevation_deg", "range_m", "rssi_dbm")
NUMBER_COLUMN = re.compile(
    "|".join([r"[iq](0|[1-9]\d?)", "sequence", "time_s", "channel", "from_per_axis", *SCALAR_COLUMNS, *TRUTH_COLUMNS])
)
#: Other words for a column, without a unit. `crossfix import` takes them; a recording that has one is refused.
OTHER_NAMES = {
    "tag": ("tag", "tag_id", "tagid", "tag_name", "beacon", "beacon_id", "asset"),
    "anchor": ("anchor", "anchor_id", "anchorid", "anchor_name", "locator", "locator_id", "receiver", "ap"),
    "sequence": ("sequence", "seq", "seq_no", "sequence_number", "counter", "event_counter"),
    "time_s": ("time", "timestamp", "time_stamp", "t", "ts", "date", "datetime", "date_time", "epoch_time"),
    "channel": ("channel", "ch", "chan"),
    "polarization": ("polarization", "polarisation", "pol"),
    "rssi_dbm": ("rssi", "rss"),
    "azimuth_deg": ("azimuth", "az", "azi", "azim", "aoa_az", "aoa_azimuth"),
    "elevation_deg": ("elevation", "el", "elev", "aoa_el", "aoa_elevation"),
    "range_m": ("range", "distance", "dist"),
    "true_x_m": ("true_x", "gt_x", "x_true", "ref_x"),
    "true_y_m": ("true_y", "gt_y", "y_true", "ref_y"),
    "true_z_m": ("true_z", "gt_z", "z_true", "ref_z"),
}


@dataclass(frozen=True)
class Coded:
    """A column of text, as a list of names and each row's index in it. A name may be unused, or there twice."""

    names: list[str]
    index: np.ndarray

    @staticmethod
    def of(column: "np.ndarray | Coded") -> "Coded":
        """Take str objects (row,), or a column that is coded already."""
        return column if isinstance(column, Coded) else Coded(*factorize(column))

    def map(self, function: Callable[[str], Any], dtype: Any) -> np.ndarray:
        """Return a function of each row's text (row,), calling it once for each name."""
        return np.array(list(map(function, self.names)), dtype).take(self.index)

    def values(self) -> np.ndarray:
        """Return str objects (row,)."""
        return self.map(str, object)


NamedColumns = Mapping[str, Any]  # Coded or str objects (row,) for text, and numbers (row,) for the rest


def is_valid_tag(tag: str) -> bool:
    """Whether a tag id is printable text of a sane length."""
    return 0 < len(tag) <= MAX_TAG_LENGTH and tag.isprintable()


def refuse_misspelt(names: Collection[str]) -> None:
    """Refuse a column that looks meant for a known one that is absent. Ignoring it would change the result."""
    for name in names:
        if (meant := _meant_column(name[:64])) and meant not in names:
            raise InputError(
                f"there is a column {name[:80]!r} but none called {meant!r}: rename it if it is that column in that "
                "unit, or else convert the file with `crossfix import`"
            )


@lru_cache(maxsize=1024)
def _meant_column(name: str) -> str | None:
    if name in TEXT_COLUMNS or NUMBER_COLUMN.fullmatch(name):
        return None
    if re.fullmatch(r"[iq]_0+", name):
        return f"{name[0]}0"
    stems = (name, re.sub(r"_(s|ms|us|ns|m|cm|mm|deg|degrees|rad|db|dbm)$", "", name))
    meant = [column for column, others in OTHER_NAMES.items() if any(stem in others for stem in stems)]
    close = difflib.get_close_matches(name, OTHER_NAMES, n=1, cutoff=0.85)
    return next(iter(meant + close), None)


def key_columns(columns: NamedColumns, reject: Reject = raise_first) -> tuple[Coded, np.ndarray, np.ndarray]:
    """Check and return the tags, sequences (row,) and times (row,)."""
    _require(columns, "tag", "time_s")
    tags = Coded.of(columns["tag"])
    _check(reject, ~tags.map(is_valid_tag, bool), tags, "tag", f"it must be 1 to {MAX_TAG_LENGTH} printable characters")
    time_s = columns["time_s"]
    _check(reject, ~(np.abs(time_s) < MAX_TIME_S), time_s, "time_s", "every row needs a time, in seconds")
    return (
        tags,
        _whole(columns, "sequence", len(time_s), 2**53 - 1, NO_SEQUENCE, reject),
        time_s.astype(float, copy=False),
    )


def reports_from_columns(site: Site, columns: NamedColumns, reject: Reject = raise_first) -> Reports:
    """Check columns (row,) and make uncalibrated reports of them.

    Text columns are coded or hold str objects, with "" for an empty cell; the others hold numbers, with NaN for one.
    A fault in a row goes to `reject`; one in the columns as a whole is raised.
    """
    tags, sequence, time_s = key_columns(columns, reject)
    _require(columns, "anchor")
    rows, ids = len(time_s), Coded.of(columns["anchor"])
    anchor = ids.map(lambda name: _anchor_index(site, name), np.int32)
    if (unknown := anchor < 0).any():
        nearest = suggest(ids.names[ids.index[unknown.argmax()]][:80], site.anchor_ids)
        _check(reject, unknown, ids, "anchor", f"the site has no such anchor, and {nearest}")

    polarization = np.zeros(rows, np.int8)
    if "polarization" in columns:
        names, known = Coded.of(columns["polarization"]), {name: code for code, name in enumerate(POLARIZATIONS)}
        polarization = names.map(lambda name: known.get(name.upper(), -1), np.int8)
        _check(reject, polarization < 0, names, "polarization", "it must be V, H or empty")

    channel = _whole(columns, "channel", rows, 39, NO_CHANNEL, reject).astype(np.int8)
    iq = _phasors(site, columns, anchor, reject)
    if (unset := channel == NO_CHANNEL).any() and "i0" in columns:
        _check(reject, unset & iq.any(axis=1), np.full(rows, np.nan), "channel", "a row with IQ needs one")
    truth_m = np.empty((rows, 3))
    for axis, name in enumerate(TRUTH_COLUMNS):
        truth_m[:, axis] = columns.get(name, np.nan)
        if name in columns:
            _check(reject, np.abs(columns[name]) > 1e7, columns[name], name, "it must be a position in metres")
    scalars = {name: _scalar(columns.get(name), rows) for name in SCALAR_COLUMNS}
    scalars["from_per_axis"] = _whole(columns, "from_per_axis", rows, 1, 0, reject).astype(bool)
    return Reports(tags.values(), sequence, time_s, anchor, channel, polarization, iq=iq, truth_m=truth_m, **scalars)


def _anchor_index(site: Site, name: str) -> int:
    index = site.anchor_index[name] if name in site.anchor_index else find_id(name, site.anchor_ids)
    return -1 if index is None else index


def _require(columns: NamedColumns, *names: str) -> None:
    for name in names:
        if name not in columns:
            raise InputError(f"there is no column {name!r}")


def _check(reject: Reject, wrong: np.ndarray, column: np.ndarray | Coded, name: str, cause: str) -> None:
    def describe(row: int) -> str:
        value = column.names[column.index[row]] if isinstance(column, Coded) else column[row].item()
        return f"{name} is {'empty' if value == '' or value != value else repr(value)[:80]}; {cause}"

    reject(wrong, describe)


def _whole(columns: NamedColumns, name: str, rows: int, limit: int, absent: int, reject: Reject) -> np.ndarray:
    if name not in columns:
        return np.full(rows, absent, np.int64)
    values = columns[name]
    wrong = (values < 0) | (values > np.int64(limit))
    if fractional := values.dtype.kind == "f":
        wrong |= values > np.floor(values)
    _check(reject, wrong, values, name, f"it must be a whole number from 0 to {limit}")
    return (np.where(np.isnan(values) | wrong, absent, values) if fractional else values).astype(np.int64, copy=False)


def _scalar(values: np.ndarray | None, rows: int) -> np.ndarray:
    if values is None:
        return np.full(rows, np.nan, np.float32)
    # Absurd values are outliers, not errors; clipping keeps their squares finite in float32.
    clipped = np.clip(values, np.float32(-1e9), np.float32(1e9)).astype(np.float32, copy=False)
    clipped[np.isinf(values)] = np.nan
    return clipped


def _phasors(site: Site, columns: NamedColumns, anchor: np.ndarray, reject: Reject) -> np.ndarray:
    """Return (row, element), with 0 for an empty pair."""
    given = 1 + max((int(name[1:]) for name in columns if name[0] in "iq" and name[1:].isdigit()), default=-1)
    names = [f"{part}{element}" for element in range(given) for part in "iq"]
    if missing := [name for name in names if name not in columns]:
        raise InputError(f"there is IQ for {given} elements, but no column {missing[0]!r}")
    width = int(site.element_counts.max())
    iq = np.zeros((len(anchor), max(width, given)), np.complex64)
    if not given:
        return iq
    parts = np.array([columns[name] for name in names])  # (part, row)
    if parts.dtype.kind == "f":
        parts = parts.astype(np.result_type(parts, np.float32), copy=False)
        peak = np.abs(parts).max(axis=0)
        if not np.isfinite(peak).all():
            empty = ~np.isfinite(parts)
            parts[np.repeat(empty[::2] | empty[1::2], 2, axis=0)] = 0
            peak = np.abs(parts).max(axis=0)
        # The scale is arbitrary, so rows that float32 could not square are brought near 1.
        extreme = np.flatnonzero((peak > 1e9) | ((peak > 0) & (peak < 1e-3)))
        parts[:, extreme] /= peak[extreme]
    iq.view(np.float32)[:, : 2 * given] = parts.T
    other = np.flatnonzero((site.element_counts != given)[anchor])
    elements, measured = site.element_counts[anchor[other]], iq[other] != 0
    wrong = np.zeros(len(anchor), bool)
    wrong[other] = (measured & ((elements > given)[:, None] | (np.arange(iq.shape[1]) >= elements[:, None]))).any(1)
    reject(
        wrong,
        lambda row: (
            f"there is IQ for {given} elements, but anchor {site.anchor_ids[anchor[row]]!r} has "
            f"{site.element_counts[anchor[row]]} in the site file. Raw CTE samples go in one column, `samples`"
        ),
    )
    return np.ascontiguousarray(iq[:, :width])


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
    columns |= dict(zip(TRUTH_COLUMNS, reports.truth_m.T, strict=True))
    return columns | {"from_per_axis": np.where(reports.from_per_axis, np.float32(1), np.float32(np.nan))}
