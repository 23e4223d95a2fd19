"""A deployment lets each gateway speak as itself, and as nothing else."""

import pytest
from typer.testing import CliRunner

from crossfix.cli.app import app
from tests.fusion_server.gateways.listening import CART, espresense, meraki, minew, scanned, theengs
from tests.live import needs_mosquitto, wait_for

MAKES = {"Kitchen": "espresense", "hall": "openmqttgateway", "AC233FC03641": "minew", "wifi": "meraki"}


def crossfix(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)))


@pytest.fixture
def folder(room_file, tmp_path):
    assert (
        crossfix("init", "--site", room_file, "--deploy", tmp_path / "d", "--broker-host", "192.0.2.7").exit_code == 0
    )
    for name, source in (MAKES | {"pi": "bluetooth"}).items():
        assert crossfix("enrol", tmp_path / "d", name, "--source", source).exit_code == 0
    return tmp_path / "d"


def test_gateways_keep_their_logins_and_only_espresense_opens_the_plain_port(folder):
    rights = (folder / "credentials/broker/acl").read_text()
    assert crossfix("init", "--deploy", folder, "--source", "ublox").exit_code == 0
    assert (folder / "credentials/broker/acl").read_text() == rights
    assert '"1883:1883"]' in (folder / "docker-compose.yml").read_text()
    assert "Port: 1883\nUser: anchor-Kitchen" in (folder / "anchors/anchor-Kitchen/gateway.txt").read_text()
    assert "192.0.2.7\nPort: 8883" in (folder / "anchors/anchor-hall/gateway.txt").read_text()
    assert "--source bluetooth" in (folder / "anchors/anchor-pi/crossfix-anchor.service").read_text()
    assert (
        crossfix("enrol", folder, "Kitchen", "--revoke").exit_code
        == crossfix("init", "--deploy", folder).exit_code
        == 0
    )
    assert '"1883:1883"]' not in (folder / "docker-compose.yml").read_text()
    assert "kitchen" not in (folder / "credentials/broker/acl").read_text()
    for name, source in [("+", "espresense"), ("a/#", "openmqttgateway"), ("door", "minew")]:
        assert repr(name) in str(crossfix("enrol", folder, name, "--source", source).exception)


@needs_mosquitto
def test_the_broker_holds_each_gateway_to_its_own_topics(folder, lab):
    secrets = folder / "credentials"
    lab.mosquitto(f"password_file {secrets}/broker/passwords\nacl_file {secrets}/broker/acl")
    server = lab.client("#", login=("server", (secrets / "server/server-password").read_text().strip()))
    sent = espresense("x", CART), theengs(CART), minew(), meraki(CART), scanned(CART)
    topics, gateways = [each.topic for each in sent], []
    for name, own in zip([*MAKES, "pi"], topics, strict=True):
        login = f"anchor-{name}", (folder / f"anchors/anchor-{name}/password").read_text().strip()
        gateways.append(client := lab.client("#", login=login))
        for topic in [*set(topics) - {own}, "crossfix/room/telemetry/a1", "crossfix/room/positions", own]:
            client.publish(topic, name)
        wait_for(lambda own=own: own in dict(server.received))
    for kind in ("positions", "measurement/0/hall", "status/hall", "levels/new", "raw/hall", "telemetry/server"):
        server.publish(f"crossfix/room/{kind}", "server")
    wait_for(lambda: len(server.received) == 11)
    assert server.received[:5] == list(zip(topics, [name.encode() for name in [*MAKES, "pi"]], strict=True))
    assert {topic for client in gateways[:4] for topic, _ in client.received} <= {topics[1]}
