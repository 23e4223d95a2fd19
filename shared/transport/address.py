"""A broker's URL: its hosts, login and certificates."""

import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import parse_qsl, unquote, urlsplit

from crossfix.shared.errors import InputError
from crossfix.shared.transport.failover import Host

_TLS_FILES = ("ca_file", "cert_file", "key_file")
_NEXT_URL = re.compile(r",\s*(?=mqtts?://)")


@dataclass(frozen=True)
class BrokerAddress:
    """Where a broker is, and how to log in. Printing it never shows the password."""

    host: str
    port: int
    username: str | None = None
    password: str | None = field(default=None, repr=False)
    tls: ssl.SSLContext | None = None
    #: The brokers to use while that one is away, in order, with the same login.
    fallbacks: tuple[Host, ...] = ()

    def __str__(self) -> str:
        return f"mqtt{'s' if self.tls else ''}://{f'[{self.host}]' if ':' in self.host else self.host}:{self.port}"

    @staticmethod
    def parse(url: str) -> "BrokerAddress":
        """Read a URL. docs/reference/mqtt.md explains its parameters."""
        usage = (
            "the broker must be mqtt[s]://[USER[:PASSWORD]@]HOST[:PORT][,HOST[:PORT]...][?NAME=PATH&...], where NAME "
            f"is one of password_file, {', '.join(_TLS_FILES)}"
        )
        try:
            parts, *others = (urlsplit(each if "://" in each else f"mqtt://{each}") for each in _NEXT_URL.split(url))
            places = [urlsplit(f"//{one}") for each in (parts, *others) for one in _hosts_in(each.netloc).split(",")]
            hosts = [(each.hostname or "", each.port or (8883 if parts.scheme == "mqtts" else 1883)) for each in places]
        except ValueError:
            raise InputError(usage) from None
        if len({(each.scheme, each.username, each.password, each.query) for each in (parts, *others)}) > 1:
            raise InputError(f"several brokers must take the same login and certificates: {usage}")
        query, named = dict(parse_qsl(parts.query)), all(host for host, _ in hosts)
        if parts.scheme not in ("mqtt", "mqtts") or not named or query.keys() - {"password_file", *_TLS_FILES}:
            raise InputError(usage)
        if parts.scheme == "mqtt" and (needs_tls := [name for name in _TLS_FILES if name in query]):
            raise InputError(f"the broker has a {needs_tls[0]}, so its URL must begin with mqtts://")
        if "key_file" in query and "cert_file" not in query:
            raise InputError("the broker has a key_file, so it needs the cert_file that goes with it")
        password = parts.password and unquote(parts.password)
        try:
            if "password_file" in query:
                password = Path(query["password_file"]).read_text(encoding="utf-8-sig").strip()
            tls = ssl.create_default_context(cafile=query.get("ca_file")) if parts.scheme == "mqtts" else None
            if tls and "cert_file" in query:
                tls.load_cert_chain(query["cert_file"], query.get("key_file"), _refuse_passphrase)
        except (OSError, UnicodeDecodeError) as error:
            raise InputError(f"cannot read the broker's {' or '.join(query.values())}: {error}") from error
        username = parts.username and unquote(parts.username)
        return BrokerAddress(*hosts[0], username, password, tls, tuple(hosts[1:]))


def _hosts_in(netloc: str) -> str:
    return netloc.rpartition("@")[2].replace(" ", "")


def _refuse_passphrase() -> str:
    """OpenSSL would ask for it on the terminal, which a service does not have."""
    raise InputError("the client certificate's key has a passphrase: remove it with `openssl pkey`")
