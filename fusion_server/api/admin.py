"""Guarding the routes that change something."""

from fastapi import APIRouter, Depends, HTTPException, Request

from crossfix.fusion_server.api.common import problems

router = APIRouter(tags=["site"])


async def _require_admin(request: Request) -> None:
    access = request.app.state.access
    if access.admin_token is None:
        raise HTTPException(403, "this server takes no changes, as it was started without --admin-token")
    if not access.may_delete(request):
        raise HTTPException(403, "this needs the token that the server was given as --admin-token")


#: Give it to a route as `dependencies=ADMIN_ONLY`. Only the bearer token counts, so no other site can forge it.
ADMIN_ONLY = [Depends(_require_admin)]


@router.post("/admin", status_code=204, dependencies=ADMIN_ONLY, responses=problems(403))
async def check_admin_token() -> None:
    """Check the admin token. It changes nothing."""
