"""A folder that deploys one site: the broker and server for one machine, and a folder for each anchor."""

import re
import socket
from collections.abc import Iterator
from pathlib import Path

from crossfix.locating.engines import choose_engine
from crossfix.ops.deployment.anchor_folders import (
    SITE_FILE,
    anchor_files,
    copy_passwords,
    present_host,
    present_sources,
)
from crossfix.ops.deployment.credentials import enrolled_ids, write_credentials
from crossfix.ops.deployment.gateways import PLAIN_PORT
from crossfix.ops.deployment.owner import container_user, hand_over
from crossfix.ops.deployment.pair import PROXY_FILE, has_standby, with_standby
from crossfix.ops.deployment.sources import Sources, source_in
from crossfix.ops.deployment.templates import filled, output, template
from crossfix.ops.deployment.tls import CERTIFICATES, PORT, SECOND_PORT, Tls, prepare_tls
from crossfix.shared.bundles.bundle import load_bundle
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import OutputFile, Target, write_files
from crossfix.shared.site import BUILTIN, Site, load_site
from crossfix.shared.site.time_zone import time_zone_of

COMPOSE = "docker-compose.yml"
#: Where the bundle of `--model` goes, beside the site file.
GIVEN_BUNDLE = "bundle"
_LISTENERS = {
    PORT: "For the anchors, and for clients on the LAN.",
    SECOND_PORT: "The same, for the host names that the certificate above lacks.",
}


def write_deployment(
    site_file: Path,
    folder: Path,
    broker_host: str | None,
    model: str | None,
    sources: Sources,
    *,
    standby: bool | None = None,
    force: bool = False,
) -> Tls:
    """Write a deployment, or bring one up to date, and return how anchors reach it.

    Its secrets, its history and the user's files stay. What is not given stays as the deployment's files have it. An
    empty `model` has the server follow the site file.
    """
    site, credentials = load_site(site_file), folder / "credentials"
    try:
        if not force and any(folder.glob("*")) and not (credentials / "broker").is_dir():
            raise InputError(f"{folder} holds other files; choose a new or empty folder for --deploy")
        bundle = _present_model(folder) if model is None else Path(model) if model else None
        site_files = _site_files(site_file, site, bundle, folder / SITE_FILE.parent)
        anchor_ids = list(dict.fromkeys([*site.anchor_ids, *enrolled_ids(credentials)]))
        options = sources.options(site, anchor_ids, present_sources(folder, site, anchor_ids))
        named = dict(zip(anchor_ids, map(source_in, options), strict=True))
        host = broker_host or present_host(folder, anchor_ids) or f"{socket.gethostname().partition('.')[0]}.local"
        if len(host) > 253 or not re.fullmatch(r"[A-Za-z0-9-]{1,63}(\.[A-Za-z0-9-]{1,63})*", host):
            raise InputError(f"--broker-host {host!r} must be a host name or an IPv4 address, with no port")

        (credentials / "broker").mkdir(parents=True, exist_ok=True)
        tls = prepare_tls(credentials, host)
        paired = has_standby(folder / COMPOSE) if standby is None else standby
        files = _server_files(folder, tls, bundle, plain="espresense" in named.values(), paired=paired, force=force)
        files |= _monitoring_files(folder / "monitoring", [8001, 8002] if paired else [8000], force=force)
        files |= {OutputFile(path, "init", force): contents for path, contents in site_files.items()}
        files |= anchor_files(folder, tls, dict(zip(anchor_ids, options, strict=True)), force=force)
        write_files(files)
        # Its new salts have a running broker read its certificates.
        write_credentials(site, credentials, sources=named, force=force)
        copy_passwords(folder, anchor_ids)
        (folder / "history").mkdir(mode=0o700, exist_ok=True)
        hand_over(folder)
    except OSError as error:
        raise InputError(f"cannot write the deployment: {error.filename}: {error.strerror}") from error
    return tls


def _server_files(
    folder: Path, tls: Tls, model: Path | None, *, plain: bool, paired: bool, force: bool
) -> dict[Target, bytes]:
    """Return the broker's configuration and the compose file. `plain` opens the port that has no TLS to the LAN."""
    compose = template("compose.yml.in")
    released = re.sub(r" +TZ: .*\n", "", compose)  # As release 0.2.0 wrote it.
    broker_file = output(folder / "mosquitto.conf", *map(_broker_text, ([PORT], [PORT, SECOND_PORT])), force=force)
    pair, proxy = with_standby(compose), template(PROXY_FILE)
    files: dict[Target, bytes] = {output(folder / PROXY_FILE, proxy, force=force): proxy.encode()} if paired else {}
    return files | {
        broker_file: _broker_text(tls.ports).encode(),
        output(folder / COMPOSE, compose, pair, released, force=force): filled(
            pair if paired else compose,
            user=":".join(map(str, container_user(folder))),
            model=_model_option(model),
            zone=str(time_zone_of(None)),
            ports=", ".join(f'"{port}:{port}"' for port in [*tls.ports, *[PLAIN_PORT] * plain]),
        ),
    }


def _monitoring_files(folder: Path, ports: list[int], *, force: bool) -> dict[Target, bytes]:
    """Return the files for Prometheus and Grafana, given the servers' ports."""
    targets = ", ".join(f'"127.0.0.1:{port}"' for port in ports)
    texts = {name: template(f"monitoring/{name}") for name in ("prometheus.yml.in", "alerts.yml", "dashboard.json")}
    return {
        output(folder / name.removesuffix(".in"), text, force=force): filled(text, targets=targets)
        for name, text in texts.items()
    }


def _broker_text(ports: list[int]) -> str:
    text = template("mosquitto.conf")
    for port in ports:
        stem = f"/credentials/broker/{Path(CERTIFICATES[port]).stem}"
        text += f"\n# {_LISTENERS[port]}\nlistener {port}\ncertfile {stem}.crt\nkeyfile {stem}.key\n"
    return text


def _site_files(site_file: Path, site: Site, model: Path | None, folder: Path) -> dict[Path, bytes]:
    """Return the files to copy into the deployment's `site` folder, by their paths there.

    Those that are deployed already may hold the editor's work, so they must not come to count as this command's output.
    """
    deployed = site_file.resolve() == (folder / SITE_FILE.name).resolve()
    files = {} if deployed else {SITE_FILE.name: site_file.read_bytes()} | dict(_companions(site))
    model_files = _model_files(site, model)
    in_place = deployed if model is None else model.resolve() == (folder / GIVEN_BUNDLE).resolve()
    return {folder / name: contents for name, contents in (files if in_place else files | model_files).items()}


def _present_model(folder: Path) -> Path | None:
    """Return the `--model` with which the deployment was last written."""
    text = (folder / COMPOSE).read_text(errors="replace") if (folder / COMPOSE).exists() else ""
    for model in (BUILTIN, folder / SITE_FILE.parent / GIVEN_BUNDLE):
        if f'CROSSFIX_MODEL: "{_model_option(model)}"' in text:
            return model
    return None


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
