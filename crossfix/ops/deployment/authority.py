"""A deployment's own small certificate authority (CA). Clients trust the CA, so the broker's names can change."""

import ipaddress
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from cryptography import x509
from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import write_files

#: A Raspberry Pi has no clock of its own, and must connect whatever it takes the date to be.
VALID = datetime(1970, 1, 2, tzinfo=UTC), datetime(2099, 1, 1, tzinfo=UTC)
_AUTHORITY, _BROKER = (x509.Name.from_rfc4514_string(f"CN=Crossfix {each}") for each in ("deployment CA", "broker"))
_SIGNS_CERTIFICATES = x509.KeyUsage(
    digital_signature=False,
    content_commitment=False,
    key_encipherment=False,
    data_encipherment=False,
    key_agreement=False,
    key_cert_sign=True,
    crl_sign=True,
    encipher_only=False,
    decipher_only=False,
)

_Key = ec.EllipticCurvePrivateKey | rsa.RSAPrivateKey


def write_certificate(hosts: Iterable[str], certificate_file: Path, authority: Path) -> None:
    """Sign a certificate for some hosts and loopback, with the CA in the folder `authority`, which is made if need be.

    The file holds the CA's certificate too, so it serves clients as their `ca_file`. Its key is the `.key` beside it.
    """
    root, root_key = _open_authority(authority, certificate_file)
    key = _key(certificate_file.with_suffix(".key"))
    names = x509.SubjectAlternativeName(dict.fromkeys(map(_name, (*hosts, "localhost", "127.0.0.1"))))
    certificate = _sign(_BROKER, key, root_key, (names, False), (x509.BasicConstraints(False, None), True))
    write_files({certificate_file: as_pem([certificate, root])})


def read_certificates(path: Path) -> list[x509.Certificate]:
    """Return those of a PEM file in their order, or none if there is no such file."""
    try:
        return x509.load_pem_x509_certificates(path.read_bytes()) if path.exists() else []
    except ValueError as error:
        raise InputError(f"{path} must hold certificates in PEM, which begin -----BEGIN CERTIFICATE-----") from error


def as_pem(certificates: Iterable[x509.Certificate]) -> bytes:
    """Return the contents of a file of certificates."""
    return b"".join(each.public_bytes(Encoding.PEM) for each in certificates)


def made_by_crossfix(certificate: x509.Certificate) -> bool:
    """Say whether a certificate is of a deployment's CA, or is the self-signed one of a release up to 0.2.0."""
    return certificate.issuer in (_AUTHORITY, _BROKER) and certificate.not_valid_before_utc == VALID[0]


def hosts_of(certificate: x509.Certificate) -> list[str]:
    """Return the hosts that a certificate made by Crossfix is for."""
    return [
        str(name.value) for name in certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    ]


def _open_authority(folder: Path, signed_file: Path) -> tuple[x509.Certificate, _Key]:
    """Return the CA. Making another while a certificate of a lost one is in use would shut every anchor out."""
    key_file, root_file, signed = folder / "ca.key", folder / "ca.crt", read_certificates(signed_file)
    lost = InputError(
        f"{folder} lacks the CA that signed {signed_file}. Put it back from a backup; or delete that certificate, "
        "run this again, and copy every anchor's folder to it again"
    )
    if signed and not (key_file.exists() and root_file.exists()):
        raise lost
    key, roots = _key(key_file), read_certificates(root_file)
    if not roots or roots[0].public_key() != key.public_key():
        roots = [_sign(_AUTHORITY, key, key, (x509.BasicConstraints(True, 0), True), (_SIGNS_CERTIFICATES, True))]
        write_files({root_file: as_pem(roots)})
    try:
        for certificate in signed[:1]:
            certificate.verify_directly_issued_by(roots[0])
    except (InvalidSignature, ValueError) as error:
        raise lost from error
    return roots[0], key


def _key(path: Path) -> _Key:
    """Read a private key, making it first if there is none."""
    if not path.exists():
        new = ec.generate_private_key(ec.SECP256R1())
        write_files({path: new.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())}, private=True)
    try:
        if isinstance(key := serialization.load_pem_private_key(path.read_bytes(), None), _Key):
            return key
    except (TypeError, ValueError):
        pass
    raise InputError(f"{path} must be an EC or RSA key in PEM, with no passphrase")


def _sign(
    subject: x509.Name, key: _Key, root_key: _Key, *extensions: tuple[x509.ExtensionType, bool]
) -> x509.Certificate:
    """Have the CA sign a certificate for a key. Each extension comes with whether it is critical."""
    builder = x509.CertificateBuilder(_AUTHORITY, subject, key.public_key(), x509.random_serial_number(), *VALID)
    for extension, critical in (
        *extensions,
        (x509.SubjectKeyIdentifier.from_public_key(key.public_key()), False),
        (x509.AuthorityKeyIdentifier.from_issuer_public_key(root_key.public_key()), False),
    ):
        builder = builder.add_extension(extension, critical)
    return builder.sign(root_key, hashes.SHA256())


def _name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
