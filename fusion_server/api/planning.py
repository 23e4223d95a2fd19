"""The editor's forecast of a draft, and its proposal of anchors."""

from functools import partial
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field

from crossfix.fusion_server.api.common import json
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.saving import Draft, Drafted, Store, json_body
from crossfix.fusion_server.editing.apart import run_apart

router = APIRouter(prefix="/editor", include_in_schema=False, dependencies=needs("installer", "all", audit=None))


class _Wanted(Drafted):
    count: int | None = None
    p95_m: float | None = Field(None, ge=0.01, le=100)
    keep: bool = True


@router.post("/forecast")
def get_forecast(site: Draft, request: Request) -> Response:
    """Give the figures of `crossfix plan`, and each floor's mean error as [y][x], with null for no fix."""
    from crossfix.survey.planning.forecast import figures_and_maps  # It brings scipy, which most servers never need.

    # A large site takes seconds, in which a running server's fixes would wait.
    work = partial(figures_and_maps, site)
    return json(run_apart(work, "the forecast") if hasattr(request.app.state, "server") else work())


@router.post("/proposal")
def get_proposal(wanted: Annotated[_Wanted, json_body(_Wanted)], store: Store) -> Response:
    """Give the tables of proposed anchors. Nothing is written."""
    from crossfix.survey.planning.proposal import propose

    site = wanted.site(store)
    return json(run_apart(partial(propose, site, count=wanted.count, p95_m=wanted.p95_m, keep=wanted.keep), "planning"))
