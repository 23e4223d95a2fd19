"""The site, its anchors and its zones."""

import time
from typing import Any

from fastapi import APIRouter, HTTPException, Response
from fastapi.responses import FileResponse
from typing_extensions import TypedDict

from crossfix.files.toml_rewrite import Values
from crossfix.fusion_server.anchors.health import AnchorHealth
from crossfix.fusion_server.api.common import KindAndLabels, TagId, Text, View, json, problems
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.pages import plan_response
from crossfix.fusion_server.api.saving import Store
from crossfix.fusion_server.editing.store import ConflictError
from crossfix.shared.site import Anchor, Area, Furniture
from crossfix.shared.site.building import Material, Stairs, Wall
from crossfix.shared.site.calibration import AnchorCalibration
from crossfix.shared.site.schema import Point2, Point3
from crossfix.shared.site.service import FloorPlan, Tracking, Zone
from crossfix.shared.site.world import World
from crossfix.survey.checks.faults import Fault, Kind

router = APIRouter(tags=["site"])


class FloorPlanCorners(TypedDict):
    """Where the picture at /site/floor-plan lies."""

    min_m: Point2
    max_m: Point2


class FloorView(TypedDict):
    """One storey. Its plan's picture is at /site/floor-plan?floor=NAME."""

    name: str
    level_m: float
    material: Material
    loss_db: float | None
    plan: FloorPlanCorners | None
    #: Where it has a slab, whether the site file gives that or it follows from the walls. Null for the whole area.
    outline_m: list[list[Point2]] | None


class PlacedAnchor(Anchor):
    """An anchor of the site file, with the floor that it serves."""

    floor: str


class SiteView(TypedDict):
    """The site file's layout, and how the server runs it."""

    name: str
    #: The one in force, whether or not the site file names it.
    time_zone: str
    area: Area
    world: World | None
    arrays: dict[str, dict[str, Any]]
    anchors: list[PlacedAnchor]
    floors: list[FloorView]
    walls: list[Wall]
    stairs: list[Stairs]
    zones: list[Zone]
    furniture: list[Furniture]
    tags: dict[str, str]
    tracking: Tracking
    floor_plan: FloorPlanCorners | None
    #: Changes with any value of the site file.
    revision: str
    #: Why the server does not run the site file and model as they now are.
    refusal: str | None
    engine: str
    bundle: str | None
    history: bool
    history_sample_s: float


class FaultView(TypedDict):
    """What the other anchors find wrong with one, or with a swapped pair."""

    kind: Kind
    anchors: list[str]
    message: str
    #: By anchor id, the keys of the site file that put it right, once the traffic has shown them.
    change: dict[str, dict[str, Any]] | None


class AnchorView(AnchorHealth):
    """An anchor's place and health. The residual is the median angle between its recent bearings and the fixes."""

    position_m: Point3
    floor: str
    boresight: Point3
    #: False for a gateway, and for an anchor that is only an id and a position.
    aimed: bool
    bearing_residual_deg: float | None
    trusted: bool
    fault: FaultView | None


class AnchorList(TypedDict):
    """Every anchor of the site file, the revisions of the site and of the assets, and the server's clock."""

    anchors: list[AnchorView]
    revision: str
    assets_revision: str
    #: As in /site.
    refusal: str | None
    time_s: float


class ZoneOccupancy(TypedDict):
    """A zone and the tags in it, stale ones included."""

    name: str
    polygon_m: list[Point2]
    floor: str | None
    occupancy: int
    tags: list[str]


class ZoneList(TypedDict):
    """Every zone of the site file."""

    zones: list[ZoneOccupancy]


@router.get("/site", dependencies=needs("viewer", "live"), response_model=SiteView)
def get_site(server: View) -> Response:
    """Describe the site."""
    site = server.site
    view = site.model_dump(mode="json", include=set(SiteView.__required_keys__))
    view["time_zone"] = str(site.local_time)
    for anchor, floor in zip(view["anchors"], site.anchor_floors, strict=True):
        anchor["floor"] = floor
    for table, rings_m in zip(view["floors"] or [view["area"]], site.building.rings_m, strict=True):
        table["outline_m"] = rings_m
    for storey in view["floors"]:
        storey["plan"] = _corners(site.plans.get(storey["name"]), site.area)
    return json(
        view
        | {
            "floor_plan": _corners(site.plans.get(site.building.floor_names[0]), site.area),
            "tags": server.assets.site_names,
            "revision": site.revision,
            "refusal": server.refusal,
            "engine": server.engine.name,
            "bundle": server.engine.bundle_id,
            "history": server.history is not None,
            "history_sample_s": site.history.sample_s,
        }
    )


@router.get(
    "/site/floor-plan", dependencies=needs("viewer", "site"), response_class=FileResponse, responses=problems(404)
)
def get_floor_plan(server: View, floor: Text = None) -> Response:
    """Give the picture of a floor's plan; by default the lowest floor's."""
    site = server.site
    plan = site.plans.get(floor or site.building.floor_names[0])
    if plan is None or not (path := site.folder / plan.image).is_file():
        raise HTTPException(404, "the site has no plan of this floor")
    return plan_response(path)


@router.get("/anchors", dependencies=needs("viewer", "site"), response_model=AnchorList)
def list_anchors(server: View) -> Response:
    """Give each anchor's health."""
    site, faults = server.site, server.anchors.faults
    residuals_deg = server.bearing_residuals_deg()
    anchors = [
        {
            **health,
            "position_m": anchor.position_m,
            "floor": floor,
            "boresight": boresight,
            "aimed": not (anchor.is_gateway or anchor.is_bare),
            "bearing_residual_deg": residuals_deg.get(anchor.id),
            "trusted": anchor.id not in faults,
            "fault": _fault_view(faults[anchor.id]) if anchor.id in faults else None,
        }
        for anchor, floor, health, boresight in zip(
            site.anchors,
            site.anchor_floors,
            server.anchors.health(time.monotonic(), site.anchor_ids),
            site.rotations[:, :, 0].round(4).tolist(),
            strict=True,
        )
    ]
    revisions = {"revision": site.revision, "assets_revision": server.assets.revision}
    return json({"anchors": anchors, **revisions, "refusal": server.refusal, "time_s": server.utc_s()})


@router.post(
    "/anchors/{id}/accept",
    dependencies=needs("installer", "site"),
    response_model=FaultView,
    responses=problems(400, 403, 404, 409),
)
def accept_change(server: View, store: Store, id: TagId) -> Response:
    """Save the change that is offered for a faulty anchor to the site file. Every process then follows it."""
    site, fault = server.site, server.anchors.faults.get(id)
    if fault is None or not fault.change:
        raise HTTPException(404, "no change is offered for this anchor")

    def change(values: Values) -> None:
        saved = store.checked(values).geometry
        if any(saved.get(name) != site.geometry.get(name) for name in fault.change):
            raise ConflictError("the site file has been changed for this anchor since the offer was made")
        for table in values["anchors"]:
            for key, value in fault.change.get(table["id"], {}).items():
                (table.setdefault("calibration", {}) if key in AnchorCalibration.model_fields else table)[key] = value

    store.update(change, f"Accepted that {fault.message}")
    return json(_fault_view(fault))


@router.get("/zones", dependencies=needs("viewer", "live"), response_model=ZoneList)
def list_zones(server: View, assets: KindAndLabels) -> Response:
    """Give each zone's occupancy."""
    site = server.site
    tags: dict[str, list[str]] = {zone.name: [] for zone in site.zones}
    for tag, position in sorted(server.team.latest().items()):
        for name in position["zones"] if assets is None or tag in assets else ():
            tags.get(name, []).append(tag)
    zones = [{**zone.model_dump(), "occupancy": len(tags[zone.name]), "tags": tags[zone.name]} for zone in site.zones]
    return json({"zones": zones})


def _fault_view(fault: Fault) -> FaultView:
    change = {name: dict(keys) for name, keys in fault.change.items()}
    return {"kind": fault.kind, "anchors": list(fault.anchor_ids), "message": fault.message, "change": change or None}


def _corners(plan: FloorPlan | None, area: Area) -> FloorPlanCorners | None:
    if plan is None:
        return None
    return {"min_m": plan.min_m or area.min_m[:2], "max_m": plan.max_m or area.max_m[:2]}
