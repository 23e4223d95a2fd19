"""The editor alone: no broker, no history and no positions."""

import socket

from fastapi import Depends, FastAPI
from fastapi.responses import RedirectResponse
from fastapi.staticfiles import StaticFiles

from crossfix.fusion_server.accounts.directory import Directory
from crossfix.fusion_server.api import me
from crossfix.fusion_server.api.access import Access, HostCheck
from crossfix.fusion_server.api.connections import HttpServer
from crossfix.fusion_server.api.editor import add_editor
from crossfix.fusion_server.api.gate import CallerCheck, Gate
from crossfix.fusion_server.api.guard import PUBLIC, guard
from crossfix.fusion_server.api.pages import STATIC
from crossfix.fusion_server.editing.drawings import ReadWalls
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.fusion_server.history.memory import MemoryDatabase


def create_setup_app(store: SiteStore, read_walls: ReadWalls, access: Access) -> FastAPI:
    """Make the application. All but the page's own files need the admin token."""
    app = FastAPI(openapi_url=None, dependencies=[Depends(guard)])
    app.include_router(me.router, prefix="/api/v1")
    add_editor(app, store, read_walls)
    app.mount("/static", StaticFiles(directory=STATIC))
    app.add_api_route("/", lambda: RedirectResponse("editor"), dependencies=PUBLIC)
    app.add_middleware(CallerCheck, gate=Gate(access, Directory(MemoryDatabase())))
    app.add_middleware(HostCheck, access=access)
    return app


def run_setup(app: FastAPI, listener: socket.socket) -> None:
    """Serve until Ctrl-C or SIGTERM."""
    HttpServer(app).run([listener])
