"""Which certificate the broker shows on which port, and what anchors trust. No certificate in use is ever withdrawn.

`broker.crt` is one of three kinds:

- Signed by the deployment's CA. A new host name is added to it.
- The user's own. It is checked and left alone.
- Self-signed by a release up to 0.2.0. Anchors trust that very certificate, and it cannot sign another. So it stays on
  its port, and new host names get a second port with a certificate of the CA.
"""

import ssl
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cryptography import x509

from crossfix.ops.deployment.authority import as_pem, hosts_of, made_by_crossfix, read_certificates, write_certificate
from crossfix.shared.errors import InputError

PORT, SECOND_PORT = 8883, 8884
#: By port, the certificate's name in `credentials/broker`. Its key has the same stem.
CERTIFICATES = {PORT: "broker.crt", SECOND_PORT: "second.crt"}
#: Where users put the root certificate of their own CA.
OWN_ROOT = "ca.crt"


class Tls(NamedTuple):
    """How anchors reach the broker."""

    host: str
    port: int
    #: All of the broker's TLS ports.
    ports: list[int]
    #: The contents of their `ca_file`.
    trusted: bytes


def prepare_tls(credentials: Path, host: str) -> Tls:
    """See that the broker has a certificate for a host, and that an anchor will accept it."""
    folder, port = credentials / "broker", PORT
    first = read_certificates(folder / CERTIFICATES[PORT])[:1]
    if first and made_by_crossfix(first[0]) and _is_root(first[0]) and not _covers(first[0], host):
        port = SECOND_PORT
    path = folder / CERTIFICATES[port]
    if not (chain := read_certificates(path)):
        write_certificate([host], path, credentials / "authority")
    elif made_by_crossfix(chain[0]) and not _covers(chain[0], host):
        write_certificate([*hosts_of(chain[0]), host], path, credentials / "authority")
    ports = [each for each, name in CERTIFICATES.items() if (folder / name).exists()]
    roots = [each for name in CERTIFICATES.values() for each in read_certificates(folder / name) if _is_root(each)]
    trusted = as_pem(dict.fromkeys([*roots, *read_certificates(folder / OWN_ROOT)]))
    _try_handshake(path, host, trusted)
    return Tls(host, port, ports, trusted)


def holds_nothing_else(ca_file: Path, credentials: Path) -> bool:
    """Say whether an anchor's `ca_file` has only certificates that Crossfix made or that the broker's folder has."""
    known = [each for path in (credentials / "broker").glob("*.crt") for each in read_certificates(path)]
    return all(made_by_crossfix(each) or each in known for each in read_certificates(ca_file))


def _covers(certificate: x509.Certificate, host: str) -> bool:
    return host.lower() in map(str.lower, hosts_of(certificate))


def _is_root(certificate: x509.Certificate) -> bool:
    return certificate.issuer == certificate.subject


def _try_handshake(certificate_file: Path, host: str, trusted: bytes) -> None:
    """Connect a client to a server in memory, which checks the key, the chain, the dates and the host's name."""
    key_file = certificate_file.with_suffix(".key")
    root_advice = f"Put the root certificate of its CA in {certificate_file.with_name(OWN_ROOT)}"
    if not trusted:
        raise InputError(f"anchors have nothing to check {certificate_file} against. {root_advice}")
    server = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        server.load_cert_chain(certificate_file, key_file, password="")
    except OSError as error:
        raise InputError(f"{key_file} must be the key of {certificate_file}, in PEM with no passphrase") from error
    to_server, to_client = ssl.MemoryBIO(), ssl.MemoryBIO()
    client = ssl.create_default_context(cadata=trusted.decode()).wrap_bio(to_client, to_server, server_hostname=host)
    try:
        for side in (client, server.wrap_bio(to_server, to_client, server_side=True)) * 3:
            with suppress(ssl.SSLWantReadError):
                side.do_handshake()
    except ssl.SSLError as error:
        cause = getattr(error, "verify_message", error.reason).rstrip(".")
        advice = f" {root_advice}, and any intermediates after the broker's." if "issuer" in cause else ""
        raise InputError(
            f"anchors would refuse {certificate_file} for --broker-host {host}: {cause}.{advice}"
        ) from error
