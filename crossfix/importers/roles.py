"""Working out what each column of someone's table holds."""

import difflib
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from crossfix.files.tables import plain_name
from crossfix.importers.logs import ImportJob
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.reports.rows import MEASUREMENT_COLUMNS, OTHER_NAMES, TRUTH_COLUMNS

TIME_UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "ns": 1e-9}
LENGTH_UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001}
ANGLE_UNITS = {"deg": 1.0, "degrees": 1.0, "rad": 180 / np.pi}
SKIP = ("", "skip")
#: Together, these keys mark Silicon Labs' angle reports.
SILABS_ANGLE_KEYS = {"azimuth_stdev", "elevation_stdev", "distance_stdev"}

_WORDS = OTHER_NAMES | {
    "point": ("point", "point_id", "point_name", "location", "position_id", "stop"),
    "floor": ("floor", "floor_name", "storey"),
    "samples": ("samples", "iq", "iq_samples"),
    "mean_of_s": ("mean_of",),
    "from_per_axis": ("from_per_axis",),
    "start_s": ("start", "start_time", "t_start", "time_start", "from", "begin"),
    "end_s": ("end", "end_time", "t_end", "time_end", "to", "until", "stop_time"),
    **{column: (*OTHER_NAMES[column], column[5], f"tag_{column[5]}", f"pos_{column[5]}") for column in TRUTH_COLUMNS},
}
#: These mean other things elsewhere. They count in a table with no angle or range, where no other column says the same.
_WORDS_OF_LEVELS = {
    "rssi_dbm": ("level_dbm", "signal_dbm", "signal_strength", "signal", "dbm", "level"),
    "anchor": ("gateway", "gateway_id", "gateway_mac", "gw", "scanner", "scanner_id", "sensor", "sensor_id", "node"),
    "tag": ("tag_mac", "beacon_mac", "device", "device_id", "mac", "address"),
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


class ColumnNames:
    """Gives the columns of one file their roles. `option` is the one with which the user can overrule it."""

    def __init__(self, job: ImportJob, path: Path, option: str) -> None:
        self._job, self._path, self._option = job, path, option

    def assign(self, names: list[str], spec: str | None) -> tuple[dict[str, Role], str | None]:
        """Return the roles by name, and the column of days that goes with a column `time`, if there is one."""
        entries = [entry.strip() for entry in spec.split(",")] if spec else []
        given = self._given(names, entries)
        if set(names) >= SILABS_ANGLE_KEYS:
            given = dict.fromkeys(["distance", *SILABS_ANGLE_KEYS]) | given
        taken = {(role.column, role.anchor) for role in given.values() if role}
        found = {name: role for name in names if name not in given and (role := role_of(name) or self._of_anchor(name))}
        roles = {name: role for name, role in found.items() if (role.column, role.anchor) not in taken}
        if any(role and role.column in {*MEASUREMENT_COLUMNS} - {"rssi_dbm"} for role in (roles | given).values()):
            # Beside a measurement, such a column is a count of samples.
            roles = {name: role for name, role in roles.items() if role.column != "samples"}
        else:
            for column, spellings in _WORDS_OF_LEVELS.items():
                if not any(role and role.column == column for role in (roles | given).values()):
                    free = [name for name in spellings if name in names and name not in given]
                    roles |= dict.fromkeys(free[:1], Role(column))
        date = "date" if {"date", "time"} <= roles.keys() else None
        roles = {name: role for name, role in (roles | given).items() if role and name != date}
        holders: dict[tuple[str, int | None], str] = {}
        for name, role in roles.items():
            if (other := holders.setdefault((role.column, role.anchor), name)) != name:
                raise InputError(
                    f"{self._path}: both {other!r} and {name!r} could be {role.column}: choose with "
                    f"{self._option} {role.column}={other}"
                )
        missing = [column for column in _VITAL if column not in {column for column, _ in holders}]
        ignored = [name for name in names if name not in roles and name not in given and name != date]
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
        return roles, date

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
        """Read a name such as a1, a1_mm or azimuth_a1. By itself, an anchor's id stands for its range.

        Its values may yet show that it is a level: see `ForeignTable`.
        """
        for anchor, rest in self._job.anchors_in(name):
            rest = plain_name(rest)
            rest = "rssi" if rest in ("db", *_WORDS_OF_LEVELS["rssi_dbm"]) else rest
            role = role_of(f"range_{rest}".strip("_") if rest in ("", *LENGTH_UNITS) else rest)
            if role and role.column in ("range_m", "azimuth_deg", "elevation_deg", "rssi_dbm"):
                return role._replace(anchor=anchor)
        return None
