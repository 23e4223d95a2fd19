"""Putting tags in order of distance from a point, or from another tag."""

from typing import Annotated, NamedTuple

import numpy as np
from fastapi import Depends, HTTPException, Query
from pydantic import TypeAdapter, ValidationError

from crossfix.fusion_server.api.common import Node, Text
from crossfix.fusion_server.tags.records import Position
from crossfix.shared.site.building import Building
from crossfix.shared.site.schema import Point2

_POINT = TypeAdapter(Point2)


class Origin(NamedTuple):
    """Where distances are measured from. With no floor, all floors count as its own."""

    xy_m: Point2
    floor: str | None
    tag: str | None = None


def _origin(
    node: Node,
    near: Annotated[str | None, Query(max_length=100, description="X,Y in metres. Nearest tags come first.")] = None,
    near_floor: Text = None,
    near_tag: Text = None,
) -> Origin | None:
    if near is not None and near_tag is not None:
        raise HTTPException(400, "give `near` or `near_tag`, not both")
    if near is None and near_floor is not None:
        raise HTTPException(400, "`near_floor` is the floor of the point `near`, which is missing")
    if near_tag is not None:
        if (position := node.team.latest([near_tag]).get(near_tag)) is None:
            raise HTTPException(404, f"near_tag is {near_tag!r}, which has no position now")
        return Origin((position["x_m"], position["y_m"]), position["floor"], near_tag)
    try:
        return None if near is None else Origin(_POINT.validate_python(near.split(",")), near_floor)
    except ValidationError as error:
        message = f"near is {near!r}, but must be X,Y in metres, such as 4.5,2. To start from a tag, give `near_tag`"
        raise HTTPException(400, message) from error


Near = Annotated[Origin | None, Depends(_origin)]


def nearest_first(building: Building, origin: Origin, positions: list[Position]) -> list[tuple[Position, float]]:
    """Sort positions, and give each its distance in metres. Those on the origin's floor come before all others.

    A distance is a straight line, through walls. Its vertical part is the difference of the floors' levels, not of the
    tags' heights, which are known poorly and make no walk longer.
    """
    levels_m = dict(zip(building.floor_names, building.levels_m.tolist(), strict=True))
    offsets_m = np.array([(p["x_m"], p["y_m"], levels_m.get(p["floor"], np.nan)) for p in positions]).reshape(-1, 3)
    offsets_m -= (*origin.xy_m, np.nan if origin.floor is None else levels_m.get(origin.floor, np.nan))
    distances_m = np.linalg.norm(np.nan_to_num(offsets_m), axis=1).round(4).tolist()
    return sorted(
        zip(positions, distances_m, strict=True),
        key=lambda pair: (origin.floor not in (None, pair[0]["floor"]), pair[1], pair[0]["tag"]),
    )
