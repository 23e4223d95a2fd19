"""Working out what each column of someone's table holds, and in which unit."""

import difflib
import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from crossfix.importers.logs import ImportJob, unix_scale
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.files.cells import is_dated
from crossfix.shared.files.tables import FORMATS, Chunk, plain_name, read_chunks
from crossfix.shared.reports.rows import OTHER_NAMES, TEXT_COLUMNS, TRUTH_COLUMNS

TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
LENGTH_UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001}
ANGLE_UNITS = {"deg": 1.0, "degrees": 1.0, "rad": 180 / np.pi}
SKIP = ("", "skip")

_WORDS = OTHER_NAMES | {
    "point": ("point", "point_id", "point_name", "location", "position_id", "stop"),
    "start_s": ("start", "start_time", "t_start", "time_start", "from", "begin"),
    "end_s": ("end", "end_time", "t_end", "time_end", "to", "until", "stop_time"),
    **{column: (*OTHER_NAMES[column], column[5], f"tag_{column[5]}", f"pos_{column[5]}") for column in TRUTH_COLUMNS},
}
_COLUMN_OF_WORD = {word: column for column, words in _WORDS.items() for word in words}
_UNITS = {"s": TIME_UNITS, "m": LENGTH_UNITS, "deg": ANGLE_UNITS, "dbm": {"dbm": 1.0, "db": 1.0}}
#: Leaving out one of these would change the positions without a sign.
_VITAL = ("tag", "sequence", "azimuth_deg", "elevation_deg", "range_m")


class Role(NamedTuple):
    """What a column holds."""

    column: str  # as a recording calls it
    scale: float | None = None  # to the recording's unit, if the name gives one
    anchor: int | None = None  # if the table has a column for each anchor


def role_of(name: str) -> Role | None:
    """Read a plain name such as azimuth, distance_mm or timestamp_ms."""
    if match := re.fullmatch(r"([iq])_?(\d\d?)", name):
        return Role(f"{match[1]}{int(match[2])}")
    if name in _COLUMN_OF_WORD:
        return Role(_COLUMN_OF_WORD[name])
    word, _, unit = name.rpartition("_")
    units = _UNITS.get(_COLUMN_OF_WORD.get(word, "").rpartition("_")[2], {})
    return Role(_COLUMN_OF_WORD[word], units[unit]) if unit in units else None


class ForeignTable:
    """A file whose columns have been given roles: by `spec` (the option `option`), or else by their names."""

    def __init__(self, job: ImportJob, path: Path, spec: str | None, option: str) -> None:
        self._job, self._path, self._option = job, path, option
        self._format = (FORMATS | {".json": "jsonl"}).get(path.suffix.lower(), "csv")
        first = next(read_chunks(path, lambda _: False, self._format), None)
        if first is None:
            raise InputError(f"{path}: it has no rows")
        if first.headless and not spec:
            raise InputError(
                f"{path}: it has no header. Name its {len(first.names)} columns in order, with - for any to leave "
                f"out, like this: {option} {'start,end,x,y' if 'truth' in option else 'time_ms,tag,-,azimuth,anchor'}"
            )
        self.roles = self._assign(first.names, [entry.strip() for entry in spec.split(",")] if spec else [])
        self._scales: dict[str, float] = {}

    def chunks(self) -> Iterator[tuple[Chunk, dict[Role, Any]]]:
        """Yield rows, with each role's column in a recording's units."""
        for chunk in read_chunks(self._path, {*self.roles, self._date}.__contains__, self._format):
            if not len(chunk):
                continue
            with chunk.naming_faults():
                values = {
                    role: self._values(chunk, name, role) for name, role in self.roles.items() if name in chunk.columns
                }
            yield chunk, values

    def _assign(self, names: list[str], entries: list[str]) -> dict[str, Role]:
        given = self._given(names, entries)
        taken = {(role.column, role.anchor) for role in given.values() if role}
        found = {name: role for name in names if name not in given and (role := role_of(name) or self._of_anchor(name))}
        roles = {name: role for name, role in found.items() if (role.column, role.anchor) not in taken}
        self._date = "date" if {"date", "time"} <= roles.keys() else None
        roles = {name: role for name, role in (roles | given).items() if role and name != self._date}
        holders: dict[tuple[str, int | None], str] = {}
        for name, role in roles.items():
            if (other := holders.setdefault((role.column, role.anchor), name)) != name:
                raise InputError(
                    f"{self._path}: both {other!r} and {name!r} could be {role.column}: choose with "
                    f"{self._option} {role.column}={other}"
                )
        missing = [column for column in _VITAL if column not in {column for column, _ in holders}]
        ignored = [name for name in names if name not in roles and name not in given and name != self._date]
        for name in ignored:
            words = {word: column for column in missing for word in (column, *_WORDS[column]) if len(word) > 3}
            stem = re.sub(r"_(deg|rad|m|cm|mm)$", "", name[:64])
            if close := difflib.get_close_matches(stem, words, n=1, cutoff=0.75) or [
                w for w in words if stem.startswith(w)
            ]:
                raise InputError(
                    f"{self._path}: is the column {name!r} {words[close[0]]}? Give {self._option} "
                    f"{words[close[0]]}={name} if so, or {self._option} skip={name} if not"
                )
        if ignored:
            self._job.note(f"Columns left out: {', '.join(ignored[:20])}.")
        return roles

    def _given(self, names: list[str], entries: list[str]) -> dict[str, Role | None]:
        if entries and not any("=" in entry for entry in entries):
            if len(entries) > len(names) or any(name != str(n) for n, name in enumerate(names, 1) if n > len(entries)):
                raise InputError(f"{self._path}: it has {len(names)} columns, and {self._option} names {len(entries)}")
            return {name: self._role(word) for name, word in zip(names, [*entries, *[""] * len(names)], strict=False)}
        given = {}
        for entry in entries:
            word, _, name = map(plain_name, entry.partition("="))
            if name not in names and word in names:
                word, name = name, word
            elif name not in names and name.isdigit() and 0 < int(name) <= len(names):
                name = names[int(name) - 1]
            if name not in names:
                raise InputError(
                    f"{self._path}: {self._option} {entry}: there is no such column; {suggest(name, names)}"
                )
            given[name] = self._role(word)
        return given

    def _role(self, word: str) -> Role | None:
        if (word := plain_name(word)) in SKIP or (role := role_of(word) or self._of_anchor(word)):
            return None if word in SKIP else role
        raise InputError(
            f"{self._option}: unknown column {word!r}; {suggest(word, _COLUMN_OF_WORD)}, and - leaves one out"
        )

    def _of_anchor(self, name: str) -> Role | None:
        """Read a name such as a1, a1_mm or azimuth_a1. By itself, an anchor's id stands for its range."""
        for anchor, rest in self._job.anchors_in(name):
            rest = plain_name(rest)
            role = role_of(f"range_{rest}".strip("_") if rest in ("", *LENGTH_UNITS) else rest)
            if role and role.column in ("range_m", "azimuth_deg", "elevation_deg", "rssi_dbm"):
                return role._replace(anchor=anchor)
        return None

    def _values(self, chunk: Chunk, name: str, role: Role) -> Any:
        if role.column in (*TEXT_COLUMNS, "point"):
            return chunk.texts(name)
        if self._date and name == "time":
            stamps = pc.binary_join_element_wise(
                *(chunk.columns[part].cast("string") for part in ("date", "time")), " "
            )
            chunk = replace(chunk, columns={name: stamps})
        label = f"column {name}" if name.isdigit() else name
        chunk = replace(chunk, columns={label: chunk.columns[name]})
        if role.column.endswith("_s") and is_dated(chunk.columns[label]):
            return chunk.seconds(label)
        values = chunk.numbers(label)
        if name not in self._scales and np.isfinite(values).any():
            self._scales[name] = self._scale(label, role, values[np.isfinite(values)].astype(float))
        scale = self._scales.get(name, 1) * (-1 if role.column == "azimuth_deg" and self._job.clockwise else 1)
        return values if scale == 1 else values.astype(float) * scale

    def _scale(self, name: str, role: Role, values: np.ndarray) -> float:
        """Settle a column's unit, or refuse to guess."""
        job, column = self._job, role.column
        if column.endswith("_s"):
            return _time_scale(name, values, role.scale, TIME_UNITS.get(job.time_unit or ""))
        if role.scale:
            return role.scale
        if column.endswith("_m"):
            if job.length_unit:
                return LENGTH_UNITS[job.length_unit]
            low_m, high_m = np.array(job.site.area.min_m), np.array(job.site.area.max_m)
            corners_m = np.vstack([low_m, high_m, job.site.positions_m])
            centre_m = (low_m + high_m)[TRUTH_COLUMNS.index(column)] / 2 if column in TRUTH_COLUMNS else 0
            if np.median(abs(values - centre_m)) > 1.5 * np.linalg.norm(np.ptp(corners_m, axis=0)):
                raise InputError(
                    f"{name} is typically {np.median(values):g}, which in metres is far outside the site: give "
                    "--length-unit cm or --length-unit mm"
                )
        return 1.0


def _time_scale(name: str, values: np.ndarray, named: float | None, chosen: float | None) -> float:
    """Weigh the unit in the column's name, the one from `--time-unit`, and the look of Unix time."""
    unix = unix_scale(values)
    if unix and unix < 1:
        return unix  # No other time is this large.
    if unix and named not in (None, 1) and not chosen:
        raise InputError(f"{name} looks like Unix time in seconds, despite its name: give --time-unit")
    if scale := (chosen or unix) if unix else (named or chosen):
        return scale
    if (values == values.round()).all() and np.ptp(values) > 0:
        raise InputError(f"{name} may be in seconds or in milliseconds: give --time-unit s or --time-unit ms")
    return 1.0


def by_column(values: Mapping[Role, Any], anchor: int | None = None) -> dict[str, Any]:
    """Pick the columns that hold for every anchor, and those of one."""
    return {role.column: column for role, column in values.items() if role.anchor in (None, anchor)}
