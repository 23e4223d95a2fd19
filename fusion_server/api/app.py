"""Putting the routes, the page and the guards together."""

import threading
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.api import (
    admin,
    alerts,
    assets,
    geojson,
    health,
    heard,
    history,
    learning,
    site,
    stream,
    tags,
    visits,
)
from crossfix.fusion_server.api.access import SESSION_PATH, SESSION_S, Access, HostCheck, TokenCheck
from crossfix.fusion_server.api.common import KeepEscapedSlashes, json, problems
from crossfix.fusion_server.api.guard import PUBLIC, guard, needs
from crossfix.fusion_server.api.pages import STATIC, page_response
from crossfix.fusion_server.api.parameters import check_query
from crossfix.fusion_server.history.database import RefusedError
from crossfix.fusion_server.view import ServerView
from crossfix.shared.errors import InputError
from crossfix.shared.transport.broker import BrokerConnection


def create_app(server: ServerView, connection: BrokerConnection, access: Access, stop: threading.Event) -> FastAPI:
    """Make the application. Streams end when `stop` is set."""
    app = FastAPIOffline(
        title="Crossfix",
        summary="Where the tags are. Lengths are metres, and times are Unix seconds in UTC.",
        version=version("crossfix"),
        redoc_url=None,
        swagger_ui_parameters={"validatorUrl": None},
        dependencies=[Depends(guard), Depends(check_query)],
        responses=problems(400, 401, 403),
    )
    app.state.server, app.state.connection, app.state.access, app.state.stop = server, connection, access, stop
    for module in (tags, assets, visits, heard, stream, site, learning, geojson, history, alerts, admin):
        app.include_router(module.router, prefix="/api/v1")
    app.include_router(health.router)
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/", dependencies=PUBLIC, include_in_schema=False)
    async def page() -> Response:
        return page_response("index.html")

    @app.post(SESSION_PATH, status_code=204, dependencies=needs("viewer", "site"), tags=["site"])
    async def open_session(request: Request, response: Response) -> None:
        """Trade the token for a cookie that reads."""
        if access.token:
            # Behind a proxy that does not send X-Forwarded-Proto, the page's origin still shows that it came by TLS.
            secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")
            response.set_cookie(
                access.cookie_name, access.new_session(), SESSION_S, secure=secure, httponly=True, samesite="strict"
            )

    @app.exception_handler(InputError)
    async def refused(_request: Request, error: InputError) -> Response:
        return json({"detail": str(error)}, 400)

    @app.exception_handler(RefusedError)
    @app.exception_handler(SQLAlchemyError)
    @app.exception_handler(TimeoutError)
    async def unavailable(_request: Request, _error: Exception) -> Response:
        return json({"detail": "the history is not available just now; try again"}, 503)

    # The last one added sees a request first.
    app.add_middleware(TokenCheck, access=access)
    if access.origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=access.origins, allow_headers=["Authorization", "Last-Event-ID"]
        )
    app.add_middleware(KeepEscapedSlashes)
    app.add_middleware(HostCheck, access=access)
    return app
