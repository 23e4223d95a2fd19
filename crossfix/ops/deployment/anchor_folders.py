"""Each anchor's folder in a deployment: its login, the certificates that it trusts and a systemd unit.

The site and the model come from the server, so a folder is copied to its anchor once.
"""

import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from statistics import mode

from crossfix.ops.deployment.credentials import enrolled_ids, write_credentials
from crossfix.ops.deployment.gateways import MAKES, PLAIN_PORT, SETTINGS, enrolled_gateways, gateway_rights
from crossfix.ops.deployment.owner import hand_over
from crossfix.ops.deployment.sources import LEVEL_SOURCES, Sources, source_in
from crossfix.ops.deployment.templates import filled, output, template
from crossfix.ops.deployment.tls import Tls, holds_nothing_else, prepare_tls
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.files.outputs import OutputFile, Target, write_files
from crossfix.shared.site import Site, load_site
from crossfix.shared.transport.topics import login_name

UNIT, CA_FILE = "crossfix-anchor.service", "broker.crt"
#: A gateway that runs nothing of ours has this in place of a unit.
GATEWAY_FILE = "gateway.txt"
SITE_FILE = Path("site/site.toml")


def anchor_folder(deployment: Path, anchor_id: str) -> Path:
    """Return where an anchor's folder is."""
    return deployment / "anchors" / login_name(anchor_id)


def anchor_files(deployment: Path, tls: Tls, source_options: Mapping[str, str], *, force: bool) -> dict[Target, bytes]:
    """Return the unit and the `ca_file` of each anchor id, given the options of its source."""
    text, ours = template("anchor.service.in"), partial(holds_nothing_else, credentials=deployment / "credentials")
    files: dict[Target, bytes] = {}
    for anchor_id, source in source_options.items():
        own = anchor_folder(deployment, anchor_id)
        files[OutputFile(own / CA_FILE, "init", force, ours)] = tls.trusted
        if (make := source_in(source)) in MAKES:
            gateway_rights(anchor_id, make)  # This refuses an id that the make cannot have.
            port, settings = PLAIN_PORT if make == "espresense" else tls.port, SETTINGS[make].format(id=anchor_id)
            sheet = template("gateway.txt.in")
            files[output(own / GATEWAY_FILE, sheet, force=force)] = filled(
                sheet, host=tls.host, port=str(port), user=login_name(anchor_id), settings=settings
            )
            continue
        # In a unit, % and $ are doubled to stand for themselves.
        quoted = re.sub(r"[%$]", r"\g<0>\g<0>", re.sub(r'["\\]', r"\\\g<0>", anchor_id))
        unit = filled(text, id=quoted, source=source, broker=f"{login_name(anchor_id)}@{tls.host}:{tls.port}")
        files[output(own / UNIT, text, force=force)] = unit
    return files


def copy_passwords(deployment: Path, anchor_ids: list[str]) -> None:
    """Put each anchor's password in its folder."""
    for anchor_id in anchor_ids:
        own = anchor_folder(deployment, anchor_id)
        write_files({own / "password": (deployment / "credentials/anchors" / own.name).read_bytes()}, private=True)


def present_host(deployment: Path, anchor_ids: list[str]) -> str | None:
    """Return the broker's host as the units have it. Those of `anchor_ids` count first, since others may be stale."""
    hosts = _in_files(deployment, GATEWAY_FILE, r"(?m)^Server: (\S+)$")
    hosts |= _in_files(deployment, UNIT, r'--broker "mqtts://[^@"]*@([^:"]+):')
    current = [hosts[login] for login in map(login_name, anchor_ids) if login in hosts]
    return mode(current or hosts.values()) if hosts else None


def present_sources(deployment: Path, site: Site, anchor_ids: list[str]) -> dict[str, str]:
    """Return the options of each anchor's source as its unit has them. One with no unit gets those that most have.

    Receivers that give only levels are counted apart, and one of those in the site is like no other.
    """
    found = _in_files(deployment, UNIT, r"(?m)^ +(--source .*) \\$")
    found |= {
        login_name(name): f"--source {make}" for name, make in enrolled_gateways(deployment / "credentials").items()
    }
    others = [each for each in found.values() if source_in(each) not in LEVEL_SOURCES]
    levels_only = {anchor.id for anchor in site.anchors if anchor.measures == ("level",)}
    usual = mode(others) if others else None
    options = {name: found.get(login_name(name), None if name in levels_only else usual) for name in anchor_ids}
    return {name: each for name, each in options.items() if each}


def enrol(deployment: Path, anchor_ids: list[str], sources: Sources, *, force: bool = False) -> list[Path]:
    """Give a login and a folder to some radios, and to each anchor of the site that has none. Return the folders."""
    site, credentials = _deployed_site(deployment), deployment / "credentials"
    gateways = enrolled_gateways(credentials)
    lacking = [name for name in site.anchor_ids if not (anchor_folder(deployment, name) / UNIT).exists()]
    lacking = [name for name in lacking if name not in gateways]
    names = list(dict.fromkeys(anchor_ids + lacking))
    options = dict(zip(names, sources.options(site, names, present_sources(deployment, site, names)), strict=True))
    if (host := present_host(deployment, site.anchor_ids)) is None:
        raise InputError(f"{deployment} has no anchor's folder: write them with `crossfix init --deploy --broker-host`")
    tls = prepare_tls(credentials, host)
    named = {name: source_in(each) for name, each in options.items()}
    write_credentials(site, credentials, enrol=anchor_ids, sources=named, force=force)
    write_files(anchor_files(deployment, tls, options, force=force))
    copy_passwords(deployment, names)
    hand_over(deployment)
    return [anchor_folder(deployment, name) for name in names]


def revoke(deployment: Path, anchor_ids: list[str], *, force: bool = False) -> list[Path]:
    """End some logins. An anchor that the site lists gets a new one; return the folders of those."""
    site, credentials = _deployed_site(deployment), deployment / "credentials"
    for name in anchor_ids:
        if not (credentials / "anchors" / login_name(name)).exists():
            known = [*site.anchor_ids, *enrolled_ids(credentials)]
            raise InputError(f"{deployment} has no login for {name!r}; {suggest(name, known)}")
    write_credentials(site, credentials, revoke=anchor_ids, force=force)
    listed = [name for name in anchor_ids if name in site.anchor_index]
    for name in set(anchor_ids).difference(listed):
        (anchor_folder(deployment, name) / "password").unlink(missing_ok=True)
    copy_passwords(deployment, listed)
    hand_over(deployment)
    return [anchor_folder(deployment, name) for name in listed]


def _deployed_site(deployment: Path) -> Site:
    if not (deployment / "credentials/broker").is_dir():
        raise InputError(f"{deployment} is not a deployment: write one with `crossfix init --deploy`")
    return load_site(deployment / SITE_FILE)


def _in_files(deployment: Path, name: str, pattern: str) -> dict[str, str]:
    """Return, by login, what a pattern's group matches in one file of each folder."""
    texts = {
        path.parent.name: path.read_text(errors="replace") for path in sorted(deployment.glob(f"anchors/*/{name}"))
    }
    return {login: match[1] for login, text in texts.items() if (match := re.search(pattern, text))}
