"""A folder that deploys one site: the broker and server for one machine, and a folder for each anchor."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from crossfix.locating.engines import choose_engine
from crossfix.ops.deployment.certificate import write_certificate
from crossfix.ops.deployment.credentials import write_credentials
from crossfix.ops.deployment.sources import Sources
from crossfix.shared.bundles.bundle import load_bundle
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import Output, write_files
from crossfix.shared.site import BUILTIN, Site, load_site
from crossfix.shared.transport.topics import login_name

TEMPLATES = Path(__file__).parent
#: Where the bundle of `--model` goes, beside the site file.
GIVEN_BUNDLE = "bundle"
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
    model_files = _model_files(site, model)
    if not re.fullmatch(r"[A-Za-z0-9.-]{1,253}", broker_host):
        raise InputError(f"--broker-host {broker_host!r} must be a host name or an IPv4 address, with no port")
    source_options = sources.options(site)
    try:
        credentials = folder / "credentials"
        if not force and any(folder.glob("*")) and not (credentials / "broker").is_dir():
            raise InputError(f"{folder} holds other files; choose a new or empty folder for --deploy")
        site_files = {"site.toml": site_file.read_bytes()} | dict(_companions(site)) | model_files
        (credentials / "broker").mkdir(parents=True, exist_ok=True)
        compose = (TEMPLATES / "compose.yml.in").read_text().replace("@USER@", _container_user(folder))
        files = {
            folder / "mosquitto.conf": ((TEMPLATES / "mosquitto.conf").read_text() + TLS_LISTENER).encode(),
            folder / "docker-compose.yml": compose.replace("@MODEL@", _model_option(model, "/site")).encode(),
        }
        anchor_folders = [folder / "anchors" / login_name(anchor_id) for anchor_id in site.anchor_ids]
        for anchor, own in enumerate(anchor_folders):
            unit = _unit(
                site.anchor_ids[anchor], broker_host, source_options[anchor], _model_option(model, "/etc/crossfix/site")
            )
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
        yield _beside_site(name), (site.folder / name).read_bytes()


def _beside_site(name: str) -> str:
    """Refuse a name in the site file that would not hold in a copy of its folder."""
    if Path(name).is_absolute() or ".." in Path(name).parts:
        raise InputError(f"to be deployed, {name} must be in the site file's folder or below it")
    return name


def _model_files(site: Site, model: Path | None) -> dict[str, bytes]:
    """Check the model of `--model`, or else the site's, and return its files by their names beside the site file."""
    if (chosen := choose_engine(site, model)[1]) is None:
        return {}
    bundle = load_bundle(chosen, site)
    if chosen == BUILTIN:
        return {}
    folder = _beside_site(site.model) if site.model and model is None else GIVEN_BUNDLE
    return {f"{folder}/{name}": contents for name, contents in bundle.files.items()}


def _model_option(model: Path | None, site_folder: str) -> str:
    """Return the `--model` of a deployed process. It is empty for one that follows the site file."""
    if model is None:
        return ""
    return str(BUILTIN) if model == BUILTIN else f"{site_folder}/{GIVEN_BUNDLE}"


def _container_user(folder: Path) -> str:
    """Have the containers run as the owner of the files, but never as root."""
    owner = folder.stat()
    return f"{owner.st_uid}:{owner.st_gid}" if owner.st_uid else f"{CONTAINER_UID}:{CONTAINER_UID}"


def _hand_over(folder: Path) -> None:
    """In a deployment that root owns, give the containers' user its secrets and the folders that it writes to."""
    if not folder.stat().st_uid and hasattr(os, "chown"):
        site = folder / "site"
        for path in [folder / "history", site, *site.rglob("*"), *(folder / "credentials").rglob("*")]:
            os.chown(path, CONTAINER_UID, CONTAINER_UID, follow_symlinks=False)


def _unit(anchor_id: str, broker_host: str, source_options: str, model: str) -> str:
    # In a unit, % and $ are doubled to stand for themselves.
    quoted = re.sub(r"[%$]", r"\g<0>\g<0>", re.sub(r'["\\]', r"\\\g<0>", anchor_id))
    files = "password_file=${CREDENTIALS_DIRECTORY}/password&ca_file=/etc/crossfix/broker.crt"
    options = [
        f'--id "{quoted}"',
        source_options,
        f'--broker "mqtts://{login_name(anchor_id)}@{broker_host}:8883?{files}"',
        *([f"--model {model}"] if model else []),
    ]
    return (TEMPLATES / "anchor.service.in").read_text().replace("@OPTIONS@", " \\\n    ".join(options))
