"""The bearer token for an omlox hub: a fixed one, one that another program renews in a file, or one from OAuth."""

import base64
import logging
import math
import time
from typing import Annotated
from urllib.parse import quote_plus, urlencode

import httpx
from pydantic import BaseModel, Field, ValidationError

from crossfix.fusion_server.outputs.endpoint import Endpoint
from crossfix.fusion_server.outputs.settings import OAuth, Omlox, is_token

log = logging.getLogger(__name__)

#: A fetched token is renewed after this share of its life.
RENEW_AT = 0.8
#: A service that answers with something else than a token is asked again after this long.
UNREADABLE_WAIT_S = 30.0


class Tokens:
    """Gives the fixed token, or that of the file, which is read each time. Use it from one thread."""

    def __init__(self, hub: Omlox) -> None:
        self._hub = hub
        #: Why there is no token.
        self.problem: str | None = None

    @staticmethod
    def of(hub: Omlox) -> "Tokens":
        """Return the kind that the settings ask for."""
        return _OAuthTokens(hub, hub.oauth) if hub.oauth else Tokens(hub)

    def headers(self) -> dict[str, str] | None:
        """Return the headers that authorise a request, or None if no token can be had now."""
        if (path := self._hub.token_file) is None:
            return _bearer(self._hub.token.get_secret_value()) if self._hub.token else {}
        try:
            token = path.read_text(encoding="utf-8-sig", errors="replace").strip()
        except OSError as error:
            self._note(f"cannot read its token_file: {error.strerror}")
        else:
            self._note(None if is_token(token) else "its token_file must hold only a token: ASCII, with no spaces")
        return None if self.problem else _bearer(token)

    def refused(self) -> None:
        """Note that the hub has not accepted the last token."""

    def close(self) -> None:
        """Close any connection."""

    def _note(self, problem: str | None) -> None:
        if problem and problem != self.problem:
            log.warning("cannot send to the omlox hub: %s; retrying", problem)
        self.problem = problem


class _Grant(BaseModel):
    """A token service's answer (RFC 6749, section 5.1)."""

    access_token: Annotated[str, Field(pattern=r"^[!-~]+$")]
    expires_in: Annotated[float, Field(ge=0)] | None = None


class _OAuthTokens(Tokens):
    """Fetches tokens by the client credentials grant (RFC 6749, section 4.4)."""

    def __init__(self, hub: Omlox, client: OAuth) -> None:
        super().__init__(hub)
        self._service = Endpoint("token service", httpx.URL(client.token_url.get_secret_value()))
        login = f"{quote_plus(client.client_id)}:{quote_plus(client.client_secret.get_secret_value())}"
        self._request_headers = {
            "authorization": f"Basic {base64.b64encode(login.encode()).decode()}",
            "content-type": "application/x-www-form-urlencoded",
        }
        wishes = client.model_dump(include={"scope", "audience"}, exclude_none=True)
        self._request = urlencode({"grant_type": "client_credentials", **wishes}).encode()
        self._token = ""
        self._fetch_s = self._expires_s = -math.inf

    def headers(self) -> dict[str, str] | None:
        """See `Tokens`. While the service is away, the last token serves until it expires."""
        if (now_s := time.monotonic()) >= self._fetch_s:
            self._fetch(now_s)
        return _bearer(self._token) if now_s <= self._expires_s else None

    def refused(self) -> None:
        """Have the next request fetch a new token."""
        self._fetch_s = self._expires_s = -math.inf

    def close(self) -> None:
        """Close the connection."""
        self._service.close()

    def _fetch(self, now_s: float) -> None:
        service = self._service
        if not service.send("POST", self._request, self._request_headers):
            self.problem, self._fetch_s = f"{service.name}: {service.problem}", time.monotonic() + service.wait_s
            return
        try:
            grant = _Grant.model_validate_json(service.answer)
        except ValidationError:
            self._note(f"{service.name} answers with no access_token")
            self._fetch_s = now_s + UNREADABLE_WAIT_S
            return
        life_s = math.inf if grant.expires_in is None else grant.expires_in
        self._token, self._fetch_s, self._expires_s = grant.access_token, now_s + RENEW_AT * life_s, now_s + life_s
        self.problem = None


def _bearer(token: str) -> dict[str, str]:
    return {"authorization": f"Bearer {token}"}
