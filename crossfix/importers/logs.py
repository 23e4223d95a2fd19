"""What the readers of logs have in common."""

import re
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa

from crossfix.files.cells import seconds
from crossfix.files.chunk import Chunk
from crossfix.joining.rows import Keys, number_fixes
from crossfix.shared.errors import InputError
from crossfix.shared.reports import Reports
from crossfix.shared.reports.bad_rows import BadRows
from crossfix.shared.reports.ids import find_id
from crossfix.shared.site import MAX_ANCHORS, Site
from crossfix.shared.transport.drops import Drops

DEFAULT_TAG = "tag1"
#: A file's kind is told from this much of it.
HEAD_BYTES = 1 << 16
#: Unix times from 2001 to 2096.
_UNIX_S = (1e9, 4e9)
#: A small whole number is not taken for a time: it may be in any unit, or number the line.
_STAMP = re.compile(
    r"\W*(.{0,30}?\d:\d\d:\d\d([.,]\d+)?( ?[AP]M)?(Z|[-+]\d\d:?\d\d)?|\d{10,19}(\.\d+)?\b|\d+\.\d+\b(?!\.))"
)


@dataclass(frozen=True)
class ImportJob:
    """The options of one import, and what it has to tell the user."""

    site: Site
    tag: str | None = None
    anchor: str | None = None
    columns: str | None = None
    time_unit: str | None = None
    length_unit: str | None = None
    clockwise: bool = False
    keep_bursts: bool = False
    same_start: bool = False
    drops: Drops = field(default_factory=lambda: Drops(logged=False))
    notes: list[str] = field(default_factory=list)

    def note(self, text: str) -> None:
        """Tell the user something, once."""
        if text not in self.notes:
            self.notes.append(text)

    def anchor_called(self, name: str) -> int | None:
        """Find an anchor by any spelling of its id."""
        return find_id(name, self.site.anchor_ids)

    def anchors_in(self, text: str) -> list[tuple[int, str]]:
        """Find the ids that stand whole in some text. Return each one's anchor, and the text without it."""
        found, letters = [], _letters(text)
        for anchor, name in enumerate(self.site.anchor_ids):
            if _letters(name) not in letters:  # A table may have a column for each of hundreds of anchors.
                continue
            before = r"\d" if name[0].isdigit() else r"[^\W_]"
            pattern = r"[\W_]".join(map(re.escape, re.split(r"[\W_]", name)))
            if match := re.search(rf"(?<!{before}){pattern}(?![^\W_])", text, re.IGNORECASE):
                found.append((anchor, f"{text[: match.start()]}_{text[match.end() :]}"))
        return found

    def anchor_of_file(self, path: Path) -> int | None:
        """The anchor of a file whose rows name none: `--anchor`, or the one id in its name or else its folder's."""
        if self.anchor is not None:
            return self.site.index_of(self.anchor)
        found = self.anchors_in(path.stem) or self.anchors_in(path.resolve().parent.name)
        return found[0][0] if len(found) == 1 else None


class BadRowCount:
    """Counts the rows of one file that were left out. If they are half of it, the fault is the file's as a whole."""

    def __init__(self, job: ImportJob, *, strict: bool = False) -> None:
        self._job, self._strict = job, strict
        self._good = self._bad = 0
        self._first = ""

    @property
    def skip_lines(self) -> Callable[[int, str], None] | None:
        """What `read_chunks` takes for its `skip`."""
        return None if self._strict else self.skip

    def skip(self, rows: int, fault: str) -> None:
        """Count rows that could not be read at all."""
        self._bad, self._first = self._bad + rows, self._first or fault

    def add(self, chunk: Chunk, bad: BadRows) -> None:
        """Count a chunk's rows."""
        self._good += int((~bad.mask).sum())
        if bad.first:
            self.skip(int(bad.mask.sum()), self._first or chunk.explain(bad.first))

    def report(self) -> None:
        """At the end of the file, tell the user, or refuse it."""
        if self._bad and (self._strict or self._bad >= self._good):
            raise InputError(
                self._first + f" ({self._bad} of its {self._bad + self._good} rows are bad)" * (self._bad > 1)
            )
        self._job.drops.count("malformed", self._bad, self._first)


@lru_cache(maxsize=2 * MAX_ANCHORS)
def _letters(text: str) -> str:
    return re.sub(r"[\W_]", "", text).casefold()


def head_of(path: Path) -> str:
    """Return the start of a file as text, or "" for Parquet."""
    try:
        with path.open(encoding="utf-8-sig", errors="replace") as stream:
            return "" if path.suffix.lower() == ".parquet" else stream.read(HEAD_BYTES)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error


def no_anchor_error(path: Path) -> InputError:
    """Say how to name the anchor of a file."""
    return InputError(
        f"{path}: nothing says which anchor it is from: put the anchor's id in its name, or give --anchor"
    )


def unix_scale(values: np.ndarray) -> float | None:
    """Return what turns Unix times (row,) in seconds, ms, us or ns into seconds; None if they are not Unix times."""
    known = values[np.isfinite(values)]
    typical = np.median(known) if len(known) else 0
    return next((scale for scale in (1, 1e-3, 1e-6, 1e-9) if _UNIX_S[0] <= typical * scale < _UNIX_S[1]), None)


def stamps_to_seconds(path: Path, stamps: list[str]) -> np.ndarray:
    """Read the times with which a logger began lines: dates, Unix times or seconds.

    `stamps` are those of a whole file. A line with no time, or a garbled one, gets NaN.
    """
    found = [match and match[1] for match in map(_STAMP.match, stamps)]
    bad = BadRows(len(found))
    try:
        values = seconds("a line's time", pa.array(found, pa.string()), reject=bad)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error
    if 2 * bad.mask.sum() > len(found):
        raise InputError(f"{path}: {bad.first}")
    return values * (unix_scale(values) or 1)


def numbered(site: Site, reports: Reports) -> Reports:
    """Unwrap the counters that anchors share. All else stays as it was logged, to be joined when it is read."""
    sequence, counted = reports.sequence.copy(), ~reports.is_loose_level
    if counted.any():
        fixes = number_fixes(site, Keys.of(reports if counted.all() else reports[counted]))
        sequence[counted] = np.where(fixes.unwrapped, fixes.sequence, sequence[counted])
    return replace(reports, sequence=sequence)
