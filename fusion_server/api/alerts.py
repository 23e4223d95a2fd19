"""Listing, acknowledging and clearing alerts."""

from typing import Annotated, Literal

from fastapi import APIRouter, HTTPException, Path, Query, Request, Response
from typing_extensions import TypedDict

from crossfix.fusion_server.alerts.desk import Action
from crossfix.fusion_server.alerts.record import Alert, AlertFilter, AlertType, State, Word
from crossfix.fusion_server.api.common import (
    MAX_ID,
    AssetText,
    KindAndLabels,
    PlaceAndTime,
    Text,
    View,
    json,
    problems,
    search_words,
)
from crossfix.fusion_server.api.guard import Asker, AuditNote, needs
from crossfix.fusion_server.view import ServerView

router = APIRouter(tags=["alerts"], responses=problems(503))

AlertId = Annotated[int, Path(ge=0, le=MAX_ID)]
STATES: dict[str, tuple[State, ...]] = {
    "all": AlertFilter().states,
    "open": ("active", "acknowledged"),
    "active": ("active",),
    "acknowledged": ("acknowledged",),
    "cleared": ("cleared",),
}


class AlertPage(TypedDict):
    """Alerts, newest first. `next` is the `before` of the next page, or null on the last."""

    alerts: list[Alert]
    next: int | None


@router.get("/alerts", dependencies=needs("viewer", "live"), response_model=AlertPage)
def list_alerts(
    request: Request,
    note: AuditNote,
    server: View,
    assets: KindAndLabels,
    where: PlaceAndTime,
    state: Literal["all", "open", "active", "acknowledged", "cleared"] = "all",
    type: AlertType | None = None,
    rule: Text = None,
    tag: Text = None,
    anchor: Text = None,
    search: AssetText = None,
    before: Annotated[int | None, Query(ge=0, le=MAX_ID)] = None,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 1000,
) -> Response:
    """List alerts. `open` ones are active or acknowledged. `start` and `end` bound the time of raising.

    `search` takes words in any order, and finds them in the message, the rule, the place and who dealt with it.
    """
    wanted = AlertFilter(
        STATES[state], None, type, rule, tag, where.zone, anchor, where.floor, where.start_s, where.end_s, before
    )
    if request.query_params.keys() & {"kind", "label", "asset"}:  # An account's limit alone keeps those about no tag.
        wanted = wanted._replace(assets=assets)
    note.action = "read" if "cleared" in wanted.states and request.state.caller.history else None
    found = server.alerts.read(wanted._replace(words=_words(server, search or "")), limit + 1)
    return json({"alerts": found[:limit], "next": found[limit - 1]["id"] if len(found) > limit else None})


@router.get("/alerts/{id}", dependencies=needs("viewer", "live"), response_model=Alert, responses=problems(404))
def get_alert(server: View, id: AlertId) -> Response:
    """Give one alert."""
    return json(_find(server, id))


@router.post(
    "/alerts/{id}/acknowledge",
    dependencies=needs("operator", "live", audit="acknowledged"),
    response_model=Alert,
    responses=problems(403, 404),
)
def acknowledge_alert(server: View, asker: Asker, note: AuditNote, id: AlertId) -> Response:
    """Say that someone has seen an alert. It stays open."""
    return _stamp(server, id, "acknowledged_s", asker.name, note)


@router.post(
    "/alerts/{id}/clear",
    dependencies=needs("operator", "live", audit="cleared"),
    response_model=Alert,
    responses=problems(403, 404),
)
def clear_alert(server: View, asker: Asker, note: AuditNote, id: AlertId) -> Response:
    """Clear an alert. It is raised again only if its condition ends and comes back."""
    return _stamp(server, id, "cleared_s", asker.name, note)


def _words(server: ServerView, search: str) -> tuple[Word, ...]:
    """Stored alerts hold no names, so each word comes with the assets that have it in theirs."""
    ledger, words = server.assets.ledger, tuple(Word(text, {}) for text in search_words(search.lower()))
    for word in words:
        for id in (id for id, asset in ledger.assets.items() if word.text in (asset.name or "").lower()):
            for period in ledger.by_asset.get(id, ()):
                word.periods.setdefault(period.tag, []).append(period)
    return words


def _find(server: ServerView, id: int) -> Alert:
    if found := server.alerts.read(AlertFilter(id=id), 1):
        return found[0]
    raise HTTPException(404, "there is no such alert")


def _stamp(server: ServerView, id: int, action: Action, by: str, note: AuditNote) -> Response:
    alert = _find(server, id)
    note.tag, note.detail = alert["tag"], f"alert of the type {alert['type']}"  # A rule's name may give a place.
    return json(alert if alert[action] else server.alerts.request(alert, action, by).result(timeout=10))
