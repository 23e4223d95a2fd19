"""Reports: what anchors measured, and their grouping into fixes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from crossfix.shared.columns import Columns, factorize, row_counts, run_starts
from crossfix.shared.site import Site

NO_SEQUENCE = -1
NO_CHANNEL = -1
#: The names of the codes in `Reports.polarization`.
POLARIZATIONS = ("", "V", "H")
#: `Reports.row_kind` is below this.
ROW_KINDS = 41 * 3 * 8
#: A gateway's level of another anchor has this and that anchor's id as its tag. It is learned from, and not tracked.
ANCHOR_TAG = "anchor:"
#: Bluetooth's levels lie between these. Tables and radios give 100, 0, 127, -127 or -200 where they have none.
LEVELS_DBM = (-127, 0)
_WELL_MIXED = np.int64(0x4F1BBCDCBFA53E0B)  # Any large odd number would do.


@dataclass(frozen=True)
class Reports(Columns):
    """One row per report and polarisation. Every field is (row,) unless it says otherwise; NaN is "not measured"."""

    tag: np.ndarray  # str objects
    sequence: np.ndarray  # int64, or NO_SEQUENCE
    time_s: np.ndarray  # float64
    anchor: np.ndarray  # int32, an index into the site's anchors
    channel: np.ndarray  # int8, or NO_CHANNEL
    polarization: np.ndarray  # int8, an index into POLARIZATIONS
    rssi_dbm: np.ndarray  # float32
    mean_of_s: np.ndarray  # float32: if the level is a mean over many packets, the time that they span
    iq: np.ndarray  # complex64 (row, element), as wide as the site's largest array; 0 is "not measured"
    azimuth_deg: np.ndarray  # float32
    elevation_deg: np.ndarray  # float32
    range_m: np.ndarray  # float32
    truth_m: np.ndarray  # float64 (row, xyz)
    from_per_axis: np.ndarray  # bool: the azimuth was converted from a per-axis angle

    @classmethod
    def build(cls, site: Site, rows: int, **columns: Any) -> Self:
        """Make `rows` reports from columns or single values. What is left out was not measured."""
        layout: dict[str, tuple[Any, Any, tuple[int, ...]]] = {
            "tag": ("", object, ()),
            "sequence": (NO_SEQUENCE, np.int64, ()),
            "time_s": (0, np.float64, ()),
            "anchor": (0, np.int32, ()),
            "channel": (NO_CHANNEL, np.int8, ()),
            "polarization": (0, np.int8, ()),
            "rssi_dbm": (np.nan, np.float32, ()),
            "mean_of_s": (np.nan, np.float32, ()),
            "iq": (0, np.complex64, (int(site.element_counts.max()),)),
            "azimuth_deg": (np.nan, np.float32, ()),
            "elevation_deg": (np.nan, np.float32, ()),
            "range_m": (np.nan, np.float32, ()),
            "truth_m": (np.nan, np.float64, (3,)),
            "from_per_axis": (False, bool, ()),
        }
        for name, (absent, dtype, axes) in layout.items():
            column = np.empty((rows, *axes), dtype)
            column[...] = columns.get(name, absent)
            columns[name] = column
        return cls(**columns)

    def fitted(self, site: Site) -> Self:
        """Make the IQ as wide as the largest array of another revision of the site."""
        width = int(site.element_counts.max())
        return self if self.iq.shape[1] == width else replace(self, iq=np.pad(self.iq, ((0, 0), (0, width)))[:, :width])

    def merged_runs(self, starts: np.ndarray) -> Self:
        """Keep the first of each run of duplicates, with their median range: an anchor may range twice in its turn."""
        first = np.flatnonzero(starts)
        last, range_m = np.append(first[1:], len(self)) - 1, self.range_m[np.lexsort((self.range_m, starts.cumsum()))]
        return replace(self[first], range_m=(range_m[(first + last) // 2] + range_m[(first + last + 1) // 2]) / 2)

    def only_of(self, anchors: np.ndarray) -> Self:
        """Blank what was measured by all but the anchors that are marked (anchor,). Every row stays."""
        return self.only_rows(anchors[self.anchor])

    def only_rows(self, kept: np.ndarray) -> Self:
        """Blank what was measured in all but the rows that are marked (row,)."""
        if kept.all():
            return self
        names = ("rssi_dbm", "azimuth_deg", "elevation_deg", "range_m")
        blanked = {name: np.where(kept, getattr(self, name), np.float32(np.nan)) for name in names}
        return replace(self, iq=self.iq * kept[:, None], **blanked)

    @property
    def has_iq(self) -> np.ndarray:
        """(row,): whether any element was measured."""
        return row_counts(self.iq != 0) > 0

    def usable_iq(self, channels: tuple[int, ...] = ()) -> np.ndarray:
        """Mark (row,) the rows whose IQ says something of a direction, and is on one of `channels` if any are given.

        That takes the phases of two or more elements, and the channel, which gives the wavelength.
        """
        usable = (row_counts(self.iq != 0) >= 2) & (self.channel != NO_CHANNEL)
        if not (finite := np.isfinite(self.iq)).all():
            usable &= finite.all(axis=1)
        return usable & np.isin(self.channel, channels) if channels else usable

    @property
    def has_range_or_azimuth(self) -> np.ndarray:
        """Mark (row,) the rows that hold a range or an azimuth."""
        return np.isfinite(self.range_m) | np.isfinite(self.azimuth_deg)

    @property
    def is_level(self) -> np.ndarray:
        """Mark (row,) the rows that hold a level and nothing that says more, as a gateway's do."""
        levels = np.isfinite(self.rssi_dbm) & ~self.has_range_or_azimuth
        return levels & ~self.has_iq if levels.any() else levels

    @property
    def is_loose_level(self) -> np.ndarray:
        """Mark (row,) the rows with only a level and no counter, which belong to no one packet."""
        uncounted = self.sequence == NO_SEQUENCE
        return uncounted & self.is_level if uncounted.any() else uncounted

    @property
    def row_kind(self) -> np.ndarray:
        """(row,): a code for each row's channel, polarisation and kinds of measurement.

        Two rows of one fix and anchor with the same code are duplicates.
        """
        kind = self.has_iq + 2 * np.isfinite(self.azimuth_deg) + 4 * np.isfinite(self.range_m)
        return ((self.channel.astype(np.int64) + 1) * 3 + self.polarization) * 8 + kind


@dataclass(frozen=True)
class Joined:
    """Reports grouped into fixes: what an engine takes. Rows are in order of fix, anchor and `row_kind`."""

    reports: Reports
    fix: np.ndarray  # (row,): counts from 0 and skips none

    def __len__(self) -> int:
        """The number of fixes."""
        return int(self.fix[-1]) + 1 if len(self.fix) else 0

    def __getitem__(self, fixes: np.ndarray | slice) -> "Joined":
        """Keep the fixes picked by a mask (fix,), indices or a slice. They stay in their order."""
        if isinstance(fixes, slice) and fixes.step is None:
            start, stop = np.searchsorted(self.fix, fixes.indices(len(self))[:2])
            return self.where(slice(start, stop))
        keep = np.zeros(len(self), bool)
        keep[fixes] = True
        return self.where(keep[self.fix])

    def in_order(self, order: np.ndarray) -> "Joined":
        """Put the fixes in another order (fix,), as `np.argsort` gives it."""
        return arrange(self.reports, np.argsort(order)[self.fix])

    def where(self, rows: np.ndarray | slice) -> "Joined":
        """Keep the rows picked by a mask (row,) or a slice. A fix that loses all its rows is gone."""
        return Joined(self.reports[rows], run_starts(self.fix[rows]).cumsum() - 1)

    @staticmethod
    def concat(parts: "list[Joined]") -> "Joined":
        """Join one or more batches end to end. Fixes of different batches never merge."""
        offsets = np.cumsum([0, *map(len, parts[:-1])])
        fix = np.concatenate([part.fix + offset for part, offset in zip(parts, offsets, strict=True)])
        return Joined(Reports.concat([part.reports for part in parts]), fix)

    @cached_property
    def first_row(self) -> np.ndarray:
        """(fix,): where each fix starts."""
        return np.flatnonzero(run_starts(self.fix))

    @property
    def tag(self) -> np.ndarray:
        """(fix,): each fix's tag id."""
        return self.reports.tag[self.first_row]

    @property
    def sequence(self) -> np.ndarray:
        """(fix,): each fix's sequence as its rows gave it. Two fixes of a tag may share one."""
        return self.reports.sequence[self.first_row]

    @property
    def time_s(self) -> np.ndarray:
        """(fix,): the time of the earliest report."""
        return np.minimum.reduceat(self.reports.time_s, self.first_row)

    @property
    def truth_m(self) -> np.ndarray:
        """(fix, xyz): NaN where no row has it."""
        return np.fmax.reduceat(self.reports.truth_m, self.first_row)

    def heard(self, anchors: int) -> np.ndarray:
        """(fix, anchor): who has a row in each fix."""
        heard = np.zeros((len(self), anchors), bool)
        heard[self.fix, self.reports.anchor] = True
        return heard


def arrange(reports: Reports, fix: np.ndarray) -> Joined:
    """Sort rows whose fix (row,) is known, and merge any duplicates."""
    key = (fix * (int(reports.anchor.max(initial=0)) + 1) + reports.anchor) * ROW_KINDS + reports.row_kind
    if (key[1:] > key[:-1]).all():
        return Joined(reports, fix)
    order = np.argsort(key, kind="stable")
    starts = run_starts(key[order])
    return Joined(reports[order] if starts.all() else reports[order].merged_runs(starts), fix[order[starts]])


def join(reports: Reports, tag: np.ndarray | None = None, sequence: np.ndarray | None = None) -> Joined:
    """Group rows by tag and sequence. Fixes come in order of time.

    Codes for the tags (row,) save time. `sequence` (row,) is for rows whose own does not tell their fixes apart.
    """
    sequence = reports.sequence if sequence is None else sequence
    tag = factorize(reports.tag)[1] if tag is None else tag
    runs = np.flatnonzero(run_starts(tag, sequence))  # Sorting runs of rows is quicker than sorting rows.
    order = np.lexsort((sequence[runs], tag[runs]))
    starts = run_starts(tag[runs[order]], sequence[runs[order]])
    time_s = np.minimum.reduceat(np.minimum.reduceat(reports.time_s, runs)[order], np.flatnonzero(starts))
    fix = np.empty(len(runs), np.int64)
    fix[order] = np.argsort(np.argsort(time_s, kind="stable"))[starts.cumsum() - 1]
    return arrange(reports, fix.repeat(np.diff(runs, append=len(reports))))


def group(reports: Reports) -> Joined:
    """Group the rows of a live batch by tag and sequence. Fixes come in order of appearance."""
    starts = run_starts(reports.sequence, reports.tag)
    run, keys = starts.cumsum() - 1, packet_keys(reports.tag[starts], reports.sequence[starts]).tolist()
    if len(set(keys)) == len(keys):  # As a rule, a packet's rows come together.
        return arrange(reports, run)
    numbers: dict[int, int] = {}
    return arrange(reports, np.array([numbers.setdefault(key, len(numbers)) for key in keys])[run])


def packet_keys(tag: np.ndarray, sequence: np.ndarray) -> np.ndarray:
    """Return a number (row,) for each tag (row,) and sequence (row,), which is quicker to look up than the pair.

    It holds only within one process. Python salts a text's hash, and two of 64 bits do not meet by chance.
    """
    return np.fromiter(map(hash, tag.tolist()), np.int64, len(tag)) + sequence * _WELL_MIXED
