"""Checking the admin token."""

from fastapi import APIRouter

from crossfix.fusion_server.api.common import problems
from crossfix.fusion_server.api.guard import needs

router = APIRouter(tags=["site"])


@router.post("/admin", status_code=204, dependencies=needs("admin", "site", audit=None), responses=problems(403))
async def check_admin_token() -> None:
    """Check the admin token. It changes nothing."""
