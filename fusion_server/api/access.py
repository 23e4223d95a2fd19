"""Where a server may be reached, and its tokens. Positions are personal data."""

import ipaddress
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from crossfix.fusion_server.accounts.sign_on import SignOn
from crossfix.shared.errors import InputError

MIN_TOKEN_LENGTH = 8
_PAGES = re.compile(r"/|/editor|/healthz|/readyz|/static/[\w./-]+")
#: What anyone may fetch.
PUBLIC_PATHS = re.compile(_PAGES.pattern + "|/sign-on|/sign-on/callback")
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
    #: It may do all that an admin may.
    admin_token: str | None = field(default=None, repr=False)
    #: Names under which the server is reached, beside its own addresses.
    hosts: tuple[str, ...] = ()
    #: Other origins whose pages may read.
    origins: tuple[str, ...] = ()
    sign_on: SignOn | None = field(default=None, repr=False)
    #: Whether people sign in, so that nobody reads unasked even with no token.
    has_accounts: bool = False

    def __post_init__(self) -> None:
        for token in (self.token, self.admin_token):
            if token is not None and not re.fullmatch(rf"[!-~]{{{MIN_TOKEN_LENGTH},}}", token):
                raise InputError(f"a token needs {MIN_TOKEN_LENGTH} or more ASCII characters, and no spaces")
        if self.is_open and not is_loopback(self.host):
            raise InputError(
                f"positions are personal data: serving on {self.host!r} needs --token or --token-file, "
                "or first a user from `crossfix users add`"
            )
        if self.is_open and "*" in self.origins:
            raise InputError("--allow-origin '*' would let any web page read positions: add --token or --token-file")
        if self.token is not None and self.token == self.admin_token:
            raise InputError("the admin token must differ from the reading token")

    @property
    def is_open(self) -> bool:
        """Whether these settings ask nothing of a reader."""
        return self.token is None and self.sign_on is None and not self.has_accounts

    @property
    def _sign_on_hosts(self) -> list[str]:
        return [urlsplit(self.sign_on.url).hostname or ""] if self.sign_on else []

    def knows_host(self, header: str) -> bool:
        """Check a Host header. An unknown name may be another site's, pointed at this address to read it."""
        match = _HOST.fullmatch(header.lower())
        host = "" if match is None else (match[1] or match[2]).removesuffix(".")
        if is_loopback(host) or host in [name.lower() for name in (self.host, *self.hosts, *self._sign_on_hosts)]:
            return True
        with suppress(ValueError):
            ipaddress.ip_address(host)
            return not is_loopback(self.host)
        return False


class HostCheck:
    """Middleware that refuses unknown Host headers, and marks every answer as private."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Handle one request."""

        async def send_marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                caching = b"no-cache" if _PAGES.fullmatch(scope["path"]) else b"no-store"
                message["headers"] = [*message.get("headers", ()), *_HEADERS, (b"cache-control", caching)]
            await send(message)

        app = self._app
        if scope["type"] == "http" and not self._access.knows_host(HTTPConnection(scope).headers.get("host", "")):
            app = JSONResponse({"detail": "unknown Host header; name it with --allow-host"}, 400)
        await app(scope, receive, send_marked)
