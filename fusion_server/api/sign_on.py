"""Single sign-on: OpenID Connect's authorization code flow with PKCE, which Authlib carries out."""

import hmac
import logging
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.starlette_client import OAuth
from fastapi import FastAPI, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse
from joserfc.errors import JoseError
from starlette.middleware.sessions import SessionMiddleware

from crossfix.fusion_server.accounts.account import NOBODY
from crossfix.fusion_server.accounts.sign_on import SignOn, name_in
from crossfix.fusion_server.api.gate import TheGate
from crossfix.fusion_server.api.guard import PUBLIC, AuditNote

log = logging.getLogger(__name__)

#: How long a person may take at the provider, and how long the provider may take to answer.
FLOW_S, TIMEOUT_S = 900, 10
#: A provider that is away, refuses, or answers with something else than it should.
_FAILURES = (AuthlibBaseError, JoseError, httpx2.HTTPError, ValueError, KeyError, RuntimeError)


def add_sign_on(app: FastAPI, settings: SignOn) -> None:
    """Give an application /sign-on, which leads to the provider, and /sign-on/callback, to which that leads back."""
    home, secret = settings.url.rstrip("/") + "/", settings.client_secret.get_secret_value()
    client: Any = OAuth().register(
        "provider",
        client_id=settings.client_id,
        client_secret=secret,
        server_metadata_url=settings.issuer.rstrip("/") + "/.well-known/openid-configuration",
        client_kwargs={"scope": settings.scope, "code_challenge_method": "S256", "timeout": TIMEOUT_S},
    )
    # The flow's state is in a signed cookie, so any worker can finish what another began.
    app.add_middleware(
        SessionMiddleware,
        secret_key=hmac.digest(secret.encode(), b"crossfix sign-on", "sha256").hex(),
        session_cookie="crossfix_sign_on",
        max_age=FLOW_S,
        https_only=home.startswith("https://"),
    )

    def failure(error: Exception) -> Response:
        log.warning("a sign-on at %s failed: %r", settings.issuer, f"{type(error).__name__}: {error}"[:300])
        return RedirectResponse(home + "?sign-on=failed", 303)

    @app.get("/sign-on", dependencies=PUBLIC, include_in_schema=False)
    async def begin(request: Request) -> Response:
        try:
            return await client.authorize_redirect(request, home + "sign-on/callback")
        except _FAILURES as error:
            return failure(error)

    @app.get("/sign-on/callback", dependencies=PUBLIC, include_in_schema=False)
    async def finish(request: Request, gate: TheGate, note: AuditNote) -> Response:
        try:
            token = await client.authorize_access_token(request)
            claims = dict(token["userinfo"])  # Those of the ID token, which Authlib has verified.
            if settings.groups_in(claims) is None and "userinfo_endpoint" in client.server_metadata:
                claims = dict(await client.userinfo(token=token)) | claims
        except _FAILURES as error:
            return failure(error)
        identity, name = f"{claims['iss']} {claims['sub']}", name_in(claims)
        account = await run_in_threadpool(gate.directory.admit, identity, name, settings.grant_for(claims))
        note.action = "signed_in"
        if account is None:
            note.who, note.status, note.detail = NOBODY, 401, f"{name} is in no group that has a role"
            return RedirectResponse(home + "?sign-on=no-role", 303)
        request.state.caller, note.detail, response = account.caller, account.describe(), RedirectResponse(home, 303)
        await run_in_threadpool(gate.sign_in, request, response, account)
        return response
