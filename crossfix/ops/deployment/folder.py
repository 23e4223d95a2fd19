"""A folder that deploys one site: the broker and server for one machine, and a folder for each anchor."""

import re
from collections.abc import Iterator
from pathlib import Path

from crossfix.locating.engines import choose_engine
from crossfix.ops.deployment.anchor_folders import CERTIFICATE, copy_logins, units
from crossfix.ops.deployment.certificate import write_certificate
from crossfix.ops.deployment.credentials import enrolled_ids, write_credentials
from crossfix.ops.deployment.owner import container_user, hand_over
from crossfix.ops.deployment.sources import Sources
from crossfix.shared.bundles.bundle import load_bundle
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import OutputFile, Target, write_files
from crossfix.shared.site import BUILTIN, Site, load_site

TEMPLATES = Path(__file__).parent
#: Where the bundle of `--model` goes, beside the site file.
GIVEN_BUNDLE = "bundle"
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
    anchor_ids = list(dict.fromkeys([*site.anchor_ids, *enrolled_ids(folder / "credentials")]))
    source_options = dict(zip(anchor_ids, sources.options(site, anchor_ids), strict=True))
    try:
        credentials = folder / "credentials"
        if not force and any(folder.glob("*")) and not (credentials / "broker").is_dir():
            raise InputError(f"{folder} holds other files; choose a new or empty folder for --deploy")
        site_files = {"site.toml": site_file.read_bytes()} | dict(_companions(site)) | model_files
        (credentials / "broker").mkdir(parents=True, exist_ok=True)
        compose = (TEMPLATES / "compose.yml.in").read_text().replace("@USER@", container_user(folder))
        files = {
            folder / "mosquitto.conf": ((TEMPLATES / "mosquitto.conf").read_text() + TLS_LISTENER).encode(),
            folder / "docker-compose.yml": compose.replace("@MODEL@", _model_option(model)).encode(),
        }
        files |= {folder / "site" / name: contents for name, contents in site_files.items()}
        if site_file.resolve() == (folder / "site" / "site.toml").resolve():
            # The deployed file may hold the editor's work, so it must not come to count as this command's output.
            del files[folder / "site" / "site.toml"]
        # Files without a stamp are from release 0.1.0, or came with a copy of the deployment.
        outputs: dict[Target, bytes] = {
            OutputFile(path, "init", force, lambda _: True): each for path, each in files.items()
        }
        write_files(outputs | units(folder, broker_host, source_options, force=force))

        write_credentials(site, credentials, force=force)
        write_certificate(broker_host, folder / CERTIFICATE, (folder / CERTIFICATE).with_suffix(".key"))
        copy_logins(folder, anchor_ids)
        (folder / "history").mkdir(mode=0o700, exist_ok=True)
        hand_over(folder)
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


def _model_option(model: Path | None) -> str:
    """Return the server's `--model`. It is empty if the server follows the site file."""
    if model is None:
        return ""
    return str(BUILTIN) if model == BUILTIN else f"/site/{GIVEN_BUNDLE}"
