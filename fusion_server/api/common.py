"""What the routes share."""

from typing import Annotated, Any
from urllib.parse import unquote

import orjson
from fastapi import Depends, HTTPException, Path, Query, Request, Response
from fastapi.dependencies.models import Dependant
from pydantic import AfterValidator, AwareDatetime
from starlette.types import ASGIApp, Receive, Scope, Send
from typing_extensions import TypedDict

from crossfix.fusion_server.api.guard import Asker
from crossfix.fusion_server.api.narrowing import narrowed
from crossfix.fusion_server.assets.choice import Choice
from crossfix.fusion_server.assets.edits import MAX_LABELS, MAX_TEXT_LENGTH, label_key
from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.view import ServerView
from crossfix.shared.reports.rows import MAX_TAG_LENGTH

_PRINTABLE = r"^[^\x00-\x1f\x7f]+$"
MAX_ID = 2**63 - 1
MAX_WORDS = 10


class Problem(TypedDict):
    """Why a request failed."""

    detail: str


def problems(*codes: int) -> dict[int | str, dict[str, Any]]:
    """Declare a route's failures to OpenAPI."""
    return {code: {"model": Problem} for code in codes}


def json(content: object, status: int = 200) -> Response:
    """Answer without a second validation, which costs far more than the encoding does."""
    return Response(orjson.dumps(content, option=orjson.OPT_SERIALIZE_NUMPY), status, media_type="application/json")


class KeepEscapedSlashes:
    """Middleware that keeps %2F inside its path segment, so that a tag's id may hold a slash."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        if b"%" in scope.get("raw_path", b""):
            segments = map(unquote, scope["raw_path"].decode("latin-1").split("/"))
            scope = {**scope, "path": "/".join(part.replace("%", "%25").replace("/", "%2F") for part in segments)}
        await self._app(scope, receive, send)


async def _server(request: Request) -> ServerView:
    """Give the server within the caller's limits. Only a public route has no caller, and it reads no tags."""
    server, caller, need = request.app.state.server, request.state.caller, request.state.need
    if caller is None:
        return server
    if caller.kinds is not None and need.about == "history" and not _takes_kinds(request.scope["route"].dependant):
        raise HTTPException(403, "this route cannot keep to the kinds of asset that your account is limited to")
    return narrowed(server, caller)


def _takes_kinds(dependant: Dependant) -> bool:
    return dependant.call is _kind_and_labels or any(map(_takes_kinds, dependant.dependencies))


View = Annotated[ServerView, Depends(_server)]
TagId = Annotated[str, Path(max_length=3 * MAX_TAG_LENGTH, pattern=_PRINTABLE), AfterValidator(lambda id: unquote(id))]
Text = Annotated[str | None, Query(max_length=MAX_TAG_LENGTH, pattern=_PRINTABLE)]
Time = Annotated[AwareDatetime | None, Query(description="Unix seconds, or ISO 8601 with a time zone.")]


async def _place_and_time(zone: Text = None, floor: Text = None, start: Time = None, end: Time = None) -> Filter:
    return Filter(None, zone, start.timestamp() if start else None, end.timestamp() if end else None, floor)


PlaceAndTime = Annotated[Filter, Depends(_place_and_time)]
#: A query parameter that is held against an asset's name, kind or labels.
AssetText = Annotated[str | None, Query(max_length=MAX_TEXT_LENGTH, pattern=_PRINTABLE)]


def _kind_and_labels(
    server: View,
    caller: Asker,
    kind: AssetText = None,
    label: Annotated[list[str], Query(max_length=MAX_LABELS, description="KEY=VALUE. All must hold.")] = [],  # noqa: B006
    asset: Text = None,
) -> Choice | None:
    labels: dict[str, str] = {}
    for text in label:
        key, _, value = text.partition("=")
        try:
            if not value.strip() or label_key(key) in labels:
                raise ValueError("it must be KEY=VALUE, such as state=free, with each key once")
        except ValueError as error:
            raise HTTPException(400, f"label is {text[:100]!r}: {error}") from error
        labels[label_key(key)] = value.strip()
    if asset is not None and not server.assets.ledger.has(asset):
        raise HTTPException(400, f"no asset has the id {asset!r}: /assets gives their ids, and `tag` takes a tag's")
    kinds = caller.kinds
    if kind is not None:
        kinds = frozenset([kind.casefold()] if caller.sees(kind) else [])
    return None if kinds is None and asset is None and not labels else Choice(server.assets, kinds, labels, asset)


#: The assets that `kind`, `label` and `asset` choose, within the caller's limit. None is every tag.
KindAndLabels = Annotated[Choice | None, Depends(_kind_and_labels)]


def search_words(search: str) -> list[str]:
    """Split a search of stored records, each word of which costs a clause of the query."""
    if len(words := search.split()) > MAX_WORDS:
        raise HTTPException(400, f"a search may have {MAX_WORDS} words")
    return words


async def _chosen(place: PlaceAndTime, assets: KindAndLabels) -> Filter:
    return place._replace(assets=assets)


#: Those assets, with a place and a time.
Chosen = Annotated[Filter, Depends(_chosen)]
