"""Telling callers who they are. The editor needs this even with no running server."""

from fastapi import APIRouter, Response
from typing_extensions import TypedDict

from crossfix.fusion_server.accounts.callers import Role, Way
from crossfix.fusion_server.api.common import json
from crossfix.fusion_server.api.guard import Asker, needs

router = APIRouter(tags=["accounts"])


class Me(TypedDict):
    """Who is asking, and what they may do. `kinds` is null for every tag."""

    name: str
    type: Way
    role: Role
    kinds: list[str] | None
    history: bool


@router.get("/me", response_model=Me, dependencies=needs("viewer", "site"))
async def get_me(caller: Asker) -> Response:
    """Say who is asking, and what they may do."""
    return json(caller._asdict() | {"kinds": None if caller.kinds is None else sorted(caller.kinds)})


@router.post("/admin", status_code=204, dependencies=needs("admin", "site", audit=None))
async def check_admin_token() -> None:
    """Check the admin token. It changes nothing."""
