"""Who runs which revision, undoing a rollout, and the radios that wait to be placed."""

import time
from typing import Annotated

from fastapi import APIRouter, Depends, FastAPI, Query, Request, Response
from typing_extensions import TypedDict

from crossfix.fusion_server.api.common import Text, View, json, problems
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.saving import Store
from crossfix.fusion_server.commissioning.radios import Radio, radio_over
from crossfix.fusion_server.commissioning.rollout import AnchorProgress
from crossfix.fusion_server.commissioning.task import Commissioning
from crossfix.shared.transport.status import Digest

router = APIRouter(tags=["commissioning"])


def add_commissioning(app: FastAPI, task: Commissioning) -> None:
    """Give an application the routes of a task. It must have the editor too, through whose store an undo is saved."""
    app.state.commissioning = task
    app.include_router(router, prefix="/api/v1")


async def _commissioning(request: Request) -> Commissioning:
    return request.app.state.commissioning


_Task = Annotated[Commissioning, Depends(_commissioning)]


class RolloutState(TypedDict):
    """The revisions are those of the site file, and `bundle` is the model that the anchors run."""

    revision: str
    bundle: str | None
    #: The revision that the anchors are fetching, while the server waits for them.
    pending: str | None
    #: The revision that an undo would go back to.
    previous: str | None
    #: Why the files as they now are do not run, or cannot be shipped.
    problem: str | None
    anchors: list[AnchorProgress]


class RadioList(TypedDict):
    """Every unplaced radio, and from a second after the first request the placed ones too."""

    radios: list[Radio]
    #: The id of the radio that the tag of the request is held under, if one clearly hears it best.
    over_tag: str | None


@router.get("/rollout", dependencies=needs("viewer", "site"), response_model=RolloutState)
async def get_rollout(task: _Task) -> Response:
    """Tell which revision the server and each anchor run."""
    rollout, previous = task.rollout, task.undo.previous
    running, pending = rollout.running, rollout.pending
    return json(
        RolloutState(
            revision=running.site.revision,
            bundle=running.bundle_id,
            pending=pending.site.revision if pending else None,
            previous=previous.site.revision if previous else None,
            problem=rollout.problem,
            anchors=rollout.progress(time.monotonic()),
        )
    )


@router.post(
    "/rollout/undo", dependencies=needs("installer", "site"), status_code=204, responses=problems(400, 403, 409)
)
def undo_rollout(task: _Task, _: Store, revision: Annotated[Digest, Query()]) -> None:
    """Go back to the site and the model that ran before. `revision` must be the one that runs now."""
    task.undo.undo(revision)


@router.get("/radios", dependencies=needs("viewer", "all"), response_model=RadioList)
async def list_radios(task: _Task, server: View, tag: Text = None) -> Response:
    """List how strongly each radio hears its nearest tags. Ask about once a second while a tag is held under one."""
    task.identifying = True
    site = server.site
    radios = task.radios.describe(site, lambda each: not site.tracking.only_listed or each in server.assets.by_tag)
    return json(RadioList(radios=radios, over_tag=radio_over(radios, tag) if tag else None))
