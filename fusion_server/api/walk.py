"""The editor's routes for a walk or a survey. Each answers with the walk's state."""

from typing import Annotated, Any

from fastapi import APIRouter, Depends, Request, Response
from pydantic import BaseModel, Field

from crossfix.fusion_server.api.common import json
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.saving import Store, json_body
from crossfix.fusion_server.editing.store import ConflictError
from crossfix.fusion_server.walking.desk import NoWalkError, WalkDesk
from crossfix.shared.reports.rows import MAX_TAG_LENGTH
from crossfix.shared.site.schema import Point3

router = APIRouter(prefix="/editor/walk", include_in_schema=False, dependencies=needs("installer", "all"))


def _desk(request: Request, _store: Store) -> WalkDesk:
    """It depends on the store so that a `ConflictError` becomes 409."""
    desk: WalkDesk = request.app.state.walk_desk
    return desk


Desk = Annotated[WalkDesk, Depends(_desk)]


class WalkRequest(BaseModel):
    """The tag that will be carried."""

    tag: str = Field(min_length=1, max_length=MAX_TAG_LENGTH)


class Here(BaseModel):
    """Where the tag now is."""

    position_m: Point3


@router.get("")
def state(desk: Desk) -> Response:
    """Describe the walk. With none, its `stage` is "none"."""
    try:
        return json(desk.ask("state"))
    except NoWalkError:
        return json({"stage": "none"})


@router.post("/start")
def start(body: Annotated[WalkRequest, json_body(WalkRequest)], desk: Desk, store: Store, request: Request) -> Response:
    """Begin to record one tag."""
    if (connection := getattr(request.app.state, "connection", None)) is None:
        raise ConflictError("a walk needs the running server: open its editor, and not that of `crossfix setup`")
    desk.start(store.checked(store.read().values), body.tag, connection.address)
    return state(desk)


@router.post("/here")
def here(body: Annotated[Here, json_body(Here)], desk: Desk) -> Response:
    """Add a surveyed point, at which the tag must now stay for a while."""
    desk.ask("stand", body.position_m)
    return state(desk)


@router.post("/not-here")
def not_here(desk: Desk) -> Response:
    """Take the last point back."""
    desk.ask("drop_point")
    return state(desk)


@router.post("/fit")
def fit(desk: Desk, store: Store) -> Response:
    """Start to calibrate the saved site from all that was recorded."""
    desk.ask("fit", store.checked(store.read().values))
    return state(desk)


@router.post("/resume")
def resume(desk: Desk) -> Response:
    """Drop the fit, and record more."""
    desk.ask("resume")
    return state(desk)


@router.post("/save")
def save(desk: Desk, store: Store) -> Response:
    """Save the fit as a revision of the site file, and forget the recording."""
    from crossfix.survey.calibration.site_file import put_fitted

    outcome = desk.ask("outcome")

    def change(values: dict[str, Any]) -> None:
        if store.checked(values).revision != outcome.given.revision:
            raise ConflictError("the site has changed since the fit; calibrate again")
        put_fitted(values, outcome.given, outcome.fitted)

    store.update(
        change, "Calibrated from a survey" if outcome.report["measure"] == "points" else "Calibrated from a walk"
    )
    return discard(desk)


@router.post("/discard")
def discard(desk: Desk) -> Response:
    """Forget the recording and any fit."""
    desk.end()
    return state(desk)
