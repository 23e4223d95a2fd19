"""The file of outputs: where else news goes, and the secrets that this takes.

It is apart from the site file, which is shipped to every anchor and served over REST.
"""

import base64
import binascii
import re
from pathlib import Path
from typing import Annotated, Literal, Self, get_args
from uuid import UUID

import httpx
from pydantic import AfterValidator, Field, SecretStr, field_validator, model_validator

from crossfix.fusion_server.settings_file import load_settings
from crossfix.shared.errors import InputError
from crossfix.shared.site.schema import Metres, Name, Section
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.topics import DISCOVERY_PREFIX

MAX_WEBHOOKS = 32
SECRET_PREFIX = "whsec_"

AlertMessageType = Literal["alert.raised", "alert.acknowledged", "alert.cleared"]
MessageType = Literal["zone.entered", "zone.exited", "tag.lost", AlertMessageType]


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

    @property
    def address(self) -> str:
        """What tells it from other receivers."""
        return self.url.get_secret_value()


def _check_mailbox(text: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+/=^`{|}~.-]+@[A-Za-z0-9.-]+", text, re.ASCII):
        raise ValueError("it must be one plain address in ASCII, such as ward3@example.org")
    return text


Mailbox = Annotated[str, Field(max_length=254), AfterValidator(_check_mailbox)]


class Email(Section):
    """Some people, and the SMTP server through which they are sent alerts."""

    host: str = Field(pattern=r"^[A-Za-z0-9_.:-]+$", max_length=253)
    #: Left out, it is 587, 465 or 25, to go with `tls`.
    port: int | None = Field(None, ge=1, le=65_535)
    tls: Literal["starttls", "implicit", "none"] = "starttls"
    username: str | None = None
    password: SecretStr | None = None
    sender: Mailbox
    to: tuple[Mailbox, ...] = Field(min_length=1, max_length=100)
    #: The names of the rules whose alerts are sent. Left out, it is all of them.
    rules: tuple[Name, ...] = ()
    types: tuple[AlertMessageType, ...] = Field(("alert.raised",), min_length=1)
    #: Where the readers reach the map, for a link to the place.
    map_url: Url | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.username) != bool(self.password):
            raise ValueError("give both username and password, or neither")
        if self.password and self.tls == "none":
            raise ValueError('with tls = "none" the password would be sent in the clear')
        if self.password and not f"{self.username}{self.password.get_secret_value()}".isascii():
            raise ValueError("username and password must be in ASCII")
        return self

    @property
    def address(self) -> str:
        """What tells it from other receivers."""
        return "\n".join([*sorted(self.to), *sorted(self.rules)])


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
    email: tuple[Email, ...] = Field((), max_length=MAX_WEBHOOKS)
    #: The file in which webhooks and e-mails wait. Left out, it is beside the history.
    outbox: FilePath | None = None
    home_assistant: HomeAssistant | None = None
    omlox: Omlox | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len({webhook.url for webhook in self.webhooks}) < len(self.webhooks):
            raise ValueError("two webhooks have the same url: give one of them all the `types`")
        if len({each.address for each in self.email}) < len(self.email):
            raise ValueError("two [[email]] have the same `to` and `rules`: give one of them all the `types`")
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
