"""Each anchor's folder in a deployment: its login, the broker's certificate and a systemd unit.

The site and the model come from the server, so a folder is copied to its anchor once.
"""

import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from crossfix.ops.deployment.certificate import host_of
from crossfix.ops.deployment.credentials import enrolled_ids, write_credentials
from crossfix.ops.deployment.owner import hand_over
from crossfix.ops.deployment.sources import Sources
from crossfix.shared.errors import InputError, suggest
from crossfix.shared.files.outputs import OutputFile, Target, write_files
from crossfix.shared.site import Site, load_site
from crossfix.shared.transport.topics import login_name

UNIT = "crossfix-anchor.service"
CERTIFICATE = Path("credentials/broker/broker.crt")


def anchor_folder(deployment: Path, anchor_id: str) -> Path:
    """Return where an anchor's folder is."""
    return deployment / "anchors" / login_name(anchor_id)


def units(deployment: Path, broker_host: str, source_options: Mapping[str, str], *, force: bool) -> dict[Target, bytes]:
    """Return the unit of each anchor id, given the options of its source."""
    template = Path(__file__).with_name("anchor.service.in").read_text()
    files: dict[Target, bytes] = {}
    for anchor_id, source in source_options.items():
        # In a unit, % and $ are doubled to stand for themselves.
        quoted = re.sub(r"[%$]", r"\g<0>\g<0>", re.sub(r'["\\]', r"\\\g<0>", anchor_id))
        secrets = "password_file=${CREDENTIALS_DIRECTORY}/password&ca_file=/etc/crossfix/broker.crt"
        broker = f"mqtts://{login_name(anchor_id)}@{broker_host}:8883?{secrets}"
        options = " \\\n    ".join([f'--id "{quoted}"', source, f'--broker "{broker}"'])
        # A file without a stamp is from release 0.1.0, or came with a copy of the deployment.
        unit = OutputFile(anchor_folder(deployment, anchor_id) / UNIT, "init", force, lambda _: True)
        files[unit] = template.replace("@OPTIONS@", options).encode()
    return files


def copy_logins(deployment: Path, anchor_ids: list[str]) -> None:
    """Put each anchor's password, and the broker's certificate, in its folder."""
    for anchor_id in anchor_ids:
        own = anchor_folder(deployment, anchor_id)
        write_files({own / "password": (deployment / "credentials/anchors" / own.name).read_bytes()}, private=True)
        write_files({own / CERTIFICATE.name: (deployment / CERTIFICATE).read_bytes()})


def enrol(deployment: Path, anchor_ids: list[str], sources: Sources, *, force: bool = False) -> list[Path]:
    """Give a login and a folder to some radios, and to each anchor of the site that has none. Return the folders."""
    site = _deployed_site(deployment)
    lacking = [name for name in site.anchor_ids if not (anchor_folder(deployment, name) / UNIT).exists()]
    names = list(dict.fromkeys(anchor_ids + lacking))
    usual = _usual_source(deployment) if sources == Sources() else None
    options = dict(zip(names, sources.options(site, names), strict=True))
    write_credentials(site, deployment / "credentials", enrol=anchor_ids, force=force)
    if usual:  # An anchor that has a unit keeps it.
        options = {name: usual for name in names if not (anchor_folder(deployment, name) / UNIT).exists()}
    write_files(units(deployment, host_of(deployment / CERTIFICATE), options, force=force))
    copy_logins(deployment, names)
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
    copy_logins(deployment, listed)
    hand_over(deployment)
    return [anchor_folder(deployment, name) for name in listed]


def _deployed_site(deployment: Path) -> Site:
    if not (deployment / CERTIFICATE).is_file():
        raise InputError(f"{deployment} is not a deployment: write one with `crossfix init --deploy`")
    return load_site(deployment / "site" / "site.toml")


def _usual_source(deployment: Path) -> str | None:
    """Return the source's options that most of the deployment's units have."""
    texts = (path.read_text() for path in sorted(deployment.glob(f"anchors/*/{UNIT}")))
    found = Counter(match[1] for text in texts if (match := re.search(r"(?m)^ +(--source .*) \\$", text)))
    return max(found, key=found.__getitem__, default=None)
