"""The broker's own TLS certificate."""

import ipaddress
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from crossfix.ops.deployment.credentials import write_private
from crossfix.shared.files.outputs import write_files

#: A Raspberry Pi has no clock of its own, and must connect whatever it takes the date to be.
VALID = datetime(1970, 1, 2, tzinfo=UTC), datetime(2099, 1, 1, tzinfo=UTC)


def write_certificate(host: str, certificate_file: Path, key_file: Path) -> None:
    """Write a self-signed certificate for a host, unless there is one. Clients trust it as their `ca_file`."""
    subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "Crossfix broker")])
    names = x509.SubjectAlternativeName(dict.fromkeys(map(_name, (host, "localhost", "127.0.0.1"))))
    if certificate_file.exists():
        present = x509.load_pem_x509_certificate(certificate_file.read_bytes())
        if present.extensions.get_extension_for_class(x509.SubjectAlternativeName).value == names:
            return
    key = ec.generate_private_key(ec.SECP256R1())
    certificate = (
        x509.CertificateBuilder(subject, subject, key.public_key(), x509.random_serial_number(), *VALID)
        .add_extension(names, critical=False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    write_private(
        key_file, key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()
    )
    write_files({certificate_file: certificate.public_bytes(pem)})


def host_of(certificate_file: Path) -> str:
    """Return the host that a certificate of `write_certificate` was written for."""
    certificate = x509.load_pem_x509_certificate(certificate_file.read_bytes())
    return str(certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value[0].value)


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
