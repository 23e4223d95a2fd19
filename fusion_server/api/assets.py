"""What the tags are fixed to, and where each was last seen."""

import codecs
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, Header, HTTPException, Query, Request, Response
from pydantic import ValidationError
from typing_extensions import TypedDict

from crossfix.fusion_server.api.common import AssetText, KindAndLabels, TagId, Text, View, json, problems
from crossfix.fusion_server.api.download import DOWNLOAD, download
from crossfix.fusion_server.api.guard import needs
from crossfix.fusion_server.api.saving import read_body
from crossfix.fusion_server.api.tags import PAGE_TAGS, TagLimit, as_tag, page_of_tags
from crossfix.fusion_server.assets.edits import Edit
from crossfix.fusion_server.assets.keeper import InUseError
from crossfix.fusion_server.tags.records import Sample, add_degrees
from crossfix.fusion_server.telemetry.records import TagTelemetry
from crossfix.fusion_server.view import ServerView
from crossfix.shared.errors import InputError
from crossfix.shared.reports.rows import MAX_TAG_LENGTH, is_valid_tag
from crossfix.shared.site.schema import explain
from crossfix.shared.site.world import DEGREE_KEYS

_SAMPLE_KEYS = [key for key in Sample.__annotations__ if key not in DEGREE_KEYS]

router = APIRouter(tags=["assets"], responses=problems(503))

MAX_BODY_BYTES = 20 << 20


class AssetView(TypedDict):
    """A tag's name, kind and labels, and its last position: null if it is `unseen`."""

    tag: str
    name: str | None
    kind: str | None
    labels: dict[str, str]
    state: Literal["fresh", "stale", "gone", "unseen"]
    last_seen: Sample | None
    telemetry: TagTelemetry | None


class AssetPage(TypedDict):
    """Assets in order of tag id. `next` is the `after` of the next page, and `total` counts all pages."""

    assets: list[AssetView]
    total: int
    next: str | None


class SheetSummary(TypedDict):
    """How many tags a file lists, how many of those it changes, and the labels that its columns became."""

    tags: int
    changed: int
    labels: list[str]


async def _body(request: Request) -> bytes:
    """Read a body after the token has been checked, and only up to a limit. FastAPI itself would do neither."""
    if request.headers.get("content-type", "").startswith("multipart/"):
        raise HTTPException(400, "send the content itself as the body, as `curl --data-binary @FILE` does")
    return await read_body(request, MAX_BODY_BYTES)


Body = Annotated[bytes, Depends(_body)]


def _takes(media_type: str, schema: dict[str, Any]) -> dict[str, Any]:
    """Declare a `Body` to OpenAPI."""
    return {"requestBody": {"required": True, "content": {media_type: {"schema": schema}}}}


@router.get("/assets", dependencies=needs("viewer", "live"), response_model=AssetPage)
def list_assets(
    server: View,
    wanted: KindAndLabels,
    search: AssetText = None,
    heard: Annotated[bool | None, Query(description="True keeps the tags that are in /tags, false the rest.")] = None,
    described: Annotated[bool | None, Query(description="True keeps those with a name, kind or label.")] = None,
    after: Text = None,
    limit: TagLimit = PAGE_TAGS,
) -> Response:
    """List every tag that has been described or seen, gone ones too."""
    live, listed = set(server.team.latest()), set(server.assets.by_tag)
    ids = listed if wanted is None else wanted
    if wanted is None and not described:
        ids = ids.union(live, () if heard else server.last_seen.tags())
    for keep, those in ((heard, live), (described, listed)):
        if keep is not None:
            ids = ids & those if keep else ids - those
    page, total, following = page_of_tags(server, ids, search, after, limit)
    return json({"assets": _views(server, page), "total": total, "next": following})


@router.get("/assets.csv", dependencies=needs("viewer", "live"), response_class=Response, responses=DOWNLOAD)
def export_assets(server: View) -> Response:
    """Download the assets for a spreadsheet. Tags that are being heard have a row too, ready to be named."""
    from crossfix.fusion_server.assets.sheet import table_of  # It loads pyarrow, which most servers never need.

    assets = {tag: server.assets.of(tag) for tag in (*server.assets.by_tag, *server.team.latest())}
    return download("assets", "csv", [table_of(assets)], codecs.BOM_UTF8)  # Without the mark, Excel garbles accents.


@router.post(
    "/assets.csv",
    dependencies=needs("operator", "live"),
    response_model=SheetSummary,
    openapi_extra=_takes("text/csv", {"type": "string"}),
    responses=problems(403, 413),
)
def import_assets(server: View, body: Body) -> Response:
    """Take a CSV file's rows, all or none. Tags that it does not list stay as they are."""
    from crossfix.fusion_server.assets.sheet import read_sheet

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "assets.csv")
        path.write_bytes(body)
        try:
            edits = read_sheet(path)
        except InputError as error:
            raise InputError(str(error).replace(str(path), "the file")) from error
    labels = sorted(next(iter(edits.values())).labels)  # Every row has every column.
    return json({"tags": len(edits), "changed": server.asset_keeper.edit(edits), "labels": labels})


@router.get("/assets/{id}", dependencies=needs("viewer", "live"), response_model=AssetView, responses=problems(404))
def get_asset(server: View, id: TagId) -> Response:
    """Give one tag's name, kind and labels, and where it was last seen."""
    (view,) = _views(server, [id])
    if view["state"] == "unseen" and id not in server.assets.by_tag:
        raise HTTPException(404, "this tag has been neither described nor seen")
    return json(view)


@router.patch(
    "/assets/{id}",
    dependencies=needs("operator", "live"),
    response_model=AssetView,
    openapi_extra=_takes("application/json", Edit.model_json_schema()),
    responses=problems(403, 412, 413),
)
def edit_asset(
    server: View,
    id: TagId,
    body: Body,
    if_none_match: Annotated[str | None, Header(description="`*` refuses a tag that is described already.")] = None,
) -> Response:
    """Describe a tag, seen or not, or change its description."""
    if not is_valid_tag(id):
        raise InputError(f"a tag's id is 1 to {MAX_TAG_LENGTH} printable characters")
    try:
        server.asset_keeper.edit({id: Edit.model_validate_json(body)}, only_new=if_none_match == "*")
    except InUseError as error:
        raise HTTPException(412, str(error)) from error
    except ValidationError as error:
        raise InputError(explain(error)) from error
    return json(_views(server, [id])[0])


@router.delete("/assets/{id}", dependencies=needs("operator", "live"), status_code=204, responses=problems(403, 413))
def delete_asset(server: View, id: TagId) -> None:
    """Remove what was entered for a tag. Its history and a name in the site file stay."""
    server.asset_keeper.edit({id: None})


def _views(server: ServerView, tags: list[str]) -> list[dict[str, object]]:
    utc_s = server.utc_s()
    live = {tag: as_tag(server, position, utc_s) for tag, position in server.team.latest(tags).items()}
    gone = server.last_seen.of(silent) if (silent := [tag for tag in tags if tag not in live]) else {}
    views: list[dict[str, object]] = []
    for tag in tags:
        (name, kind, labels), last = server.assets.of(tag), live.get(tag) or gone.get(tag)
        state = live[tag]["state"] if tag in live else "gone" if last else "unseen"
        sample = last and {key: last.get(key) for key in _SAMPLE_KEYS} | {"name": name}
        views.append(
            {"tag": tag, "name": name, "kind": kind, "labels": dict(labels), "state": state, "last_seen": sample}
            | {"telemetry": server.telemetry.latest.get(tag)}
        )
    add_degrees(server.site.world, [view["last_seen"] for view in views if view["last_seen"]])
    return views
