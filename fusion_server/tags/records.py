"""The positions and events that the server hands out, on MQTT and REST alike."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, NotRequired

import numpy as np
from pydantic import ConfigDict, with_config
from typing_extensions import TypedDict

from crossfix.locating.fixes import Fixes
from crossfix.locating.tracking import Tracks
from crossfix.locating.zones import Names
from crossfix.shared.site.building import Building
from crossfix.shared.site.world import DEGREE_KEYS, World

_FINITE = ConfigDict(allow_inf_nan=False)


class Placement(TypedDict):
    """A position, and the circle that holds the tag 95 times in 100."""

    x_m: float
    y_m: float
    z_m: float
    radius95_m: float
    floor: str
    inside: bool


@with_config(_FINITE)
class Raw(Placement):
    """One fix on its own, as `crossfix locate` gives it."""

    #: Only if the packet moved the track but was too little for a fix. The other keys then repeat the track's.
    tracked: NotRequired[bool]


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
    floor: str
    inside: bool
    #: The asset's name. The history does not keep it: it is added on reading.
    name: NotRequired[str | None]
    #: Only in a site with a `[world]`. They too are added on reading.
    latitude_deg: NotRequired[float]
    longitude_deg: NotRequired[float]


@with_config(_FINITE)
class Position(Sample):
    """A tracked position, with the fix that it came from."""

    vx_m_s: float
    vy_m_s: float
    #: Whether two tags in different places seem to use this id.
    shared_id: bool
    raw: Raw | None
    #: Only in a position that was read back from history, which has no `raw`.
    restored: NotRequired[bool]
    #: Only for a tag that sends so seldom that it turns stale later than the site's `stale_s`: after how long it does.
    stale_s: NotRequired[float]
    #: Only in the first seconds of a track, while it is too vague to rule out that the tag is somewhere else.
    settling: NotRequired[bool]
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
    floor: str
    inside: bool
    #: As in a position.
    name: NotRequired[str | None]


def positions_of(
    building: Building, fixes: Fixes, tracks: Tracks, zones: list[Names], names: Mapping[str, str]
) -> list[Position]:
    """Make the records of a batch, given `names` by tag id. Lengths are rounded to a tenth of a millimetre."""
    # Programs read `raw` of every live position, so the track stands in for a packet that gave no fix.
    alone = fixes.answered
    raw_m = np.where(alone[:, None], fixes.position_m, tracks.position_m)
    raw_radius_m = np.where(alone, fixes.radius95_m, tracks.radius95_m)
    places_m = np.concatenate([tracks.position_m, raw_m])  # One pass for both costs a lone fix less.
    floors = [building.floor_names[floor] for floor in building.floor_at(places_m).tolist()]
    insides, count = building.inside(places_m).tolist(), len(zones)
    lengths = np.column_stack([tracks.position_m, tracks.radius95_m, tracks.velocity_m_s, raw_m, raw_radius_m])
    x_m, y_m, z_m, radius_m, vx_m_s, vy_m_s, *raw_lengths = lengths.round(4).T.tolist()
    raws: list[Raw] = [
        {"x_m": x, "y_m": y, "z_m": z, "radius95_m": radius, "floor": floor, "inside": inside}
        for x, y, z, radius, floor, inside in zip(*raw_lengths, floors[count:], insides[count:], strict=True)
    ]
    for fix in np.flatnonzero(~alone).tolist():
        raws[fix]["tracked"] = True
    packets = [
        column.tolist()
        for column in (fixes.tag, fixes.sequence, fixes.time_s.round(6), fixes.anchors, tracks.shared_id)
    ]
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
            "zones": within,
            "floor": floor,
            "inside": inside,
            "name": names.get(tag),
            "vx_m_s": vx,
            "vy_m_s": vy,
            "shared_id": shared,
            "raw": raw,
        }
        for tag, sequence, time_s, anchors, shared, x, y, z, radius, within, floor, inside, vx, vy, raw in zip(
            *packets, x_m, y_m, z_m, radius_m, zones, floors[:count], insides[:count], vx_m_s, vy_m_s, raws, strict=True
        )
    ]


def add_degrees(world: World | None, records: Sequence[Any]) -> None:
    """Give records the latitude and longitude of their `x_m` and `y_m`, if the site has a place in the world."""
    if world and records:
        places_deg = world.to_degrees(np.array([(record["x_m"], record["y_m"]) for record in records]))
        for record, (longitude_deg, latitude_deg) in zip(records, places_deg.tolist(), strict=True):
            record["latitude_deg"], record["longitude_deg"] = latitude_deg, longitude_deg


def without_degrees(record: Any) -> Any:
    """Return a copy of a record, less its latitude and longitude."""
    return {key: value for key, value in record.items() if key not in DEGREE_KEYS}


def last_known(sample: Sample) -> Position:
    """Make the record of a position that was read back from history."""
    return {**sample, "vx_m_s": 0.0, "vy_m_s": 0.0, "shared_id": False, "raw": None, "restored": True}


def with_renamed_zones(positions: Iterable[Position], names: Mapping[str, str | None]) -> list[Position]:
    """Return copies of the positions that lie in some zones, under the zones' new names. None removes a zone."""
    return [
        {**position, "zones": tuple(filter(None, (names.get(zone, zone) for zone in position["zones"])))}
        for position in positions
        if not names.keys().isdisjoint(position["zones"])
    ]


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
        "floor": position["floor"],
        "inside": position["inside"],
        "name": position.get("name"),
    }
