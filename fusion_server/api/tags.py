"""Where the tags are now."""

import heapq
from collections.abc import Collection
from typing import Annotated, Any, Literal, NotRequired

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool
from typing_extensions import TypedDict

from crossfix.fusion_server.api.common import AssetText, KindAndLabels, TagId, Text, View, json, problems
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.near import Corner, Goal, Near, nearest_first, way_between
from crossfix.fusion_server.assets.search import AssetSearch
from crossfix.fusion_server.fusing.recent import Located
from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.tags.records import Position
from crossfix.fusion_server.telemetry.records import TagTelemetry
from crossfix.fusion_server.view import ServerView

router = APIRouter(tags=["tags"], dependencies=needs("viewer", "live"))

State = Literal["fresh", "stale"]
TagLimit = Annotated[int, Query(ge=1, le=100_000)]
PAGE_TAGS = 20_000


class Tag(Position):
    """A tag's latest position."""

    kind: str | None
    labels: dict[str, str]
    age_s: float
    state: State
    telemetry: TagTelemetry | None
    #: Only with `near` or `near_tag`.
    distance_m: NotRequired[float]
    #: Likewise. It is by doors and stairs, and null if the site file shows no way.
    walk_m: NotRequired[float | None]


class Walks(TypedDict):
    """By tag, how far it is by doors and stairs, or null. `way` leads to `to` or `to_tag`, if there is one."""

    walks_m: dict[str, float | None]
    way: list[Corner] | None


class TagPage(TypedDict):
    """Tags in order of id, or of distance. `next` is the `after` of the next page, and `total` counts all pages."""

    tags: list[Tag]
    total: int
    next: str | None


class Bearing(TypedDict):
    """What one anchor made of a tag's last packet: a unit vector in the world, a range, or both."""

    anchor: str
    direction: tuple[float, float, float] | None
    range_m: float | None


class Bearings(TypedDict):
    """The anchors' views of one fix."""

    time_s: float
    bearings: list[Bearing]


class Likelihood(TypedDict):
    """The chance that the tag is in each cell, as [y][x] from the corner `min_m`."""

    time_s: float
    min_m: tuple[float, float]
    cell_m: float
    probability: list[list[float]]


def as_tag(server: ServerView, position: Position, utc_s: float) -> Tag:
    """Add what depends on the moment of asking."""
    age_s = round(abs(utc_s - position["time_s"]), 3)
    # A position read back from history is stale however young it is: nothing says that the tag is still heard.
    stale = age_s > position.get("stale_s", server.site.tracking.stale_s) or "restored" in position
    asset = server.assets.of(position["tag"])
    return {
        **position,
        "name": asset.name,
        "kind": asset.kind,
        "labels": dict(asset.labels),
        "age_s": age_s,
        "state": "stale" if stale else "fresh",
        "telemetry": server.telemetry.latest.get(position["tag"]),
    }


def page_of_tags(
    server: ServerView, ids: Collection[str], search: str | None, after: str | None, limit: int
) -> tuple[list[str], int, str | None]:
    """Return the first ids that match a search and follow `after`, how many match, and the `after` of the next page."""
    ids = _matching(server, ids, search)
    page = heapq.nsmallest(limit + 1, ids if after is None else [tag for tag in ids if tag > after])
    return page[:limit], len(ids), page[limit - 1] if len(page) > limit else None


def _listed(
    server: View,
    assets: KindAndLabels,
    origin: Near,
    zone: Text = None,
    floor: Text = None,
    state: State | None = None,
    search: AssetText = None,
    after: Text = None,
    limit: TagLimit = PAGE_TAGS,
) -> dict[str, Any]:
    latest, utc_s = server.team.latest(), server.utc_s()
    wanted = Filter(zone=zone, floor=floor)
    ids = [tag for tag in latest if (assets is None or tag in assets) and wanted.admits_position(latest[tag])]
    if state is not None:
        ids = [tag for tag in ids if as_tag(server, latest[tag], utc_s)["state"] == state]
    if origin is None:
        page, total, following = page_of_tags(server, ids, search, after, limit)
        return {"tags": [as_tag(server, latest[tag], utc_s) for tag in page], "total": total, "next": following}
    if after is not None:
        raise HTTPException(400, "the nearest tags come on one page: raise `limit` in place of `after`")
    others = [latest[tag] for tag in _matching(server, ids, search) if tag != origin.tag]
    nearest = nearest_first(server.site, origin, others)[:limit]
    tags = [{**as_tag(server, n.position, utc_s), "distance_m": n.distance_m, "walk_m": n.walk_m} for n in nearest]
    return {"tags": tags, "total": len(others), "next": None}


#: The `TagPage` that a request's parameters ask for.
Listed = Annotated[dict[str, Any], Depends(_listed)]


@router.get("/tags", response_model=TagPage, responses=problems(404))
def list_tags(page: Listed) -> Response:
    """List the tags that are not gone, by id or nearest first. `search` takes words in any order."""
    return json(page)


@router.get("/ways", response_model=Walks, responses=problems(404))
def get_ways(server: View, origin: Near, goal: Goal) -> Response:
    """Give the length of the walk from a place to every tag, and the way to one place or tag."""
    if origin is None:
        raise HTTPException(400, "say where the walks start: give `near` or `near_tag`")
    nearest = nearest_first(server.site, origin, list(server.team.latest().values()))
    walks_m = {each.position["tag"]: each.walk_m for each in nearest}
    return json({"walks_m": walks_m, "way": goal and way_between(server.site, origin, goal)})


@router.get("/tags/{id}", response_model=Tag, responses=problems(404))
async def get_tag(server: View, id: TagId) -> Response:
    """Give one tag's latest position."""
    # Handing over to a thread takes longer than the look-up, unless another worker has to be asked.
    position = server.team.own_latest([id]).get(id) or await run_in_threadpool(_latest, server, id)
    return json(as_tag(server, position, server.utc_s()))


@router.get("/tags/{id}/bearings", response_model=Bearings, responses=problems(404))
def get_bearings(server: View, id: TagId) -> Response:
    """Give each anchor's own view of the tag's last packet."""
    fix, seen = _last_fix(server, id)
    directions = seen.bearings(server.learning.standing.posed_engine)[0]
    ranges_m, readings = np.full(len(server.site.anchors), np.nan), seen.readings()
    ranges_m[readings.anchor] = readings.range_m
    bearings = [
        {
            "anchor": name,
            "direction": None if np.isnan(direction).any() else direction.round(4).tolist(),
            "range_m": range_m,
        }
        for name, direction, range_m in zip(
            server.site.anchor_ids, directions.astype(float), ranges_m.round(3).tolist(), strict=True
        )
        if np.isfinite(direction).all() or np.isfinite(range_m)
    ]
    return json({"time_s": float(fix.time_s[0]), "bearings": bearings})


@router.get("/tags/{id}/likelihood", response_model=Likelihood, responses=problems(404))
def get_likelihood(server: View, id: TagId, cells: Annotated[int, Query(ge=16, le=40_000)] = 10_000) -> Response:
    """Give the likelihood map of the tag's last packet, in at most `cells` cells."""
    fix, seen = _last_fix(server, id)
    found = seen.likelihood_map(server.learning.standing.posed_engine, cells)
    if found is None:
        raise HTTPException(404, f"the {server.engine.name} engine makes no likelihood maps")
    probability = np.ascontiguousarray(found.probability, float).round(9)
    return json(
        {"time_s": float(fix.time_s[0]), "min_m": found.min_m, "cell_m": found.cell_m, "probability": probability}
    )


def _matching(server: ServerView, ids: Collection[str], search: str | None) -> Collection[str]:
    if search is None:
        return ids
    wanted, latest = AssetSearch(search), server.team.latest()
    return [tag for tag in ids if wanted.matches(tag, server.assets.of(tag), _places(latest.get(tag)))]


def _places(position: Position | None) -> list[str]:
    if position is None:
        return []
    return [*position["zones"], position["floor"] if position["inside"] else "outside"]


def _latest(server: ServerView, tag: str) -> Position:
    if (position := server.team.latest([tag]).get(tag)) is None:
        if tag in server.heard:
            raise HTTPException(404, "this tag is heard, but too poorly for a position: see /tags/{id}/heard")
        raise HTTPException(404, "this tag has not been heard, or is gone: /assets/{id} says where it was last seen")
    return position


def _last_fix(server: ServerView, tag: str) -> Located:
    _latest(server, tag)
    if (found := server.recent.last_of(tag)) is None:
        raise HTTPException(404, "this server holds no recent packet of this tag")
    return found
