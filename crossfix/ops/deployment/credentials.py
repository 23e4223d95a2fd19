"""Passwords, tokens and the broker's access list."""

import base64
import hashlib
import json
import re
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from crossfix.fusion_server.gateways.makes import GATEWAY_FILTERS
from crossfix.ops.deployment.gateways import GATEWAYS, MAKES, enrolled_gateways, gateway_rights
from crossfix.shared.errors import InputError
from crossfix.shared.files.outputs import claim, write_files
from crossfix.shared.site import Site
from crossfix.shared.site.schema import explain
from crossfix.shared.transport.adverts import SCANNER_PREFIX, scanner_topic
from crossfix.shared.transport.topics import DISCOVERY_PREFIX, Topics, check_anchor_id, level, login_name

#: Mosquitto's own number. The passwords are long and random, so there is nothing for more rounds to slow down.
_HASH_ROUNDS = 101
#: Lists the radios that have a login although the site does not have them yet.
ENROLLED = Path("broker/enrolled.json")
_USER = r"(server|operator|reader|anchor-[\w.-]+)"
#: The shape of every line that is written to the password file or the ACL.
_ROOTS = f"crossfix|silabs/aoa|{DISCOVERY_PREFIX}|{SCANNER_PREFIX}|espresense|home|/gw|/mg3|[mM]eraki"
_OUR_LINE = re.compile(rf"|user {_USER}|{_USER}:\$7\$\S+|topic \w+ ({_ROOTS})/.+")


def write_credentials(
    site: Site,
    folder: Path,
    *,
    enrol: Sequence[str] = (),
    revoke: Sequence[str] = (),
    sources: Mapping[str, str] | None = None,
    force: bool = False,
) -> None:
    """Make the secrets that are missing from a folder, and bring the broker's two files up to date with the site.

    Radios to `enrol` get a login too, until the site has had them or they are revoked. Those to `revoke` lose their
    password, so one that the site lists gets a new one. `sources` names the source of some ids anew.
    """
    unplaced = sorted({*enrolled_ids(folder), *enrol}.difference(revoke, site.anchor_ids))
    anchor_ids = [*site.anchor_ids, *unplaced]
    for name in anchor_ids:
        check_anchor_id(name)
        if name != name.rstrip():  # Mosquitto drops the spaces that end a line, so its rights would be another's.
            raise InputError(f"the anchor id {name!r} cannot have a login, as it ends in a space: rename that anchor")
    known = enrolled_gateways(folder) | dict(sources or {})
    gateways = {name: known[name] for name in anchor_ids if known.get(name) in MAKES}
    rights = access_list(site, anchor_ids, gateways)
    password_file, acl_file = (
        claim(folder / "broker" / name, "credentials", force=force, recognise=_has_only_our_lines)
        for name in ("passwords", "acl")
    )
    try:
        for name in revoke:
            (folder / "anchors" / login_name(name)).unlink(missing_ok=True)
        write_private(folder / ENROLLED, json.dumps(unplaced) + "\n")
        if gateways or (folder / GATEWAYS).exists():
            write_private(folder / GATEWAYS, json.dumps(gateways) + "\n")
        passwords = {name: _secret(folder / "anchors" / name) for name in map(login_name, anchor_ids)}
        passwords |= {name: _secret(folder / "server" / f"{name}-password") for name in ("server", "operator")}
        passwords["reader"] = _secret(folder / "broker" / "reader-password")
        for name in ("token", "admin-token"):
            _secret(folder / "server" / name)
        database = _secret(folder / "database" / "password")
        _write_pgpass(folder / "server" / "pgpass", database)
        lines = [f"{name}:{mosquitto_hash(password)}\n" for name, password in passwords.items()]
        write_files({password_file: "".join(lines).encode(), acl_file: rights.encode()}, private=True)
    except OSError as error:
        raise InputError(f"cannot write credentials: {error.filename}: {error.strerror}") from error


def enrolled_ids(folder: Path) -> list[str]:
    """Return the ids of the radios that were given a login before the site had them."""
    path = folder / ENROLLED
    try:
        return TypeAdapter(list[str]).validate_json(path.read_bytes()) if path.exists() else []
    except ValidationError as error:
        raise InputError(f"{path} must be a JSON array of ids: {explain(error)}") from error


def access_list(site: Site, anchor_ids: list[str], gateways: Mapping[str, str]) -> str:
    """Return Mosquitto's ACL. An anchor publishes only its own topics, and only the server a site or a model.

    `gateways` gives the make of those of the ids that run nothing of ours. The server speaks for them.
    """
    topics = Topics(site.name)
    outputs = [
        topics.positions,
        topics.events,
        topics.alerts,
        topics.telemetry,
        topics.presses,
        "silabs/aoa/position/#",
    ]
    discovery, birth = f"{DISCOVERY_PREFIX}/+/{topics.discovery_node}/#", f"{DISCOVERY_PREFIX}/status"
    outputs += [discovery, topics.home_assistant + "/#"]
    to_anchors = [topics.rollout, topics.rollout + "/#", topics.identify]
    to_workers = [topics.forget, *map(topics.of, ("ask", "answer", "moves", "lease", "standby"))]
    for_gateways = [*map(topics.of, ("status", "raw", "levels", "telemetry")), topics.of("measurement", None, "+")]
    rights: dict[str, tuple[list[str], list[str]]] = {
        "server": (
            [topics.prefix + "#", discovery, birth, *GATEWAY_FILTERS],
            [*outputs, *to_anchors, *to_workers, topics.tap, *for_gateways],
        ),
        "reader": ([*outputs, topics.of("status")], []),
        "operator": (["crossfix/#", "silabs/aoa/#"], [topics.tap, topics.of("report"), topics.of("telemetry")]),
    }
    for name in anchor_ids:
        if name in gateways:
            rights[login_name(name)] = gateway_rights(name, gateways[name])
            continue
        inputs = [
            topics.of("report", name),
            f"silabs/aoa/iq_report/{level(name)}/+",
            f"silabs/aoa/angle/{level(name)}/+",
        ]
        outgoing = [topics.of(kind, name) for kind in ("status", "raw", "truth", "levels", "telemetry", "payloads")]
        outgoing += [scanner_topic(name)]
        outgoing += [topics.of(kind, name, "+") for kind in ("latent", "measurement")]
        rights[login_name(name)] = (
            [*inputs, topics.embedding(None, name), topics.of("status"), topics.tap, *to_anchors],
            [*inputs, *outgoing, topics.embedding(name, None)],
        )
    lines = []
    for user, (reads, writes) in rights.items():
        lines.append(f"\nuser {user}")
        for topic in dict.fromkeys(reads + writes):
            lines.append(f"topic {'read' * (topic in reads)}{'write' * (topic in writes)} {topic}")
    return "\n".join(lines).lstrip() + "\n"


def mosquitto_hash(password: str) -> str:
    """Hash a password as `mosquitto_passwd` does."""
    salt = secrets.token_bytes(12)
    digest = hashlib.pbkdf2_hmac("sha512", password.encode(), salt, _HASH_ROUNDS)
    return f"$7${_HASH_ROUNDS}${base64.b64encode(salt).decode()}${base64.b64encode(digest).decode()}"


def write_private(path: Path, text: str) -> None:
    """Write a file that only its owner can read."""
    write_files({path: text.encode()}, private=True)


def _has_only_our_lines(path: Path) -> bool:
    """Say whether a file without a stamp, as in a copy, has no login or right that a user has added."""
    lines = path.read_text(errors="replace").splitlines()
    return (path.parent.parent / "server" / "token").is_file() and all(map(_OUR_LINE.fullmatch, lines))


def _write_pgpass(path: Path, password: str) -> None:
    """A user's lines for other databases stay, and come first, since PostgreSQL takes the first that matches."""
    ours = "*:*:*:crossfix:"
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    write_private(path, "\n".join([*(line for line in lines if not line.startswith(ours)), ours + password, ""]))


def _secret(path: Path) -> str:
    if not path.exists() or not path.stat().st_size:
        write_private(path, secrets.token_hex(20) + "\n")
    return path.read_text(encoding="utf-8").strip()
