"""Who hears a tag, whether or not it can be located."""

from math import isnan

from fastapi import APIRouter, HTTPException, Response
from typing_extensions import TypedDict

from crossfix.fusion_server.api.common import AssetText, TagId, Text, View, json, problems
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.tags import PAGE_TAGS, TagLimit, page_of_tags
from crossfix.fusion_server.tags.heard import Listeners, last_heard_s, listeners_of
from crossfix.fusion_server.view import ServerView

router = APIRouter(tags=["tags"], dependencies=needs("viewer", "live"))


class Listener(TypedDict):
    """When an anchor last heard a tag, and how strongly. `rssi_dbm` is null where the server is not told."""

    anchor: str
    rssi_dbm: float | None
    time_s: float


class HeardTag(TypedDict):
    """A tag and the anchors that hear it, the strongest first."""

    tag: str
    name: str | None
    time_s: float
    age_s: float
    heard: list[Listener]
    #: Why its encrypted telemetry, presses included, is being refused. Only the server of partition 0 knows.
    refusal: str | None


class HeardPage(TypedDict):
    """Tags in order of id. `next` is the `after` of the next page, and `total` counts all pages."""

    tags: list[HeardTag]
    total: int
    next: str | None


@router.get("/heard", response_model=HeardPage)
def list_heard(server: View, search: AssetText = None, after: Text = None, limit: TagLimit = PAGE_TAGS) -> Response:
    """List the tags heard but not located: those with no position in the `stale_s` up to their last packet."""
    heard, latest, utc_s = dict(server.heard), server.team.own_latest(), server.utc_s()
    ids = [
        tag
        for tag, listeners in heard.items()
        if tag not in latest or last_heard_s(listeners) > latest[tag]["time_s"] + server.site.tracking.stale_s
    ]
    page, total, following = page_of_tags(server, ids, search, after, limit)
    return json(
        {"tags": [_heard_tag(server, tag, heard[tag], utc_s) for tag in page], "total": total, "next": following}
    )


@router.get("/tags/{id}/heard", response_model=HeardTag, responses=problems(404))
def get_heard(server: View, id: TagId) -> Response:
    """Say which anchors hear a tag, and how strongly."""
    listeners = dict(server.heard.get(id, {}))
    if server.team.own_latest([id]) and (located := server.recent.last_of(id)):
        for anchor, hearing in listeners_of(server.site, *located)[0].items():
            listeners[anchor] = max(hearing, listeners.get(anchor, hearing))
    if not listeners:
        raise HTTPException(404, "this server holds no recent packet of this tag")
    return json(_heard_tag(server, id, listeners, server.utc_s()))


def _heard_tag(server: ServerView, tag: str, listeners: Listeners, utc_s: float) -> HeardTag:
    last_s = last_heard_s(listeners)
    heard: list[Listener] = [
        {"anchor": anchor, "rssi_dbm": None if isnan(rssi_dbm) else round(rssi_dbm, 1), "time_s": round(time_s, 6)}
        for anchor, (time_s, rssi_dbm) in listeners.items()
        if time_s >= last_s - server.site.tracking.stale_s
    ]
    heard.sort(key=lambda each: (each["rssi_dbm"] is None, -(each["rssi_dbm"] or 0), each["anchor"]))
    name, age_s = server.assets.names.get(tag), round(abs(utc_s - last_s), 3)
    return {
        "tag": tag,
        "name": name,
        "time_s": round(last_s, 6),
        "age_s": age_s,
        "heard": heard,
        "refusal": server.gateways.refusals.get(tag),
    }
