"""Putting the routes, the page and the guards together."""

import threading
from importlib.metadata import version

from fastapi import Depends, FastAPI, Request, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from sqlalchemy.exc import SQLAlchemyError

from crossfix.fusion_server.accounts.directory import NoAccountError, TakenError
from crossfix.fusion_server.accounts.passwords import TooSoonError
from crossfix.fusion_server.api import (
    alerts,
    assets,
    audit,
    gateways,
    geojson,
    health,
    heard,
    history,
    inspection,
    learning,
    me,
    reports,
    rules,
    session,
    site,
    stream,
    tags,
    telemetry,
    users,
    visits,
)
from crossfix.fusion_server.api.access import Access, HostCheck
from crossfix.fusion_server.api.auditing import Auditor
from crossfix.fusion_server.api.common import KeepEscapedSlashes, json, problems
from crossfix.fusion_server.api.gate import CallerCheck, Gate
from crossfix.fusion_server.api.guard import PUBLIC, guard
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
    app.state.server, app.state.connection, app.state.stop = server, connection, stop
    app.state.gate = Gate(access, server.accounts, server.site.name)
    for module in (tags, telemetry, assets, visits, heard, stream, site, learning, geojson, history, alerts, rules):
        app.include_router(module.router, prefix="/api/v1")
    for module in (inspection, reports, me, session, users, audit, gateways):
        app.include_router(module.router, prefix="/api/v1")
    app.include_router(health.router)
    app.mount("/static", StaticFiles(directory=STATIC))

    @app.get("/", dependencies=PUBLIC, include_in_schema=False)
    async def page() -> Response:
        return page_response("index.html")

    @app.exception_handler(TooSoonError)
    async def too_soon(_request: Request, error: TooSoonError) -> Response:
        return JSONResponse({"detail": str(error)}, 429, {"Retry-After": str(error.wait_s)})

    @app.exception_handler(InputError)
    async def refused(_request: Request, error: InputError) -> Response:
        return json({"detail": str(error)}, {NoAccountError: 404, TakenError: 409}.get(type(error), 400))

    @app.exception_handler(RefusedError)
    @app.exception_handler(SQLAlchemyError)
    @app.exception_handler(TimeoutError)
    async def unavailable(_request: Request, _error: Exception) -> Response:
        return json({"detail": "the history is not available just now; try again"}, 503)

    # The last one added sees a request first.
    if access.sign_on:
        from crossfix.fusion_server.api.sign_on import add_sign_on  # Authlib is slow to load.

        add_sign_on(app, access.sign_on)
    app.add_middleware(Auditor, trail=server.audit)
    app.add_middleware(CallerCheck, gate=app.state.gate)
    if access.origins:
        app.add_middleware(
            CORSMiddleware, allow_origins=access.origins, allow_headers=["Authorization", "Last-Event-ID"]
        )
    app.add_middleware(KeepEscapedSlashes)
    app.add_middleware(HostCheck, access=access)
    return app
