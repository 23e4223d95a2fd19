"""Why a tag is where it is: what each anchor said of its packets in the last minute."""

from collections.abc import Iterator
from itertools import groupby
from math import isfinite

import numpy as np
from fastapi import APIRouter, HTTPException, Response
from typing_extensions import TypedDict

from crossfix.fusion_server.api.common import TagId, Time, View, json, problems
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.tags.inspection import Packet
from crossfix.fusion_server.tags.records import Placement
from crossfix.locating.fixes import Fixes
from crossfix.locating.tracking import Tracks
from crossfix.locating.trusted import Trusted
from crossfix.shared.geometry import angle_between_deg, comparable_m

router = APIRouter(tags=["tags"])


class AnchorReport(TypedDict):
    """What one anchor said, as calibrated. What it did not measure is null."""

    anchor: str
    trusted: bool
    direction: tuple[float, float, float] | None
    range_m: float | None
    rssi_dbm: float | None
    #: The angle by which its direction misses the track, positive to the left, and how much its range is too long.
    off_deg: float | None
    off_m: float | None


class InspectedPacket(TypedDict):
    """One packet's own fix and the track after it, if there was either. The nearest anchors come first."""

    time_s: float
    fix: Placement | None
    track: Placement | None
    anchors: list[AnchorReport]


class Inspection(TypedDict):
    """The oldest first."""

    packets: list[InspectedPacket]


@router.put(
    "/tags/{id}/inspection",
    status_code=204,
    responses=problems(409),
    dependencies=needs("installer", "all", audit="read"),
)
def start_inspection(server: View, id: TagId) -> None:
    """Keep the last minute of a tag's packets from now on, until nobody has read them for 15 minutes."""
    if not server.team.owns([id]).all():
        raise HTTPException(409, "another worker follows this tag: open that one's map")
    server.inspections.start(id, server.utc_s())


@router.get(
    "/tags/{id}/inspection", response_model=Inspection, responses=problems(404), dependencies=needs("installer", "all")
)
def get_inspection(server: View, id: TagId, start: Time = None) -> Response:
    """Give what each anchor said of the packets that were kept, from `start` on."""
    if (packets := server.inspections.read(id, server.utc_s())) is None:
        raise HTTPException(404, "this tag's packets are not being kept: PUT to this route first")
    packets = [each for each in packets if start is None or each.fix.time_s.item() >= start.timestamp()]
    runs = groupby(packets, lambda packet: (packet.trusted, type(packet.seen)))
    return json({"packets": [row for (trusted, _), run in runs for row in _described(trusted, list(run))]})


@router.delete("/tags/{id}/inspection", status_code=204, dependencies=needs("installer", "all", audit=None))
def end_inspection(server: View, id: TagId) -> None:
    """Drop the packets that were kept."""
    server.inspections.forget(id)


def _described(trusted: Trusted, packets: list[Packet]) -> Iterator[InspectedPacket]:
    """Describe packets that one engine located."""
    site, fixes = trusted.site, Fixes.concat([each.fix for each in packets])
    tracks = Tracks.concat([each.track for each in packets])
    seen = packets[0].seen.concat([each.seen for each in packets]).corrected(site, trusted.learned)
    fix, anchor, rssi_dbm = seen.links()
    direction = seen.bearings(trusted.posed_engine.under(trusted.learned.error_model))[fix, anchor].astype(float)
    ranges_m, readings = np.full((len(fixes), len(site.anchors)), np.nan), seen.readings()
    ranges_m[readings.fix, readings.anchor] = readings.range_m
    offset_m, range_m = tracks.position_m[fix] - site.positions_m[anchor], ranges_m[fix, anchor]
    towards_m = comparable_m(offset_m, direction, site.rotations[anchor])
    off_deg = np.copysign(angle_between_deg(towards_m, direction), np.cross(towards_m, direction)[:, 2])
    numbers = {
        "range_m": range_m.round(3),
        "rssi_dbm": rssi_dbm.astype(float).round(1),
        "off_deg": off_deg.round(1),
        "off_m": (range_m - np.linalg.norm(offset_m, axis=1)).round(3),
    }
    said: list[list] = [[] for _ in packets]
    for link in np.argsort(np.vecdot(offset_m, offset_m), kind="stable").tolist():
        name = site.anchor_ids[anchor[link]]
        aim = direction[link].round(4).tolist()
        row = {
            "anchor": name,
            "trusted": name not in trusted.distrusted_ids,
            "direction": aim if isfinite(aim[0]) else None,
        }
        said[fix[link]].append(row | {key: _number(column.item(link)) for key, column in numbers.items()})
    for time_s, own, track, anchors in zip(
        fixes.time_s.tolist(), _located(trusted, fixes), _located(trusted, tracks), said, strict=True
    ):
        yield {"time_s": round(time_s, 6), "fix": own, "track": track, "anchors": anchors}


def _located(trusted: Trusted, fixes: Fixes) -> Iterator[Placement | None]:
    building, position_m = trusted.site.building, np.nan_to_num(fixes.position_m)
    numbers = np.column_stack([position_m, fixes.radius95_m]).round(3).tolist()
    where = zip(building.floor_at(position_m).tolist(), building.inside(position_m).tolist(), strict=True)
    for answered, (x_m, y_m, z_m, radius_m), (floor, inside) in zip(fixes.answered, numbers, where, strict=True):
        name = building.floor_names[floor]
        yield Placement(x_m=x_m, y_m=y_m, z_m=z_m, radius95_m=radius_m, floor=name, inside=inside) if answered else None


def _number(value: float) -> float | None:
    return value if isfinite(value) else None
