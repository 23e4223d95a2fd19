"""Serving the pages and the plans, each under a policy that lets no other's script run."""

from pathlib import Path

from fastapi.responses import FileResponse

STATIC = Path(__file__).parent.parent / "static"
PAGE_POLICY = (
    "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'self'"
)
#: An SVG may hold scripts, which must not run with this origin's cookie.
PLAN_POLICY = "sandbox; default-src 'none'; style-src 'unsafe-inline'; img-src data:"


def page_response(name: str) -> FileResponse:
    """Answer with one of the pages in `STATIC`."""
    return FileResponse(STATIC / name, headers={"Content-Security-Policy": PAGE_POLICY})


def plan_response(path: Path) -> FileResponse:
    """Answer with the picture of a plan."""
    return FileResponse(path, headers={"Content-Security-Policy": PLAN_POLICY})
