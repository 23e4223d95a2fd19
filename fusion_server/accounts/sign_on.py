"""The file that sets up single sign-on by OpenID Connect, and what it makes of a person's claims."""

from collections.abc import Mapping
from typing import Annotated, Any
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field, SecretStr, field_validator

from crossfix.fusion_server.accounts.account import Grant
from crossfix.shared.site.schema import Section

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def _check_url(url: str) -> str:
    parts = urlsplit(url)
    is_private = parts.scheme == "https" or (parts.scheme == "http" and parts.hostname in _LOOPBACK)
    if not (is_private and parts.hostname and url.isprintable()) or parts.query or parts.fragment:
        raise ValueError("it must be https://HOST[:PORT][/PATH], or http on this machine")
    return url


_Url = Annotated[str, AfterValidator(_check_url)]


class Group(Grant):
    """What the members of one of the provider's groups may do."""

    name: str = Field(min_length=1)


class SignOn(Section):
    """The provider, this server as its client, and the groups."""

    issuer: _Url
    client_id: str = Field(min_length=1)
    client_secret: SecretStr = Field(min_length=8)
    #: Where browsers open the map.
    url: _Url
    #: On the button.
    label: str = Field("Single sign-on", min_length=1, max_length=60)
    scope: str = "openid profile email"
    groups_claim: str = "groups"
    #: The first that a person is in counts. Joining several could give the history of one group's kinds to another's.
    groups: tuple[Group, ...] = Field(min_length=1)

    @field_validator("scope")
    @classmethod
    def _check_scope(cls, scope: str) -> str:
        if "openid" not in scope.split():
            raise ValueError("it must hold openid")
        return scope

    def groups_in(self, claims: Mapping[str, Any]) -> list[Any] | None:
        """Return a person's groups, or None if the claim is missing. Dots may lead into it: realm_access.roles."""
        found: Any = claims
        for key in [self.groups_claim] if self.groups_claim in claims else self.groups_claim.split("."):
            found = found.get(key) if isinstance(found, Mapping) else None
        return found if found is None or isinstance(found, list) else [found]

    def grant_for(self, claims: Mapping[str, Any]) -> Grant | None:
        """Return what a person may do, or None if they are in no listed group."""
        own = self.groups_in(claims) or []
        return next((Grant(**group.model_dump(exclude={"name"})) for group in self.groups if group.name in own), None)


def name_in(claims: Mapping[str, Any]) -> str:
    """Return the name to show for a person."""
    return str(claims.get("preferred_username") or claims.get("email") or claims["sub"]).strip()
