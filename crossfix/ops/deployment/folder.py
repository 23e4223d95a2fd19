"""A folder that deploys one site: the broker and server for one machine, and a folder for each anchor."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from crossfix.ops.deployment.certificate import write_certificate
from crossfix.ops.deployment.credentials import write_credentials
from crossfix.ops.deployment.sources import Sources
from crossfix.shared.bundles.bundle import load_bundle
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import Output, write_files
from crossfix.shared.site import Site, load_site
from crossfix.shared.transport.topics import login_name

TEMPLATES = Path(__file__).parent
#: The user of both images.
CONTAINER_UID = 1883
TLS_LISTENER = """
# For the anchors, and for clients on the LAN.
listener 8883
certfile /credentials/broker/broker.crt
keyfile /credentials/broker/broker.key
"""


def write_deployment(
    site_file: Path, folder: Path, broker_host: str, model: Path | None, sources: Sources, *, force: bool = False
) -> None:
    """Write a deployment, or bring one up to date. Its passwords and its history stay."""
    site = load_site(site_file)
    bundle = None if model is None else load_bundle(model, site)
    if not re.fullmatch(r"[A-Za-z0-9.-]{1,253}", broker_host):
        raise InputError(f"--broker-host {broker_host!r} must be a host name or an IPv4 address, with no port")
    source_options = sources.options(site)
    try:
        credentials = folder / "credentials"
        if not force and any(folder.glob("*")) and not (credentials / "broker").is_dir():
            raise InputError(f"{folder} holds other files; choose a new or empty folder for --deploy")
        site_files = {"site.toml": site_file.read_bytes()} | dict(_companions(site))
        site_files |= {f"bundle/{name}": contents for name, contents in (bundle.files if bundle else {}).items()}
        (credentials / "broker").mkdir(parents=True, exist_ok=True)
        compose = (TEMPLATES / "compose.yml.in").read_text().replace("@USER@", _container_user(folder))
        files = {
            folder / "mosquitto.conf": ((TEMPLATES / "mosquitto.conf").read_text() + TLS_LISTENER).encode(),
            folder / "docker-compose.yml": compose.replace("@MODEL@", "/site/bundle" if bundle else "").encode(),
        }
        anchor_folders = [folder / "anchors" / login_name(anchor_id) for anchor_id in site.anchor_ids]
        for anchor, own in enumerate(anchor_folders):
            unit = _unit(site.anchor_ids[anchor], broker_host, source_options[anchor], with_model=bundle is not None)
            files[own / "crossfix-anchor.service"] = unit.encode()
        for own in (folder, *anchor_folders):
            files |= {own / "site" / name: contents for name, contents in site_files.items()}
        # Files without a stamp are from release 0.1.0, or came with a copy of the deployment.
        write_files({Output(path, "init", force, lambda _: True): contents for path, contents in files.items()})

        write_credentials(site, credentials, force=force)
        certificate = credentials / "broker" / "broker.crt"
        write_certificate(broker_host, certificate, certificate.with_suffix(".key"))
        for own in anchor_folders:
            write_files({own / "password": (credentials / "anchors" / own.name).read_bytes()}, private=True)
            write_files({own / certificate.name: certificate.read_bytes()})
        (folder / "history").mkdir(mode=0o700, exist_ok=True)
        _hand_over(folder)
    except OSError as error:
        raise InputError(f"cannot write the deployment: {error.filename}: {error.strerror}") from error


def _companions(site: Site) -> Iterator[tuple[str, bytes]]:
    """Yield the files that a site file names."""
    for name in site.file_names:
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"to be deployed, {name} must be in the site file's folder or below it")
        yield name, (site.folder / name).read_bytes()


def _container_user(folder: Path) -> str:
    """Have the containers run as the owner of the files, but never as root."""
    owner = folder.stat()
    return f"{owner.st_uid}:{owner.st_gid}" if owner.st_uid else f"{CONTAINER_UID}:{CONTAINER_UID}"


def _hand_over(folder: Path) -> None:
    """Give the private files of a deployment that root owns to the containers' user."""
    if not folder.stat().st_uid and hasattr(os, "chown"):
        for path in [folder / "history", *(folder / "credentials").rglob("*")]:
            os.chown(path, CONTAINER_UID, CONTAINER_UID)


def _unit(anchor_id: str, broker_host: str, source_options: str, *, with_model: bool) -> str:
    # In a unit, % and $ are doubled to stand for themselves.
    quoted = re.sub(r"[%$]", r"\g<0>\g<0>", re.sub(r'["\\]', r"\\\g<0>", anchor_id))
    files = "password_file=${CREDENTIALS_DIRECTORY}/password&ca_file=/etc/crossfix/broker.crt"
    options = [
        f'--id "{quoted}"',
        source_options,
        f'--broker "mqtts://{login_name(anchor_id)}@{broker_host}:8883?{files}"',
        *["--model /etc/crossfix/site/bundle"] * with_model,
    ]
    return (TEMPLATES / "anchor.service.in").read_text().replace("@OPTIONS@", " \\\n    ".join(options))
