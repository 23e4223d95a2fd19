"""Finding out who makes a request: by a token, an API key, or a browser's cookie."""

import hashlib
import hmac
import time
import zlib
from contextlib import suppress
from typing import Annotated

from fastapi import Depends, Request, Response
from fastapi.concurrency import run_in_threadpool
from itsdangerous import BadSignature, Signer
from sqlalchemy.exc import SQLAlchemyError
from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse, RedirectResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from crossfix.fusion_server.accounts.account import Account
from crossfix.fusion_server.accounts.callers import ADMIN_TOKEN, ANONYMOUS, TOKEN, Caller
from crossfix.fusion_server.accounts.directory import KEY_PREFIX, Directory
from crossfix.fusion_server.api.access import PUBLIC_PATHS, Access

SESSION_PATH = "/api/v1/session"
#: How long a cookie lasts that only reads, and how long a person's does: a long shift.
READING_SESSION_S, PERSONAL_SESSION_S = 30 * 86_400, 16 * 3600
_SAFE_METHODS = ("GET", "HEAD")


class Gate:
    """A server's tokens and accounts. `caller` touches no database, so it may be asked for every request."""

    def __init__(self, access: Access, directory: Directory, site_name: str = "") -> None:
        self.access, self.directory = access, directory
        # A `TimestampSigner` would end every session when the clock is set back, so a cookie holds its expiry.
        self._signer = Signer(access.token or access.admin_token or "", salt="session", digest_method=hashlib.sha256)
        # Browsers share cookies between ports, so different servers need different names.
        self._token_cookie = f"crossfix_{self._signer.get_signature('name')[:6].decode()}"
        self._account_cookie = f"crossfix_account_{zlib.crc32(site_name.encode()):08x}"

    @property
    def is_open(self) -> bool:
        """Whether a request that shows nothing may read."""
        return self.access.is_open and not self.directory.in_use

    def caller(self, connection: HTTPConnection) -> Caller | None:
        """Say who makes a request, if anyone who may. A cookie does not make up for a wrong token."""
        if (bearer := bearer_of(connection)) is not None:
            found = self._holder_of(bearer)
        elif (cookie := connection.cookies.get(self._account_cookie)) is not None:
            found = self.directory.roster.holder_of_cookie(cookie)
        else:
            found = TOKEN if self._has_token_cookie(connection) else None
        return found or (ANONYMOUS if self.is_open else None)

    async def look_up(self, connection: HTTPConnection) -> Caller | None:
        """Do as `caller`, but also know a key or a session that another server has only just made."""
        caller = self.caller(connection)
        is_stored = (bearer_of(connection) or "").startswith(KEY_PREFIX) or self._account_cookie in connection.cookies
        if caller in (None, ANONYMOUS) and is_stored:
            await run_in_threadpool(self.directory.refresh)
            caller = self.caller(connection)
        return caller

    def sign_in(self, request: Request, response: Response, account: Account | None) -> None:
        """Give a browser the cookie of an account, or with none that of the token, in place of any that it has."""
        lifetime_s = READING_SESSION_S if account is None or account.type == "key" else PERSONAL_SESSION_S
        if account is None:
            name, value = self._token_cookie, self._signer.sign(str(int(time.time()) + lifetime_s)).decode()
        else:
            name, value = self._account_cookie, self.directory.open_session(account, lifetime_s)
        self.sign_out(request, response)
        # Behind a proxy that does not send X-Forwarded-Proto, the page's origin still shows that it came by TLS.
        secure = request.url.scheme == "https" or request.headers.get("origin", "").startswith("https://")
        secure |= self.access.sign_on is not None and self.access.sign_on.url.startswith("https://")
        response.set_cookie(name, value, lifetime_s, secure=secure, httponly=True, samesite="strict")

    def sign_out(self, request: Request, response: Response) -> None:
        """End a browser's session, and take its cookies away."""
        with suppress(SQLAlchemyError):  # Someone who leaves a shared screen cannot wait for the database.
            self.directory.end_session(request.cookies.get(self._account_cookie, ""))
        for name in request.cookies.keys() & {self._token_cookie, self._account_cookie}:
            response.delete_cookie(name, httponly=True, samesite="strict")

    def refusal(self, detail: str) -> Response:
        """Answer 401, with the ways to sign in that the page should offer."""
        sign_on, accounts = self.access.sign_on, self.directory.roster.accounts.values()
        ways = {"password": any(each.type == "password" for each in accounts), "sign_on": sign_on and sign_on.label}
        return JSONResponse({"detail": detail, "ways": ways}, 401, {"WWW-Authenticate": "Bearer"})

    def _holder_of(self, bearer: str) -> Caller | None:
        for token, holder in ((self.access.admin_token, ADMIN_TOKEN), (self.access.token, TOKEN)):
            if token is not None and hmac.compare_digest(bearer.encode(), token.encode()):
                return holder
        return self.directory.roster.holder_of_key(bearer)

    def _has_token_cookie(self, connection: HTTPConnection) -> bool:
        """That cookie only reads. It does not hold the token, and ends when the token changes."""
        may_end = connection.scope["path"] == SESSION_PATH and connection.scope["method"] == "DELETE"
        if not (self.access.token or self.access.admin_token) or not (may_end or _is_safe(connection)):
            return False
        try:
            return int(self._signer.unsign(connection.cookies.get(self._token_cookie, ""))) > time.time()
        except BadSignature:
            return False


class CallerCheck:
    """Middleware that notes each request's caller. With none, it lets through only the public paths and signing in."""

    def __init__(self, app: ASGIApp, gate: Gate) -> None:
        self._app, self._gate = app, gate

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""
        app = self._app
        if scope["type"] == "http":
            app = await self._refusal(HTTPConnection(scope)) or app
        await app(scope, receive, send)

    async def _refusal(self, connection: HTTPConnection) -> Response | None:
        path, connection.state.caller = connection.scope["path"], None
        if PUBLIC_PATHS.fullmatch(path):
            return None
        if not _is_safe(connection) and bearer_of(connection) is None and _is_from_another_origin(connection):
            return JSONResponse({"detail": "a page of another origin cannot change anything with a cookie"}, 403)
        connection.state.caller = await self._gate.look_up(connection)
        if connection.state.caller or (path == SESSION_PATH and not _is_safe(connection)):
            return None
        if path == "/docs":  # A person is asking, and the map has the form to sign in.
            return RedirectResponse("./?then=docs", 303)
        return self._gate.refusal("send the token or an API key as 'Authorization: Bearer TOKEN', or sign in")


def bearer_of(connection: HTTPConnection) -> str | None:
    """Return the token or key in a request's header."""
    scheme, _, given = connection.headers.get("authorization", "").partition(" ")
    return given.strip() if scheme.lower() == "bearer" else None


def _is_safe(connection: HTTPConnection) -> bool:
    return connection.scope["method"] in _SAFE_METHODS


def _is_from_another_origin(connection: HTTPConnection) -> bool:
    """SameSite still lets in other ports and sibling hosts. Sec-Fetch-Site comes only by TLS or loopback."""
    if (site := connection.headers.get("sec-fetch-site")) is not None:
        return site not in ("same-origin", "none")
    origin = connection.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != connection.headers.get("host")


async def _gate(request: Request) -> Gate:
    return request.app.state.gate


TheGate = Annotated[Gate, Depends(_gate)]
