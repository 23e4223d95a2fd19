"""A table of waypoints, as walks for the simulator's tags."""

from pathlib import Path

import numpy as np

from crossfix.files.chunk import Chunk
from crossfix.files.tables import read_chunks
from crossfix.importers.roles import role_of
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.reports.bad_rows import RowError
from crossfix.shared.reports.rows import TRUTH_COLUMNS
from crossfix.shared.site import Site
from crossfix.shared.site.area import MAX_EXTENT_M

WALKING_M_S = 1.0
MAX_WAYPOINTS = 1_000_000
MAX_DURATION_S = 7 * 86_400
_NUMBERS = ("time_s", *TRUTH_COLUMNS)


def read_walks(site: Site, path: Path) -> dict[str, np.ndarray]:
    """Return each tag's waypoints (waypoint, time x y z), with times that count from the file's earliest.

    The columns are x and y, and if wanted time, floor, z and tag. docs/reference/simulator.md says how gaps are filled.
    """
    parts = []
    tags: list[str] = []
    for chunk in read_chunks(path, lambda name: name in ("tag", "floor") or _number_role(name)):
        with chunk.naming_faults():
            parts.append(_waypoints(site, chunk))
            tags += chunk.texts("tag").values().tolist() if "tag" in chunk.columns else [""] * len(chunk)
            if len(tags) > MAX_WAYPOINTS:
                raise InputError(f"a path may have at most {MAX_WAYPOINTS:,} waypoints")
    if not tags:
        raise InputError(f"{path}: it has no waypoints; it needs a header with x and y, and a row for each")
    table = np.concatenate(parts)
    table[:, 0] -= np.fmin.reduce(table[:, 0])
    rows_of: dict[str, list[int]] = {}
    for row, tag in enumerate(tags):
        rows_of.setdefault(tag or "tag1", []).append(row)
    return {tag: _timed(path, tag, _with_heights(site, table[rows])) for tag, rows in rows_of.items()}


def _number_role(name: str) -> bool:
    return (role := role_of(name)) is not None and role.column in _NUMBERS


def _waypoints(site: Site, chunk: Chunk) -> np.ndarray:
    """Return (waypoint, time x y z floor), with NaN for an empty cell. Floors are numbered from the lowest."""
    table = np.full((len(chunk), 5), np.nan)
    found: dict[str, str] = {}
    for name in chunk.columns:
        if (role := role_of(name)) and role.column in _NUMBERS:
            if found.setdefault(role.column, name) != name:
                raise InputError(f"the columns {found[role.column]!r} and {name!r} mean the same: keep one")
            values = chunk.seconds(name) if role.column == "time_s" else chunk.numbers(name)
            table[:, _NUMBERS.index(role.column)] = values * (role.scale or 1)
    if not found.keys() >= set(TRUTH_COLUMNS[:2]):
        raise InputError("it needs a header with the columns x and y; time, floor, z and tag are optional")
    if (empty := np.isnan(table[:, 1:3]).any(axis=1)).any():
        raise RowError(int(empty.argmax()), "x and y must be numbers")
    beyond_m = np.maximum(site.area.min_m - table[:, 1:4], table[:, 1:4] - site.area.max_m)
    if (far := (beyond_m > MAX_EXTENT_M).any(axis=1)).any():
        raise RowError(int(far.argmax()), f"it lies over {MAX_EXTENT_M} m from the site; give the site's metres")
    if "floor" in chunk.columns:
        numbers = {name.casefold(): number for number, name in enumerate(site.building.floor_names)} | {"": np.nan}
        for row, name in enumerate(chunk.texts("floor").values().tolist()):
            if name.casefold() not in numbers:
                raise RowError(row, f"unknown floor {name!r}; {suggest(name, [floor.name for floor in site.floors])}")
            table[row, 4] = numbers[name.casefold()]
    return table


def _with_heights(site: Site, table: np.ndarray) -> np.ndarray:
    """Return (waypoint, time x y z). With no z a tag is at the usual height, on the floor where it last was."""
    z_m = table[:, 3]
    floor = np.append(0, np.where(np.isnan(z_m), table[:, 4], site.building.floor_of(z_m)))
    last_given = np.maximum.accumulate(np.where(np.isnan(floor), 0, np.arange(len(floor))))[1:]
    usual_m = site.building.tag_heights_m.mean(axis=1)[floor[last_given].astype(int)]
    return np.column_stack([table[:, :3], np.where(np.isnan(z_m), usual_m, z_m)])


def _timed(path: Path, tag: str, walk: np.ndarray) -> np.ndarray:
    """Fill in times: evenly by distance between two that are given, and at walking pace beyond them."""
    # How long it takes to walk to each waypoint. A repeated point takes a moment, so that this always rises.
    walked_s = np.append(0, np.linalg.norm(np.diff(walk[:, 1:], axis=0), axis=1) / WALKING_M_S + 1e-6).cumsum()
    given = np.flatnonzero(~np.isnan(walk[:, 0]))
    if len(back := np.flatnonzero(np.diff(walk[given, 0]) < 0)):
        raise InputError(f"{path}: the time of waypoint {given[back[0] + 1] + 1} of {tag} is before an earlier one's")
    times_s = walked_s
    if len(given):
        times_s = walked_s + np.interp(walked_s, walked_s[given], walk[given, 0] - walked_s[given])
        if np.isnan(walk[0, 0]):
            times_s -= min(times_s[0], 0)
    if not times_s[-1] <= MAX_DURATION_S:
        raise InputError(f"{path}: the walk of {tag} lasts over a week; call a column of milliseconds time_ms")
    return np.column_stack([times_s, walk[:, 1:]])
