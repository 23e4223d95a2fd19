"""What the tags are fixed to, and where each was last seen. In a path, `{id}` is an asset's id or that of its tag."""

import heapq
import math
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Any, TypeVar

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from pydantic import BaseModel, ValidationError
from typing_extensions import TypedDict

from crossfix.fusion_server.accounts.callers import Caller
from crossfix.fusion_server.api.asset_views import AssetView, asset_views, similar_tags
from crossfix.fusion_server.api.common import AssetText, KindAndLabels, TagId, Text, View, json, problems
from crossfix.fusion_server.api.download import DOWNLOAD, download
from crossfix.fusion_server.api.guard import Asker, AuditNote, needs
from crossfix.fusion_server.api.history import Deleted, erase
from crossfix.fusion_server.api.saving import read_body
from crossfix.fusion_server.api.small_body import request_body, takes
from crossfix.fusion_server.api.tags import PAGE_TAGS, TagLimit, page_of_tags
from crossfix.fusion_server.assets.changes import Draft, InUseError
from crossfix.fusion_server.assets.choice import Choice
from crossfix.fusion_server.assets.edits import Edit, NewAsset, Tagging, valid_tag
from crossfix.fusion_server.assets.ledger import Period
from crossfix.fusion_server.assets.search import AssetSearch
from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.view import ServerView
from crossfix.shared.errors import InputError
from crossfix.shared.site.schema import explain

router = APIRouter(tags=["assets"], responses=problems(503))

MAX_BODY_BYTES = 20 << 20
Form = TypeVar("Form", bound=BaseModel)
OnlyFree = Annotated[str | None, Header(description="`*` refuses a tag that is described already.")]


class AssetPage(TypedDict):
    """Assets in order of tag id, or else of their own. `next` is the `after` of the next page; `total` counts all."""

    assets: list[AssetView]
    total: int
    next: str | None


class SheetSummary(TypedDict):
    """How many tags a file lists, how many of those it changes, and the labels that its columns became."""

    tags: int
    changed: int
    labels: list[str]
    #: By tag of the file, the known tags whose ids differ only in letter case or colons.
    similar: dict[str, list[str]]


async def _body(request: Request) -> bytes:
    """Read a body after the token has been checked, and only up to a limit. FastAPI itself would do neither."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(400, "send the content itself as the body, as `curl --data-binary @FILE` does")
    return await read_body(request, MAX_BODY_BYTES)


Body = Annotated[bytes, Depends(_body)]


def _takes(form: type[BaseModel] | None) -> dict[str, Any]:
    """Declare a route that changes assets by a `Body`: JSON of some form, or else CSV."""
    return {
        "dependencies": needs("operator", "live"),
        "responses": problems(404, 412, 413),
        "openapi_extra": takes(form) if form else request_body({"type": "string"}, "text/csv"),
    }


@router.get("/assets", dependencies=needs("viewer", "live"), response_model=AssetPage)
def list_assets(
    server: View,
    wanted: KindAndLabels,
    search: AssetText = None,
    heard: Annotated[bool | None, Query(description="True keeps the tags that are in /tags, false the rest.")] = None,
    described: Annotated[bool | None, Query(description="True keeps those with a name, kind or label.")] = None,
    untagged: Annotated[bool, Query(description="True lists the assets that bear no tag now instead.")] = False,
    after: Text = None,
    limit: TagLimit = PAGE_TAGS,
) -> Response:
    """List every tag that has been described or seen, gone ones too, with the asset that bears it now."""
    if untagged:
        own = [] if heard or described is False else _untagged(server, wanted, search)
        page = heapq.nsmallest(limit + 1, (id for id in own if id > (after or "")))
        page, total, following = page[:limit], len(own), page[limit - 1] if len(page) > limit else None
    else:
        live, listed = set(server.team.latest()), set(server.assets.by_tag)
        ids = listed if wanted is None else {tag for tag in listed if tag in wanted}
        if wanted is None and not described:
            ids = ids.union(live, () if heard else server.last_seen.tags())
        for keep, those in ((heard, live), (described, listed)):
            if keep is not None:
                ids = ids & those if keep else ids - those
        page, total, following = page_of_tags(server, ids, search, after, limit)
    return json({"assets": asset_views(server, page), "total": total, "next": following})


@router.post("/assets", status_code=201, response_model=AssetView, **_takes(NewAsset))
def add_asset(server: View, caller: Asker, note: AuditNote, body: Body, if_none_match: OnlyFree = None) -> Response:
    """Make an asset, and give it a tag from now on. The tag's past stays with its earlier bearer."""
    new = _read(NewAsset, body)
    with _changing(server, caller) as draft:
        if new.tag and if_none_match == "*":
            draft.check_free(new.tag)
        draft.give(id := draft.create(new), new.tag, new.since_s)
    note.detail, note.tag = f"made {id}", new.tag
    return json(asset_views(server, [id])[0], 201)


@router.get("/assets.csv", dependencies=needs("viewer", "live"), response_class=Response, responses=DOWNLOAD)
def export_assets(server: View, wanted: KindAndLabels) -> Response:
    """Download the assets that bear tags, for a spreadsheet. Tags that are being heard have a row too."""
    from crossfix.fusion_server.assets.sheet import table_of  # It loads pyarrow, which most servers never need.

    tags = [tag for tag in (*server.assets.by_tag, *server.team.latest()) if wanted is None or tag in wanted]
    return download("assets", "excel", [table_of({tag: server.assets.of(tag) for tag in tags})])


@router.post("/assets.csv", response_model=SheetSummary, **_takes(None))
def import_assets(server: View, caller: Asker, note: AuditNote, body: Body) -> Response:
    """Correct the tags' present bearers by a CSV file's rows, all or none. Other tags stay as they are."""
    from crossfix.fusion_server.assets.sheet import read_sheet

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "assets.csv")
        path.write_bytes(body)
        try:
            edits = read_sheet(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), "the file")) from error
    with _changing(server, caller) as draft:
        changed = draft.edit(edits)
    note.detail = f"changed {changed} of the assets " + ", ".join(edits)
    labels = sorted(next(iter(edits.values())).labels)  # Every row has every column.
    return json({"tags": len(edits), "changed": changed, "labels": labels, "similar": similar_tags(server, [*edits])})


@router.get("/assets/{id}", dependencies=needs("viewer", "live"), response_model=AssetView, responses=problems(404))
def get_asset(server: View, caller: Asker, id: TagId) -> Response:
    """Give one asset's name, kind and labels, the tags that it has borne, and where it was last seen."""
    (view,) = asset_views(server, [id])
    is_known = view["id"] or view["last_seen"] or id in server.assets.by_tag
    if not is_known or not caller.sees(view["kind"]):
        raise HTTPException(404, "this tag has been neither described nor seen")
    return json(view)


@router.patch("/assets/{id}", response_model=AssetView, **_takes(Edit))
def edit_asset(
    server: View, caller: Asker, note: AuditNote, id: TagId, body: Body, if_none_match: OnlyFree = None
) -> Response:
    """Describe a tag, seen or not, or correct its asset's description. A correction holds for the asset's past too."""
    edit = _read(Edit, body)
    with _changing(server, caller) as draft:
        if if_none_match == "*":
            draft.check_free(id)
        draft.edit({valid_tag(id): edit})
    note.detail = "set " + ", ".join(
        f"kind {edit.kind}" if key == "kind" else key for key in sorted(edit.model_fields_set)
    )
    return json(asset_views(server, [id])[0])


@router.put("/assets/{id}/tag", response_model=AssetView, **_takes(Tagging))
def change_tag(
    server: View, caller: Asker, note: AuditNote, id: TagId, body: Body, if_none_match: OnlyFree = None
) -> Response:
    """Give an asset another tag from now on, or with null take its tag off. Its history stays whole."""
    tagging, id = _read(Tagging, body), _id_of(server, id)
    with _changing(server, caller) as draft:
        if tagging.tag and if_none_match == "*":
            draft.check_free(tagging.tag, but_for=id)
        draft.give(id, tagging.tag, tagging.since_s)
    note.detail = f"gave {id} the tag {tagging.tag}" if tagging.tag else f"took the tag off {id}"
    return json(asset_views(server, [id])[0])


@router.delete("/assets/{id}", dependencies=needs("operator", "live"), status_code=204)
def delete_asset(server: View, caller: Asker, id: TagId) -> None:
    """Remove what was entered for an asset, and free its tag. Its history stays, with no name.

    If its history has been deleted in the last minute, its tag's IRK goes too: that would tell a person's phone.
    """
    tag = server.assets.ledger.tag_of(id) or id
    is_erased = tag in server.forgotten.deleted_s
    with _changing(server, caller) as draft:
        draft.edit({id: None})
    if is_erased and tag not in server.assets.by_tag and tag in server.gateways.keys.by_tag:
        server.gateways.keys.enter(tag, {"irk": None})


@router.delete(
    "/assets/{id}/history", dependencies=needs("admin", "all"), response_model=Deleted, responses=problems(404)
)
def delete_asset_history(server: View, note: AuditNote, id: TagId) -> Response:
    """Delete all that was recorded while an asset bore a tag. What its tags' other bearers did stays."""
    id = _id_of(server, id)
    periods = server.assets.ledger.by_asset.get(id, [])
    tags = {period.tag for period in periods}
    last = server.last_seen.of(tags) | server.team.latest(tags)
    stale = [each for each in periods if each.tag in last and each.holds(each.tag, last[each.tag]["time_s"])]
    note.detail = f"deleted the history of {id}"
    return erase(server, [*periods, *(each for period in stale for each in _aftermath(server, period))])


def _aftermath(server: ServerView, period: Period) -> list[Period]:
    """A tag that has not been located since a period ended still shows that bearer's place: now, and where it was lost.

    Return the moments that must go too. What the tag has said of itself since is its next bearer's, and stays.
    """
    if period.end_s == math.inf:
        return []
    lost = server.events.read(Filter(period.tag, start_s=period.end_s), 0, 10)
    moments = [Period(period.tag, event["time_s"] - 1e-3, event["time_s"] + 1e-3) for event in lost]
    return [*moments, Period(period.tag, server.utc_s())]


def _read(form: type[Form], body: bytes) -> Form:
    try:
        return form.model_validate_json(body)
    except ValidationError as error:
        raise InputError(explain(error)) from error


def _id_of(server: ServerView, key: str) -> str:
    ledger = server.assets.ledger
    if (id := key if ledger.has(key) else ledger.period(key).asset) is None:
        raise HTTPException(404, "no asset has this id, or bears a tag with it")
    return id


@contextmanager
def _changing(server: ServerView, caller: Caller) -> Iterator[Draft]:
    """Give a draft, and refuse its changes if they touch an asset beyond the caller's kinds."""
    with server.asset_keeper.changing() as draft:
        try:
            yield draft
        except InUseError as error:
            raise HTTPException(412, str(error) if caller.sees(error.kind) else "this id is in use") from error
        if not all(map(caller.sees, draft.kinds_touched)):
            raise HTTPException(403, "your account may change only assets of the kinds that it is limited to")


def _untagged(server: ServerView, wanted: Choice | None, search: str | None) -> list[str]:
    ledger, words = server.assets.ledger, AssetSearch(search or "")
    return [
        id
        for id, asset in ledger.assets.items()
        if ledger.tag_of(id) is None and (wanted is None or wanted.admits_asset(id)) and words.matches("", asset)
    ]
