"""The editor's page and its routes. They serve that page alone, so OpenAPI does not list them."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated, TypeVar

import numpy as np
from fastapi import APIRouter, FastAPI, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from pydantic import BaseModel, Field, Json
from shapely.errors import ShapelyError

from crossfix.files.toml_rewrite import Values
from crossfix.fusion_server.api import planning, walk
from crossfix.fusion_server.api.common import json
from crossfix.fusion_server.api.guard import PUBLIC, AuditNote, needs
from crossfix.fusion_server.api.pages import page_response, plan_response
from crossfix.fusion_server.api.saving import Draft, Drafted, Store, json_body, read_body
from crossfix.fusion_server.editing.apart import run_apart
from crossfix.fusion_server.editing.drawings import Choices, ReadWalls
from crossfix.fusion_server.editing.identities import UID, entries_of
from crossfix.fusion_server.editing.merging.site import merge
from crossfix.fusion_server.editing.merging.values import Side
from crossfix.fusion_server.editing.plans import keep_plan, read_plan
from crossfix.fusion_server.editing.rooms import find_rooms
from crossfix.fusion_server.editing.stoppage import stoppage
from crossfix.fusion_server.editing.store import Saved, SiteStore
from crossfix.fusion_server.walking.desk import WalkDesk
from crossfix.shared.errors import InputError
from crossfix.shared.site import Site
from crossfix.shared.site.arrays import BOARDS
from crossfix.shared.site.building import MAX_WALL_SEGMENTS
from crossfix.shared.site.file import parse_values
from crossfix.shared.site.schema import Point2
from crossfix.shared.site.service import PLAN_NAME
from crossfix.shared.site.world import Latitude, Longitude, World

MAX_UPLOAD_BYTES = 64 << 20

router = APIRouter(prefix="/editor", include_in_schema=False)
#: The editor's routes that need no running server.
ROUTERS = [router, planning.router, walk.router]

Result = TypeVar("Result")


def add_editor(app: FastAPI, store: SiteStore, read_walls: ReadWalls) -> None:
    """Give an application the editor."""
    app.state.site_store, app.state.read_walls, app.state.one_upload = store, read_walls, asyncio.Lock()
    app.state.walk_desk = WalkDesk()
    for each in ROUTERS:
        app.include_router(each, prefix="/api/v1")
    app.add_api_route(
        "/editor", lambda: page_response("editor/index.html"), dependencies=PUBLIC, include_in_schema=False
    )


class _Change(BaseModel):
    #: Whether the user has agreed to a change that leaves too few anchors to locate tags.
    may_stop_locating: bool = False


class _Save(Drafted, _Change):
    base: str
    note: str = Field("", max_length=500)


class _Restore(_Change):
    #: None if the file cannot be read, and so has no version.
    base: str | None


class _Versions(BaseModel):
    base: Values
    mine: Values
    theirs: Values
    winner: Side = "mine"


class _Floor(BaseModel):
    lines_m: list[Annotated[list[Point2], Field(min_length=2)]] = Field(max_length=MAX_WALL_SEGMENTS)
    box_m: tuple[Point2, Point2]
    door_m: float = Field(gt=0, le=10)


class _KnownPoint(BaseModel):
    point_m: Point2
    latitude_deg: Latitude
    longitude_deg: Longitude


class _KnownPoints(BaseModel):
    points: tuple[_KnownPoint, _KnownPoint]


@router.get("", dependencies=needs("installer", "all"))
def describe(request: Request, store: Store) -> Response:
    """Say what is being edited, and whether a running server follows it."""
    live = hasattr(request.app.state, "server")
    paths = {"file": str(store.site_file.absolute()), "name": str(store.site_file)}  # Messages begin with the latter.
    return json({**paths, "live": live, "boards": list(BOARDS)})


@router.get("/site", dependencies=needs("installer", "all"))
def get_site(store: Store) -> Response:
    """Give the site file's keys, and its entries' uids. A file that is not a site is refused with the cause."""
    saved = store.read()
    if saved.values:
        store.site_of(saved.values)
    return _answer(saved, store)


@router.put("/site", dependencies=needs("installer", "all"))
def save_site(body: Annotated[_Save, json_body(_Save)], request: Request, store: Store, note: AuditNote) -> Response:
    """Save the site file, or answer 409 if it has changed since `base`."""
    note.detail = f"saved the site: {body.note}" if body.note else "saved the site"
    if not body.may_stop_locating and store.read().version == body.base:
        _refuse_stoppage(request, store, body.site(store))
    return _answer(store.save(body.values, body.base, body.note), store)


@router.post("/merge", dependencies=needs("installer", "all", audit=None))
def merge_changes(body: Annotated[_Versions, json_body(_Versions, sites=3)]) -> Response:
    """Join a draft's changes with those of a newer file. Nothing is written."""
    try:
        return json(merge(body.base, body.mine, body.theirs, body.winner)._asdict())
    # A draft need not be a valid site yet, so its shape is not checked beforehand.
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, ShapelyError) as error:
        raise HTTPException(400, f"these versions of the site cannot be joined: {error!r}") from error


@router.post("/check", dependencies=needs("installer", "all", audit=None))
def check_draft(site: Draft) -> Response:
    """Say what is wrong with a draft, or else give by floor the outline that it has. Nothing is written."""
    return json({"outlines_m": dict(zip(site.building.floor_names, site.building.rings_m, strict=True))})


@router.get("/revisions", dependencies=needs("installer", "all"))
def list_revisions(store: Store) -> Response:
    """List the revisions, newest first, and mark the one that the file now holds."""
    revisions, digest = store.revisions.all(), store.present_digest()
    present = next((each for each in revisions if each.contents == digest), None)  # A restored one has a twin.
    return json([each.model_dump() | {"present": each is present} for each in revisions])


@router.post("/revisions/{number}/restore", dependencies=needs("installer", "all"))
def restore_revision(
    number: int, body: Annotated[_Restore, json_body(_Restore)], request: Request, store: Store
) -> Response:
    """Bring a revision back."""
    if not body.may_stop_locating:
        contents, _ = store.revisions.get(number)
        _refuse_stoppage(request, store, store.site_of(parse_values(contents, store.site_file)))
    return _answer(store.restore(number, body.base), store)


@router.post("/plans", dependencies=needs("installer", "all"))
async def upload_plan(request: Request, store: Store, page: Annotated[int, Query(ge=1)] = 1) -> Response:
    """Keep the picture, or the page of a PDF, that the body holds."""
    plan = await _read_upload(request, partial(read_plan, page=page))
    image = await run_in_threadpool(keep_plan, plan, store.site_file.parent)
    return json({"image": image, "size_px": plan.size_px, "pages": plan.pages})


@router.get("/plans", dependencies=needs("installer", "all"), response_class=FileResponse)
def get_plan(store: Store, image: Annotated[str, Query(pattern=PLAN_NAME, max_length=1024)]) -> Response:
    """Give a picture in the site's folder, or one elsewhere that the site file names."""
    path = Path(store.site_file.parent, image)
    with suppress(OSError):
        if (store.is_own(image) or image in store.site_of(store.read().values).file_names) and path.is_file():
            return plan_response(path)
    raise HTTPException(404, f"there is no plan {image}")


@router.post("/walls", dependencies=needs("installer", "all", audit=None))
async def import_walls(request: Request, _store: Store, choices: Annotated[Json[Choices], Query()]) -> Response:
    """Give the building in the DXF, GeoJSON or IMDF file that the body holds. Nothing is written."""
    return json(await _read_upload(request, partial(request.app.state.read_walls, choices=choices)))


@router.post("/world", dependencies=needs("installer", "all", audit=None))
def place_site(known: Annotated[_KnownPoints, json_body(_KnownPoints)], _store: Store) -> Response:
    """Give the `[world]` that puts two points of the site at their places. Nothing is written."""
    places_deg = np.array([(each.longitude_deg, each.latitude_deg) for each in known.points])
    return json(World.through(np.array([each.point_m for each in known.points]), places_deg).model_dump())


@router.post("/rooms", dependencies=needs("installer", "all", audit=None))
def list_rooms(floor: Annotated[_Floor, json_body(_Floor)]) -> Response:
    """Give the rooms between some walls."""
    return json(find_rooms(floor.lines_m, floor.box_m, floor.door_m))


async def _read_upload(request: Request, read: Callable[[bytes], Result]) -> Result:
    upload = await read_body(request, MAX_UPLOAD_BYTES)
    async with request.app.state.one_upload:
        return await run_in_threadpool(run_apart, partial(read, upload))


def _refuse_stoppage(request: Request, store: SiteStore, site: Site) -> None:
    """Answer 428 if a site would stop the locating of tags. The page then asks the user, and may send it again."""
    state, cause = request.app.state, None
    if hasattr(state, "server"):
        anchors = {each["id"] for each in state.server.anchors.health(time.monotonic()) if each["state"] != "offline"}
        radios = {each["id"] for each in state.commissioning.radios.describe(state.server.site, lambda _tag: False)}
        cause = stoppage(state.server.site, site, anchors | radios)
    with suppress(InputError):  # A file that is missing or broken locates nothing.
        cause = cause or stoppage(store.site_of(store.read().values), site, None)
    if cause:
        raise HTTPException(428, cause)


def _answer(saved: Saved, store: SiteStore) -> Response:
    uids = {key: [entry[UID] for entry in each] for key, each in entries_of(store.with_uids(saved.values)).items()}
    return json({"version": saved.version, "values": saved.values, "uids": uids})
