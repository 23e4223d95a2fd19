"""A deployment with two servers, one of them a standby, behind a proxy."""

from pathlib import Path

from crossfix.ops.deployment.templates import template

PROXY_FILE = "haproxy.cfg"
_MARK = "  server: &server\n"
#: What differs in the one server's part of the compose file.
_CHANGES = {
    "  server:\n": _MARK,
    "/site/site.toml]": '/site/site.toml, --standby, --port, "8001"]',
    '      CROSSFIX_PORT: "8000"\n': "",
    '    ports: ["127.0.0.1:8000:8000"]\n': "    pid: service:pair\n    network_mode: service:pair\n",
    "8000/readyz": "8001/healthz",
}


def with_standby(compose: str) -> str:
    """Turn the text of the compose file with one server into that with the pair."""
    for old, new in _CHANGES.items():
        compose = compose.replace(old, new)
    return compose + template("pair.yml.in")


def has_standby(compose_file: Path) -> bool:
    """Say whether a deployment was last written with the pair."""
    return compose_file.exists() and _MARK in compose_file.read_text(errors="replace")
