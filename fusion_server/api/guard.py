"""The one place where a route's needs are held against its caller. See "Who may do what" in architecture.md."""

from typing import Annotated, Literal

from fastapi import Depends, HTTPException, Request, Security, params
from fastapi.routing import APIRoute
from fastapi.security import HTTPBearer

from crossfix.fusion_server.accounts.callers import Caller, Role
from crossfix.fusion_server.audit.entries import Action, Note

#: What a route tells of or changes: no tag, tags as they are now, their past, or all tags whatever their kinds.
About = Literal["site", "live", "history", "all"]


class Need(HTTPBearer):
    """A route's declaration. As a security scheme it shows in OpenAPI, and `guard` does the checking."""

    def __init__(self, role: Role, about: About, audit: Action | Literal["auto"] | None) -> None:
        super().__init__(scheme_name="HTTPBearer", auto_error=False)
        self.role, self.about, self.audit = role, about, audit

    def refusal(self, caller: Caller) -> str | None:
        """Say why a caller may not use the route, or return None if they may."""
        if not caller.is_at_least(self.role):
            return f"this needs the role {self.role}, or the token that the server was given as --admin-token"
        if self.about == "history" and not caller.history:
            return "your account sees live positions, and no history"
        if self.about == "all" and caller.kinds is not None:
            return "this concerns every tag, and your account is limited to some kinds of asset"
        return None


def needs(role: Role, about: About, *, audit: Action | Literal["auto"] | None = "auto") -> list[params.Depends]:
    """Return the `dependencies` of a route, or of a router whose routes all need the same.

    Unless `audit` names the action, it follows from the method. Give None for a POST that changes nothing.
    """
    return [Security(Need(role, about, audit), scopes=[role, about])]


async def _nothing() -> None:
    """Ask for nothing."""


#: The `dependencies` of a route that needs no caller. Its path must be among the `PUBLIC_PATHS` too.
PUBLIC = [Depends(_nothing)]


def need_of(route: APIRoute) -> Need | None:
    """Return a route's declaration, if it has exactly one."""
    if route.path == "/docs":  # A library adds it. Like /openapi.json, it is for anyone whom the gate lets in.
        return Need("viewer", "site", None)
    found = [each.dependency for each in route.dependencies if isinstance(each.dependency, Need)]
    return found[0] if len(found) == 1 else None


async def guard(request: Request) -> None:
    """Refuse a request that its caller may not make. It comes before all else that a route depends on."""
    route = request.scope["route"]
    request.state.need, request.state.note = need_of(route), Note()
    if PUBLIC[0] in route.dependencies:
        return
    if (need := request.state.need) is None:
        raise HTTPException(403, "this route must declare its role, once, as `dependencies=needs(...)`")
    if refusal := need.refusal(request.state.caller) if request.state.caller else "this needs a caller":
        raise HTTPException(403, refusal)


async def _caller(request: Request) -> Caller:
    return request.state.caller


async def _note(request: Request) -> Note:
    return request.state.note


Asker = Annotated[Caller, Depends(_caller)]
AuditNote = Annotated[Note, Depends(_note)]
