"""Reading someone's table in a recording's terms."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from crossfix.files.cells import is_dated
from crossfix.files.chunk import Chunk, label
from crossfix.files.tables import FORMATS, read_chunks
from crossfix.importers.converted import ADVICE, converted_table
from crossfix.importers.levels import heard_dbm, look_like_levels
from crossfix.importers.logs import BadRowCount, ImportJob
from crossfix.importers.roles import ColumnNames, Role
from crossfix.importers.units import refuse_ticks, unit_scale
from crossfix.shared.errors import InputError
from crossfix.shared.reports.bad_rows import BadRows
from crossfix.shared.reports.rows import MEASUREMENT_COLUMNS, TEXT_COLUMNS

_EXAMPLES = {"--columns": "time_ms,tag,-,azimuth,anchor", "--truth-columns": "start,end,x,y"}
_BRACKETS = str.maketrans("[](),;", "      ")


class ForeignTable:
    """A log, or a file of truth, whose columns have been given roles: by the user's `spec`, or else by their names.

    A log's bad rows are counted and left out. Every row of truth was written by hand and matters, so is refused.
    """

    def __init__(self, job: ImportJob, path: Path, spec: str | None, *, truth: bool = False) -> None:
        self.path, self._job, self._truth = path, job, truth
        self._format = (FORMATS | {".json": "jsonl"}).get(path.suffix.lower(), "csv")
        self._count = BadRowCount(job, strict=truth)
        self._converted = converted_table(job, path, self._format, self._count)
        first = self._converted
        if first is None:
            first = next(read_chunks(path, lambda _: False, self._format, self._count.skip_lines), None)
            if first is None:
                self._count.report()
                raise InputError(f"{path}: it has no rows")
            self._count = BadRowCount(job, strict=truth)
        option = "--truth-columns" if truth else "--columns"
        if first.headless and not spec:
            raise InputError(
                f"{path}: {first.no_header}. If each of its {len(first.names)} columns holds one thing throughout, "
                f"name them in order, with - for any to leave out, like this: {option} {_EXAMPLES[option]}"
                + ("" if truth else f". If not, {ADVICE}")
            )
        self.names = first.names
        self.roles, self._date = ColumnNames(job, path, option).assign(first.names, spec)
        self._scales: dict[str, float] = {}
        self._find_levels()
        #: Whether a level is all that it measures.
        self.has_only_levels = {role.column for role in self.roles.values()} & {*MEASUREMENT_COLUMNS, "samples"} == {
            "rssi_dbm"
        }

    def chunks(self) -> Iterator[tuple[Chunk, dict[Role, Any], BadRows]]:
        """Yield rows, with each role's column in a recording's units. The caller adds the bad rows that it finds."""
        wanted = {*self.roles, self._date}.__contains__
        whole = self._converted
        for chunk in [whole] if whole else read_chunks(self.path, wanted, self._format, self._count.skip_lines):
            if not len(chunk):
                continue
            bad = BadRows(len(chunk))
            with chunk.naming_faults():
                values = {
                    role: self._values(chunk, name, role, bad)
                    for name, role in self.roles.items()
                    if name in chunk.columns
                }
            yield chunk, values, bad
            self._count.add(chunk, bad)
        self._count.report()

    def _find_levels(self) -> None:
        """Of the columns that only an anchor's id names, take those for levels that look it, or are a gateway's."""
        unsure = {
            name: role.anchor
            for name, role in self.roles.items()
            if role.anchor is not None and role[:2] == ("range_m", None)
        }
        if not unsure:
            return
        first = self._converted or next(read_chunks(self.path, unsure.__contains__, self._format, lambda *_: None))
        with first.naming_faults():
            columns = {name: first.numbers(name, BadRows(len(first))) for name in unsure if name in first.columns}
        usual = look_like_levels(np.concatenate([[], *columns.values()]))
        for name, anchor in unsure.items():
            own = look_like_levels(columns[name]) if name in columns else None
            if self._job.site.anchors[anchor].is_gateway or (usual if own is None else own):
                self.roles[name] = Role("rssi_dbm", anchor=anchor)

    def _values(self, chunk: Chunk, name: str, role: Role, bad: BadRows) -> Any:
        if role.column in (*TEXT_COLUMNS, "point", "floor"):
            return chunk.texts(name)
        if role.column == "samples":
            cells = chunk.columns[name].to_pylist()
            return [cell.translate(_BRACKETS).split() if isinstance(cell, str) else cell for cell in cells]
        date = self._date if name == "time" else None
        if date or (role.column.endswith("_s") and is_dated(chunk.columns[name])):
            return chunk.seconds(name, bad, date)
        values = chunk.numbers(name, bad)
        if role.column == "rssi_dbm" and (self.has_only_levels or role.anchor is not None):
            return heard_dbm(label(name), values)
        if name not in self._scales and len(known := values[np.isfinite(values)].astype(float)):
            self._scales[name] = unit_scale(self._job, label(name), role, known)
            if role.column == "time_s" and not self._truth:
                refuse_ticks(self._job, name, known, self._scales[name])
        scale = self._scales.get(name, 1) * (-1 if role.column == "azimuth_deg" and self._job.clockwise else 1)
        return values if scale == 1 else values.astype(float) * scale


def by_column(values: Mapping[Role, Any], anchor: int | None = None) -> dict[str, Any]:
    """Pick the columns that hold for every anchor, and those of one."""
    return {role.column: column for role, column in values.items() if role.anchor in (None, anchor)}
