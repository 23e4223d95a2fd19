"""Who may read and delete. Positions are personal data."""

import hashlib
import hmac
import ipaddress
import re
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field

from itsdangerous import BadSignature, Signer
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crossfix.fusion_server.accounts.callers import Caller
from crossfix.shared.errors import InputError

MIN_TOKEN_LENGTH = 8
SESSION_S = 30 * 86_400
SESSION_PATH = "/api/v1/session"
_PUBLIC = re.compile(r"/|/editor|/healthz|/readyz|/static/[\w./-]+")
_HOST = re.compile(r"(?:\[([^]]+)]|([^:]+))(?::\d+)?")
_HEADERS = [
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"x-frame-options", b"SAMEORIGIN"),
]


def is_loopback(host: str) -> bool:
    """Whether a name or address is this machine's alone."""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost"


def new_token() -> str:
    """Return a token for one run of a command."""
    return secrets.token_urlsafe(18)


def editor_link(port: int, admin_token: str) -> str:
    """Return the editor's address on this machine. The token is in the fragment, which a browser does not send."""
    return f"http://127.0.0.1:{port}/editor#admin={admin_token}"


@dataclass(frozen=True)
class Access:
    """The server's address and secrets. It refuses to exist in an unsafe form."""

    host: str = "127.0.0.1"
    token: str | None = field(default=None, repr=False)
    #: Needed to change or delete anything. It also reads.
    admin_token: str | None = field(default=None, repr=False)
    #: Names under which the server is reached, beside its own addresses.
    hosts: tuple[str, ...] = ()
    #: Other origins whose pages may read.
    origins: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        for token in (self.token, self.admin_token):
            if token is not None and not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_LENGTH},}}", token):
                raise InputError(f"a token needs {MIN_TOKEN_LENGTH} or more ASCII characters, and no spaces")
        if self.token is None and not is_loopback(self.host):
            raise InputError(f"positions are personal data: serving on {self.host!r} needs --token or --token-file")
        if self.token is None and "*" in self.origins:
            raise InputError("--allow-origin '*' would let any web page read positions: add --token or --token-file")
        if self.token is not None and self.token == self.admin_token:
            raise InputError("the admin token must differ from the reading token")

    @property
    def cookie_name(self) -> str:
        """Browsers share cookies between ports, so servers with different tokens need different names."""
        return f"crossfix_{self._signer.get_signature('name')[:6].decode()}"

    def knows_host(self, header: str) -> bool:
        """Check a Host header. An unknown name may be another site's, pointed at this address to read it."""
        match = _HOST.fullmatch(header.lower())
        host = "" if match is None else (match[1] or match[2]).removesuffix(".")
        if is_loopback(host) or host in [name.lower() for name in (self.host, *self.hosts)]:
            return True
        with suppress(ValueError):
            ipaddress.ip_address(host)
            return not is_loopback(self.host)
        return False

    def may_read(self, connection: HTTPConnection) -> bool:
        """Check the bearer token or the page's cookie. A cookie does not make up for a wrong token."""
        if self.token is None or _bears(connection, self.token) or self.may_delete(connection):
            return True
        if _bearer_token(connection) is not None:
            return False
        try:
            expiry_s = int(self._signer.unsign(connection.cookies.get(self.cookie_name, "")))
        except BadSignature:
            return False
        return expiry_s > time.time() and connection.scope["method"] in ("GET", "HEAD")

    def may_delete(self, connection: HTTPConnection) -> bool:
        """Check for the admin token. A cookie never deletes."""
        return self.admin_token is not None and _bears(connection, self.admin_token)

    def caller(self, connection: HTTPConnection) -> Caller:
        """Say who makes a request that `TokenCheck` has let in."""
        return Caller("admin token", "admin") if self.may_delete(connection) else Caller("token", "viewer")

    def new_session(self) -> str:
        """Return a cookie's value. It does not hold the token, and ends when the token changes."""
        return self._signer.sign(str(int(time.time()) + SESSION_S)).decode()

    @property
    def _signer(self) -> Signer:
        """A `TimestampSigner` would end every session when the clock is set back, so a cookie holds its expiry."""
        return Signer(self.token or "", salt="session", digest_method=hashlib.sha256)


class HostCheck:
    """Middleware that refuses unknown Host headers, and marks every answer as private."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = b"no-cache" if _PUBLIC.fullmatch(scope["path"]) else b"no-store"
                message["headers"] = [*message.get("headers", ()), *_HEADERS, (b"cache-control", caching)]
            await send(message)

        app = self._app
        if scope["type"] == "http" and not self._access.knows_host(HTTPConnection(scope).headers.get("host", "")):
            app = JSONResponse({"detail": "unknown Host header; name it with --allow-host"}, 400)
        await app(scope, receive, send_marked)


class TokenCheck:
    """Middleware that guards every path but the health checks and the page's own files."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        app = self._app
        if scope["type"] == "http" and not (
            _PUBLIC.fullmatch(scope["path"]) or self._access.may_read(HTTPConnection(scope))
        ):
            detail = "send the token as 'Authorization: Bearer TOKEN'"
            app = JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
            if scope["path"] == "/docs":  # A person is asking, and the map has the form for the token.
                app = RedirectResponse("./?then=docs", 303)
        await app(scope, receive, send)


def _bearer_token(connection: HTTPConnection) -> str | None:
    scheme, _, given = connection.headers.get("authorization", "").partition(" ")
    return given.strip() if scheme.lower() == "bearer" else None


def _bears(connection: HTTPConnection, token: str) -> bool:
    return hmac.compare_digest((_bearer_token(connection) or "").encode(), token.encode())
