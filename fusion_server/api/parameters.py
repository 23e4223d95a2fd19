"""Refusing a query that asks for something other than its sender meant, on every route."""

from collections.abc import Iterator
from typing import get_origin

from fastapi import HTTPException, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.dependencies.models import Dependant

from crossfix.fusion_server.history.places import Kind, is_stored
from crossfix.fusion_server.history.store import Filter
from crossfix.fusion_server.view import ServerView
from crossfix.shared.errors import suggest

#: The parameters that name a place, whichever route has them.
PLACES: dict[str, Kind] = {"zone": "zone", "floor": "floor", "near_floor": "floor", "to_floor": "floor"}


async def check_query(request: Request) -> None:
    """Refuse an unknown or repeated parameter, and an unknown zone or floor. A typo would give a wrong answer."""
    route, query = request.scope["route"], request.query_params
    if not query or not route.include_in_schema:  # The page's address is its own affair.
        return
    repeatable = dict(_parameters(route.dependant))
    for name in query:
        if name not in repeatable:
            hint = f"{suggest(name, repeatable)}, of {', '.join(repeatable)}" if repeatable else "this route takes none"
            raise HTTPException(400, f"unknown query parameter {name[:100]!r}; {hint}")
        if len(query.getlist(name)) > 1 and not repeatable[name]:
            raise HTTPException(400, f"the query parameter {name!r} may be given only once")
        if name in PLACES:
            await _check_place(request.app.state.server, PLACES[name], query[name])


def _parameters(dependant: Dependant) -> Iterator[tuple[str, bool]]:
    """Yield the name of each query parameter of a route and its dependencies, and whether it takes a list."""
    for field in dependant.query_params:
        yield field.alias, get_origin(field.field_info.annotation) is list
    for dependency in dependant.dependencies:
        yield from _parameters(dependency)


async def _check_place(server: ServerView, kind: Kind, name: str) -> None:
    known = [place.name for place in (server.site.zones if kind == "zone" else server.site.floors)]
    if name in known or (name.isprintable() and await run_in_threadpool(_is_in_history, server, kind, name)):
        return
    raise HTTPException(400, f"neither the site nor its history has a {kind} {name[:100]!r}; {suggest(name, known)}")


def _is_in_history(server: ServerView, kind: Kind, name: str) -> bool:
    if server.history is None:
        return bool(server.events.read(Filter(zone=name) if kind == "zone" else Filter(floor=name), 0, 1))
    with server.history.store.database.reading() as connection:
        return is_stored(connection, kind, name)
