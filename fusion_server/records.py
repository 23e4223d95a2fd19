"""The positions and events that the server hands out, on MQTT and REST alike."""

from typing import Literal, NotRequired

import numpy as np
from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from crossfix.locating.fixes import Fixes
from crossfix.locating.tracking import Tracks
from crossfix.locating.zones import Names

_FINITE = ConfigDict(allow_inf_nan=False)


@with_config(_FINITE)
class Raw(TypedDict):
    """One fix on its own, as `crossfix locate` gives it."""

    x_m: float
    y_m: float
    z_m: float
    radius95_m: float


@with_config(_FINITE)
class Sample(TypedDict):
    """A tracked position, as the history keeps it."""

    tag: str
    sequence: int
    time_s: float
    x_m: float
    y_m: float
    z_m: float
    radius95_m: float
    anchors: int
    zones: Names


@with_config(_FINITE)
class Position(Sample):
    """A tracked position, with the fix that it came from. `raw` is null for one that was read back from history."""

    vx_m_s: float
    vy_m_s: float
    raw: Raw | None
    true_x_m: NotRequired[float]
    true_y_m: NotRequired[float]


class Event(TypedDict):
    """A tag entered or left a zone, or was lost. `zones` are those that it is in afterwards, or was in when lost."""

    id: int
    type: Literal["enter", "exit", "lost"]
    tag: str
    zone: str | None
    zones: Names
    time_s: float
    x_m: float
    y_m: float


def positions_of(fixes: Fixes, tracks: Tracks, zones: list[Names]) -> list[Position]:
    """Make the records of a batch. Lengths are rounded to a tenth of a millimetre."""
    numbers = [tracks.position_m, tracks.radius95_m, tracks.velocity_m_s, fixes.position_m, fixes.radius95_m]
    columns = [fixes.tag, fixes.sequence, fixes.time_s.round(6), fixes.anchors, *np.column_stack(numbers).round(4).T]
    return [
        {
            "tag": tag,
            "sequence": sequence,
            "time_s": time_s,
            "x_m": x,
            "y_m": y,
            "z_m": z,
            "radius95_m": radius,
            "anchors": anchors,
            "zones": names,
            "vx_m_s": vx,
            "vy_m_s": vy,
            "raw": {"x_m": raw_x, "y_m": raw_y, "z_m": raw_z, "radius95_m": raw_radius},
        }
        for tag, sequence, time_s, anchors, x, y, z, radius, vx, vy, raw_x, raw_y, raw_z, raw_radius, names in zip(
            *(column.tolist() for column in columns), zones, strict=True
        )
    ]


def last_known(sample: Sample) -> Position:
    """Make the record of a position that was read back from history."""
    return {**sample, "vx_m_s": 0.0, "vy_m_s": 0.0, "raw": None}


def event_at(position: Position, kind: Literal["enter", "exit", "lost"], zone: str | None, time_s: float) -> Event:
    """Make an event, with 0 for its id until it is given one."""
    return {
        "id": 0,
        "type": kind,
        "tag": position["tag"],
        "zone": zone,
        "zones": position["zones"],
        "time_s": time_s,
        "x_m": position["x_m"],
        "y_m": position["y_m"],
    }
