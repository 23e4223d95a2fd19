"""What a server answers while it does not lead: as a standby, or once it may have lost its place to one."""

from collections.abc import Callable

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

LEADING = "crossfix_leading", "1 for a server that is at work, and 0 for a standby."


class StandbyFront:
    """Passes requests on to the application, once there is one and while the server leads.

    Its own answers tell nothing of the site, so they need no token.
    """

    def __init__(self) -> None:
        self.app: ASGIApp | None = None
        self.leads: Callable[[], bool] = lambda: True
        self._metrics = CollectorRegistry()
        Gauge(*LEADING, registry=self._metrics)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        await (self.app if self.app and self.leads() else self._answer(scope["path"]))(scope, receive, send)

    def _answer(self, path: str) -> Response:
        if path == "/healthz":
            return JSONResponse({"alive": True})
        if path == "/metrics":
            return Response(generate_latest(self._metrics), media_type=CONTENT_TYPE_LATEST)
        if path == "/readyz":
            return JSONResponse({"ready": False, "role": "standby"}, 503)
        return JSONResponse({"detail": "this server is a standby; ask the one that leads"}, 503, {"Retry-After": "1"})
