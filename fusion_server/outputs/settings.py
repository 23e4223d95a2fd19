"""The file of outputs: where else news goes, and the secrets that this takes.

It is apart from the site file, which is shipped to every anchor and served over REST.
"""

import base64
import binascii
from pathlib import Path
from typing import Annotated, Literal, Self, get_args
from uuid import UUID

import httpx
from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from crossfix.fusion_server.settings_file import load_settings
from crossfix.shared.errors import InputError
from crossfix.shared.site.schema import Metres, Section
from crossfix.shared.transport.broker import BrokerAddress
from crossfix.shared.transport.topics import DISCOVERY_PREFIX

MAX_WEBHOOKS = 32
SECRET_PREFIX = "whsec_"

MessageType = Literal["zone.entered", "zone.exited", "tag.lost", "alert.raised", "alert.acknowledged", "alert.cleared"]


def _check_url(url: SecretStr) -> SecretStr:
    try:
        parsed = httpx.URL(url.get_secret_value())
    except httpx.InvalidURL:
        parsed = httpx.URL()
    if parsed.scheme not in ("http", "https") or not parsed.host or not 0 <= (parsed.port or 0) < 65_536:
        raise ValueError("it must be http[s]://HOST[:PORT][/PATH]")
    return url


#: A URL may hold a password, or a key in its path.
Url = Annotated[SecretStr, AfterValidator(_check_url)]


def _check_path(path: Path) -> Path:
    if not str(path).isprintable():
        raise ValueError("it must hold only printable characters")
    return path


#: `load_outputs` takes it from the folder of the file of outputs.
FilePath = Annotated[Path, AfterValidator(_check_path)]


def is_token(text: str) -> bool:
    """Say whether a text can go in a header as a bearer token."""
    return bool(text) and all("!" <= character <= "~" for character in text)


class Webhook(Section):
    """A receiver of Standard Webhooks."""

    url: Url
    secret: SecretStr
    types: tuple[MessageType, ...] = Field(get_args(MessageType), min_length=1)

    @field_validator("secret")
    @classmethod
    def _check_secret(cls, secret: SecretStr) -> SecretStr:
        if not secret.get_secret_value().startswith(SECRET_PREFIX) or not 24 <= len(_key_of(secret)) <= 64:
            raise ValueError("it must be whsec_ and 24 to 64 bytes in base64, as from `openssl rand -base64 32`")
        return secret

    @property
    def key(self) -> bytes:
        """The key that signs."""
        return _key_of(self.secret)


class HomeAssistant(Section):
    """Where Home Assistant listens."""

    #: Left out, it is the site's own broker.
    broker: SecretStr | None = None
    prefix: str = Field(DISCOVERY_PREFIX, pattern=r"^[\w-]+(/[\w-]+)*$", max_length=100)

    @field_validator("broker")
    @classmethod
    def _check_broker(cls, broker: SecretStr) -> SecretStr:
        try:
            BrokerAddress.parse(broker.get_secret_value())
        except InputError as error:
            raise ValueError(str(error)) from None
        return broker


class OAuth(Section):
    """A client of an OAuth 2 token service."""

    token_url: Url
    client_id: str
    client_secret: SecretStr
    scope: str | None = None
    audience: str | None = None


class Omlox(Section):
    """An omlox hub."""

    #: The root of its API, which ends in /v2.
    url: Url
    #: The hub's id for the site's coordinate frame, which omlox calls a zone.
    zone_id: UUID
    #: At most one of these three says where its bearer token comes from.
    token: SecretStr | None = None
    token_file: FilePath | None = None
    oauth: OAuth | None = None
    #: The height of the ground floor, which omlox numbers 0.
    ground_level_m: Metres = 0.0
    method: Literal["PUT", "POST"] = "PUT"
    interval_s: float = Field(1.0, ge=0.1, le=3600)

    @field_validator("token")
    @classmethod
    def _check_token(cls, token: SecretStr) -> SecretStr:
        if token and not is_token(token.get_secret_value()):
            raise ValueError("it must be ASCII, with no spaces")
        return token

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.token, self.token_file, self.oauth))) > 1:
            raise ValueError("give only one of token, token_file and oauth")
        return self


class OutputSettings(Section):
    """A file of outputs."""

    webhooks: tuple[Webhook, ...] = Field((), max_length=MAX_WEBHOOKS)
    #: The file in which webhooks wait. Left out, it is beside the history.
    outbox: FilePath | None = None
    home_assistant: HomeAssistant | None = None
    omlox: Omlox | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({webhook.url for webhook in self.webhooks}) < len(self.webhooks):
            raise ValueError("two webhooks have the same url: give one of them all the `types`")
        return self


def load_outputs(path: Path) -> OutputSettings:
    """Read and check a file of outputs. No message quotes a value from it."""
    settings = load_settings(path, OutputSettings)
    if (hub := settings.omlox) and hub.token_file:
        hub = hub.model_copy(update={"token_file": path.parent / hub.token_file})
    return settings.model_copy(update={"outbox": settings.outbox and path.parent / settings.outbox, "omlox": hub})


def _key_of(secret: SecretStr) -> bytes:
    try:
        return base64.b64decode(secret.get_secret_value().removeprefix(SECRET_PREFIX).encode(), validate=True)
    except binascii.Error:
        return b""
