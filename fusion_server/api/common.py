"""What the routes share."""

from typing import Annotated, Any
from urllib.parse import unquote

import orjson
from fastapi import Depends, HTTPException, Path, Query, Request, Response
from pydantic import AfterValidator, AwareDatetime
from starlette.types import ASGIApp, Receive, Scope, Send
from typing_extensions import TypedDict

from crossfix.fusion_server.assets.edits import MAX_LABELS, MAX_TEXT_LENGTH, label_key
from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.view import ServerView
from crossfix.shared.reports.rows import MAX_TAG_LENGTH

_PRINTABLE = r"^[^\x00-\x1f\x7f]+$"
MAX_ID = 2**63 - 1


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
    return request.app.state.server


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
    kind: AssetText = None,
    label: Annotated[list[str], Query(max_length=MAX_LABELS, description="KEY=VALUE. All must hold.")] = [],  # noqa: B006
) -> set[str] | None:
    labels: dict[str, str] = {}
    for text in label:
        key, _, value = text.partition("=")
        try:
            if not value.strip() or label_key(key) in labels:
                raise ValueError("it must be KEY=VALUE, such as state=free, with each key once")
        except ValueError as error:
            raise HTTPException(400, f"label is {text[:100]!r}: {error}") from error
        labels[label_key(key)] = value.strip()
    if kind is None and not labels:
        return None
    return {tag for tag, asset in server.assets.by_tag.items() if asset.matches(kind, labels)}


#: The ids of the tags that the parameters `kind` and `label` choose, or None if there are neither.
KindAndLabels = Annotated[set[str] | None, Depends(_kind_and_labels)]
