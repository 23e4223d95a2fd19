"""Saving from the editor where a site runs: a server, the demo and a deployment."""

import httpx
import yaml
from typer.testing import CliRunner

from crossfix.cli.app import app
from crossfix.shared.site import load_site
from tests.helpers import ROOM_TOML
from tests.live import get_json, needs_mosquitto, wait_for

READER, ADMIN = "reading-token", "changing-token"


@needs_mosquitto
def test_a_server_follows_the_admins_save_and_refuses_one_that_it_could_not_follow(lab):
    (site_file := lab.folder / "site.toml").write_text(ROOM_TOML)
    lab.mosquitto()
    url = lab.serve(site_file, "--token", READER, "--admin-token", ADMIN, "--history", "off").url
    wait_for(lambda: get_json(f"{url}/api/v1/site", READER))
    assert httpx.get(f"{url}/editor", trust_env=False).status_code == 200
    opened = get_json(f"{url}/api/v1/editor/site", ADMIN)

    def save(token, **keys):
        body = {"base": opened["version"], "values": opened["values"] | keys}
        headers = {"Authorization": f"Bearer {token}"}
        return httpx.put(f"{url}/api/v1/editor/site", json=body, headers=headers, timeout=60, trust_env=False)

    assert save(READER, tags={"t": "Pump"}).status_code == 403
    assert "restart every process" in save(ADMIN, name="another").json()["detail"]
    assert save(ADMIN, model="no-such-bundle").status_code == 400
    assert site_file.read_text() == ROOM_TOML
    assert save(ADMIN, tags={"t": "Pump"}).status_code == 200
    wait_for(lambda: get_json(f"{url}/api/v1/site", READER)["revision"] == load_site(site_file).revision)


def test_a_deployments_server_may_write_its_site_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = ["init", "--room", "8x6x3", "--deploy", "deploy", "--broker-host", "localhost"]
    assert CliRunner().invoke(app, arguments).exit_code == 0
    server = yaml.safe_load((tmp_path / "deploy/docker-compose.yml").read_text())["services"]["server"]
    assert "./site:/site" in server["volumes"]
    assert (tmp_path / "deploy/site").stat().st_uid == int(server["user"].partition(":")[0])
