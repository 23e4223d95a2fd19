"""Merging walls. A door leaves two walls where there was one, so what counts is which stretches of a wall still stand.

Each function makes both sides agree on the walls that it deals with.
"""

from itertools import pairwise, product

import numpy as np
import shapely
from shapely.ops import substring

from crossfix.files.toml_rewrite import Values
from crossfix.fusion_server.editing.identities import UID
from crossfix.fusion_server.editing.merging.values import Referee

#: By uid.
Walls = dict[str, Values]
#: From where to where along a wall, in metres from its start.
Span = tuple[float, float]

#: As in the editor, walls that are this close are in line, and shorter ones are dropped.
_SLIP_M = 0.02


def merge_doors(base: Walls, mine: Walls, theirs: Walls, referee: Referee) -> None:
    """Where both sides have changed a wall and one has cut it, leave standing what both have left."""
    added = [_Added(base, side) for side in (mine, theirs)]
    for uid, wall in base.items():
        if wall in (mine.get(uid), theirs.get(uid)):
            continue
        my_parts, their_parts = (each.parts_of(wall) for each in added)
        if my_parts == their_parts:
            continue
        merged = _left_by_both(wall, my_parts, their_parts, referee)
        if merged is None:
            if all(part[UID] == uid for part in my_parts + their_parts):
                continue  # It was not cut, and is merged like any other entry.
            merged = referee.decide(my_parts, their_parts, "walls")
        for side, parts in ((mine, my_parts), (theirs, their_parts)):
            for gone in {part[UID] for part in parts} - {part[UID] for part in merged}:
                del side[gone]
            side.update({part[UID]: part for part in merged})


def drop_doubles(base: Walls, mine: Walls, theirs: Walls) -> None:
    """Take from my new walls the stretches that they have drawn too: a second wall would double the loss."""
    their_new = _Added(base | mine, theirs)
    for wall in [wall for uid, wall in mine.items() if uid not in base and uid not in theirs]:
        if doubled := [span for other in their_new.along(wall) for span in _spans(other, wall)]:
            del mine[wall[UID]]
            for number, line_m in enumerate(_lines(wall, _gaps(doubled, wall))):
                uid = f"{wall[UID]}.{number}"
                mine[uid] = wall | {"line_m": line_m, UID: uid}


class _Added:
    """The walls that one side has and the base has not."""

    def __init__(self, base: Walls, side: Walls) -> None:
        self._side, self._walls = side, [wall for uid, wall in side.items() if uid not in base]
        self._tree = shapely.STRtree(list(map(_line, self._walls)))

    def along(self, wall: Values) -> list[Values]:
        """Return those that share a stretch with a wall."""
        near = (self._walls[index] for index in sorted(self._tree.query(_line(wall), "dwithin", _SLIP_M)))
        return [each for each in near if each[UID] in self._side and _spans(each, wall)]

    def parts_of(self, wall: Values) -> list[Values]:
        """Return what this side has made of one of the base's walls."""
        return ([self._side[wall[UID]]] if wall[UID] in self._side else []) + self.along(wall)


def _left_by_both(wall: Values, mine: list[Values], theirs: list[Values], referee: Referee) -> list[Values] | None:
    """Return the parts of a wall that both sides have left, or None if either has done more than cut doors."""
    my_spans, their_spans = ([_spans(part, wall) for part in parts] for parts in (mine, theirs))
    for part, spans in zip(mine + theirs, my_spans + their_spans, strict=True):
        if abs(sum(end_m - start_m for start_m, end_m in spans) - _line(part).length) > _SLIP_M:
            return None
    my_doors, their_doors = (
        _gaps([span for each in spans for span in each], wall) for spans in (my_spans, their_spans)
    )
    # A door within a wider opening is in a stretch that the other side has deleted or moved.
    is_swallowed = any((a[0] - b[0]) * (b[1] - a[1]) > _SLIP_M**2 for a, b in product(my_doors, their_doors))
    if is_swallowed or not mine or not theirs:
        return None
    merged: Walls = {}
    for (my, my_own), (their, their_own) in product(
        zip(mine, my_spans, strict=True), zip(theirs, their_spans, strict=True)
    ):
        shared = [(max(a[0], b[0]), min(a[1], b[1])) for a, b in product(my_own, their_own)]
        for line_m in _lines(wall, shared):
            uids = (their[UID], my[UID], f"{their[UID]}.{my[UID]}.{len(merged)}")
            shape: Values = {"line_m": line_m, UID: next(uid for uid in uids if uid not in merged)}
            merged[shape[UID]] = referee.merge(wall | shape, my | shape, their | shape, "walls")
    return list(merged.values())


def _spans(other: Values, wall: Values) -> list[Span]:
    """Return the stretches of a wall along which another runs."""
    if other.get("floor") != wall.get("floor"):
        return []
    spans: list[Span] = []
    corners_m, before_m = np.array(other["line_m"], float), 0.0
    for start_m, end_m in pairwise(np.array(wall["line_m"], float)):
        if length_m := float(np.linalg.norm(end_m - start_m)):
            x, y = (end_m - start_m) / length_m
            along_m, across_m = np.array([[x, y], [-y, x]]) @ (corners_m - start_m).T
            is_in_line = np.abs(across_m) < _SLIP_M
            ends_m = np.sort(np.stack([along_m[:-1], along_m[1:]], 1).clip(0, length_m)) + before_m  # (piece, end)
            spans += [(low_m, high_m) for low_m, high_m in ends_m[is_in_line[:-1] & is_in_line[1:]].tolist()]
            before_m += length_m
    return [(low_m, high_m) for low_m, high_m in spans if high_m - low_m > _SLIP_M / 10]


def _gaps(spans: list[Span], wall: Values) -> list[Span]:
    """Return the stretches of a wall that none of some spans covers."""
    gaps, reached_m, length_m = [], 0.0, _line(wall).length
    for start_m, end_m in [*sorted(spans), (length_m, length_m)]:
        if start_m - reached_m > _SLIP_M:
            gaps.append((reached_m, start_m))
        reached_m = max(reached_m, end_m)
    return gaps


def _lines(wall: Values, spans: list[Span]) -> list[list[list[float]]]:
    """Return some stretches of a wall as polylines, to the millimetre. Those that meet are joined."""
    whole = _gaps(_gaps([span for span in spans if span[0] < span[1]], wall), wall)
    lines = [shapely.get_coordinates(substring(_line(wall), *span)).round(3) for span in whole]
    joined = shapely.get_parts(shapely.line_merge(shapely.MultiLineString(lines), directed=True))
    return [shapely.get_coordinates(line).tolist() for line in joined]


def _line(wall: Values) -> shapely.LineString:
    return shapely.LineString(wall["line_m"])
