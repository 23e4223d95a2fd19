"""What the routes share."""

from typing import Annotated, Any
from urllib.parse import unquote

import orjson
from fastapi import Depends, Path, Query, Request, Response
from pydantic import AfterValidator, AwareDatetime
from starlette.types import ASGIApp, Receive, Scope, Send
from typing_extensions import TypedDict

from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.node import FusionNode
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


async def _node(request: Request) -> FusionNode:
    return request.app.state.node


Node = Annotated[FusionNode, Depends(_node)]
TagId = Annotated[str, Path(max_length=3 * MAX_TAG_LENGTH, pattern=_PRINTABLE), AfterValidator(lambda id: unquote(id))]
Text = Annotated[str | None, Query(max_length=MAX_TAG_LENGTH, pattern=_PRINTABLE)]
_Time = Annotated[AwareDatetime | None, Query(description="Unix seconds, or ISO 8601 with a time zone.")]


async def _place_and_time(zone: Text = None, floor: Text = None, start: _Time = None, end: _Time = None) -> Filter:
    return Filter(None, zone, start.timestamp() if start else None, end.timestamp() if end else None, floor)


PlaceAndTime = Annotated[Filter, Depends(_place_and_time)]
