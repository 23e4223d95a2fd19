"""A folder that deploys one site: the broker and server for one machine, and a folder for each anchor."""

import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from crossfix.ops.deployment.certificate import write_certificate
from crossfix.ops.deployment.credentials import write_credentials
from crossfix.shared.bundles.bundle import Bundle, load_bundle
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.site import Site, load_site
from crossfix.shared.transport.topics import login_name

TEMPLATES = Path(__file__).parent
#: The user of both images.
CONTAINER_UID = 1883
SOURCE_OPTIONS = {
    "silabs": "--source silabs --source-broker mqtt://127.0.0.1:1883",
    "ublox": "--source ublox --input /dev/ttyUSB0",
    "report": "--source report",
}
TLS_LISTENER = """
# For the anchors, and for clients on the LAN.
listener 8883
certfile /credentials/broker/broker.crt
keyfile /credentials/broker/broker.key
"""


def write_deployment(site_file: Path, folder: Path, broker_host: str, model: Path | None, source: str | None) -> None:
    """Write a deployment, or bring one up to date. Its passwords and its history stay."""
    site = load_site(site_file)
    bundle = None if model is None else load_bundle(model, site)
    if not re.fullmatch(r"[A-Za-z0-9.-]{1,253}", broker_host):
        raise InputError(f"--broker-host {broker_host!r} must be a host name or an IPv4 address, with no port")
    if source is not None and source not in SOURCE_OPTIONS:
        raise InputError(f"unknown source {source!r}; {suggest(source, SOURCE_OPTIONS)}")
    try:
        if folder.exists() and any(folder.iterdir()) and not (folder / "credentials" / "broker").is_dir():
            raise InputError(f"{folder} holds other files; choose a new or empty folder for --deploy")
        files = {"site.toml": site_file.read_bytes()} | dict(_companions(site))
        credentials = folder / "credentials"
        write_credentials(site, credentials)
        write_certificate(broker_host, credentials / "broker" / "broker.crt", credentials / "broker" / "broker.key")
        _write_site(folder / "site", files, bundle)
        (folder / "history").mkdir(mode=0o700, exist_ok=True)
        (folder / "mosquitto.conf").write_text((TEMPLATES / "mosquitto.conf").read_text() + TLS_LISTENER)
        compose = (TEMPLATES / "compose.yml.in").read_text().replace("@USER@", _container_user(folder))
        (folder / "docker-compose.yml").write_text(compose.replace("@MODEL@", "/site/bundle" if bundle else ""))
        for anchor, name in enumerate(map(login_name, site.anchor_ids)):
            own = folder / "anchors" / name
            _write_site(own / "site", files, bundle)
            shutil.copy(credentials / "anchors" / name, own / "password")
            shutil.copy(credentials / "broker" / "broker.crt", own)
            unit = _unit(site, anchor, broker_host, source, with_model=bundle is not None)
            (own / "crossfix-anchor.service").write_text(unit, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write the deployment: {error.filename}: {error.strerror}") from error


def _companions(site: Site) -> Iterator[tuple[str, bytes]]:
    """Yield the files that a site file names."""
    names = [site.floor_plan.image if site.floor_plan else None, site.prior.file if site.prior else None]
    for name in filter(None, names):
        if Path(name).is_absolute() or ".." in Path(name).parts:
            raise InputError(f"to be deployed, {name} must be in the site file's folder or below it")
        yield name, (site.folder / name).read_bytes()


def _write_site(folder: Path, files: dict[str, bytes], bundle: Bundle | None) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    if bundle:
        bundle.save(folder / "bundle")


def _container_user(folder: Path) -> str:
    """Have the containers run as the owner of the files; but never as root, whose files are handed over."""
    if (owner := folder.stat()).st_uid:
        return f"{owner.st_uid}:{owner.st_gid}"
    for path in [folder / "history", *(folder / "credentials").rglob("*")] if hasattr(os, "chown") else []:
        os.chown(path, CONTAINER_UID, CONTAINER_UID)
    return f"{CONTAINER_UID}:{CONTAINER_UID}"


def _unit(site: Site, anchor: int, broker_host: str, source: str | None, *, with_model: bool) -> str:
    array, anchor_id = site.array_of(anchor), site.anchor_ids[anchor]
    # In a unit, % and $ are doubled to stand for themselves.
    quoted = re.sub(r"[%$]", r"\g<0>\g<0>", re.sub(r'["\\]', r"\\\g<0>", anchor_id))
    files = "password_file=${CREDENTIALS_DIRECTORY}/password&ca_file=/etc/crossfix/broker.crt"
    options = [
        f'--id "{quoted}"',
        SOURCE_OPTIONS[source or ("silabs" if array and array.board else "report")],
        f'--broker "mqtts://{login_name(anchor_id)}@{broker_host}:8883?{files}"',
        *["--model /etc/crossfix/site/bundle"] * with_model,
    ]
    return (TEMPLATES / "anchor.service.in").read_text().replace("@OPTIONS@", " \\\n    ".join(options))
