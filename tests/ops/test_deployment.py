"""The compose files' own commands, run as local processes against Mosquitto."""

import json
import re
import shlex
import shutil
import socket
import subprocess
from pathlib import Path
from urllib.error import HTTPError

import httpx
import pytest
import yaml

from crossfix.cli.options import DEMO_FOLDER
from crossfix.locating.engines import open_engine
from crossfix.shared.site import load_site
from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import BrokerConnection, Message
from crossfix.shared.transport.drops import Drops
from crossfix.simulator.miscalibration import undo_calibration
from tests.bus import Bus
from tests.helpers import plane_waves, report_messages, run_crossfix
from tests.live import needs_mosquitto, wait_for
from tests.ops.stack import Stack, deployed_stack, problem_of, unit_arguments

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
COMPOSE = shutil.which("docker-compose")


@pytest.fixture
def demo_stack(lab):
    paths = {"/site": DEMO_FOLDER, "/credentials": lab.folder / "credentials", "/history": lab.folder}
    stack = Stack(lab, ROOT / "docker-compose.yml", paths)
    assert stack.start("setup").wait(60) == 0
    stack.token = (lab.folder / "credentials/server/token").read_text().strip()
    assert not stack.healthy("broker")
    stack.start("broker")
    wait_for(lambda: stack.healthy("broker"))
    return stack


def login(lab, user, file):
    return user, (lab.folder / "credentials" / file).read_text().strip()


def test_only_the_api_is_published_and_nothing_runs_as_root():
    services = yaml.safe_load((ROOT / "docker-compose.yml").read_text())["services"]
    assert {name: s["ports"] for name, s in services.items() if "ports" in s} == {
        name: ["127.0.0.1:8000:8000"] for name in ("server", "api")
    }
    assert {service["user"] for service in services.values()} == {"1883:1883"}


@needs_mosquitto
def test_compose_up(lab, demo_stack):
    stack, names = demo_stack, ["a1", "a2", "a3", "a4", "server"]
    assert not any(map(stack.healthy, names))
    for name in names:
        stack.start(name)
    wait_for(lambda: all(map(stack.healthy, names)))
    wait_for(lambda: [tag["anchors"] for tag in stack.get("server", "tags", stack.token)["tags"]] == [4] * 5)
    with pytest.raises(HTTPError, match="401"):
        stack.get("server", "tags", None)
    assert stack.start("setup").wait(60) == 0
    assert (lab.folder / "credentials/server/token").read_text().strip() == stack.token
    assert "Open the map" in lab.log("setup")
    assert not any(stack.token in lab.log(name) for name in [*names, "setup", "broker"])


@needs_mosquitto
def test_an_anchor_publishes_only_its_own_topics_and_reads_no_positions(lab, demo_stack):
    operator = lab.client("crossfix/#", login=login(lab, "operator", "server/operator-password"))
    anchor = lab.client("crossfix/#", login=login(lab, "anchor-a1", "anchors/anchor-a1"))
    server = lab.client(login=login(lab, "server", "server/server-password"))
    for topic in (
        "positions",
        "events",
        "tap",
        "latent/0/a2",
        "status/a2",
        "status/server",
        "report/a2",
        "latent/0/a1",
    ):
        anchor.publish(f"crossfix/demo/{topic}", b"x")
    wait_for(lambda: operator.received)
    assert operator.received == [("crossfix/demo/latent/0/a1", b"x")]
    for topic in ("positions", "status/server"):
        server.publish(f"crossfix/demo/{topic}", b"y")
    wait_for(lambda: anchor.received)
    assert anchor.received == [("crossfix/demo/status/server", b"y")]
    for url in (lab.broker_url, lab.broker_url.replace("//", "//anchor-a1:guess@")):
        assert "Not authorized" in problem_of(url)


@needs_mosquitto
def test_an_anchor_reads_only_the_embeddings_of_its_present_neighbours(lab, demo_stack):
    site = load_site(DEMO_FOLDER / "site.toml")
    clients = {
        name: lab.client("crossfix/#", login=login(lab, f"anchor-{name}", f"anchors/anchor-{name}"))
        for name in site.anchor_ids
    }

    def senders_heard(site):
        """Pass a packet's embeddings through the broker, and return whose each anchor's login got."""
        bus = Bus(site, open_engine(site))
        bus.hear(plane_waves(site, [[5, 4, 1.1]]))
        bus.wait(0.5)
        for client in clients.values():
            client.received.clear()
        for topic, payload, *_ in bus.sent:
            if "/embedding/" in topic:
                clients[topic[-2:]].publish(topic, payload, qos=1).wait_for_publish(30)
        clients["a1"].publish("crossfix/demo/embedding/a3/a2", b"forged")
        clients["a1"].publish("crossfix/demo/status/a1", b"last")
        wait_for(lambda: all(each.received and each.received[-1][1] == b"last" for each in clients.values()))
        return {name: [topic[-2:] for topic, _ in client.received[:-1]] for name, client in clients.items()}

    assert senders_heard(site) == {"a1": ["a4"], "a2": ["a3"], "a3": ["a2"], "a4": ["a1"]}
    anchors = [anchor.model_dump(exclude_unset=True) for anchor in site.anchors]
    anchors[1]["position_m"] = [3, 0.3, 2.6]
    assert senders_heard(site.changed(anchors=anchors)) == {"a1": ["a2"], "a2": ["a1"], "a3": ["a4"], "a4": ["a1"]}


@needs_mosquitto
def test_a_deletion_reaches_every_server_and_only_a_server_may_send_one(lab, demo_stack, postgres):
    stack, topic = demo_stack, "crossfix/demo/forget"
    operator = lab.client(topic, login=login(lab, "operator", "server/operator-password"))
    worker = lab.client(topic, login=login(lab, "server", "server/server-password"))
    for user, file in (("anchor-a1", "anchors/anchor-a1"), ("reader", "broker/reader-password")):
        lab.client(login=login(lab, user, file)).publish(topic, b"forged", qos=1).wait_for_publish(30)
    operator.publish(topic, b"forged", qos=1).wait_for_publish(30)
    stack.moves[r"postgresql://crossfix@database:5432/postgres"] = postgres.new_database()
    stack.start("api")
    wait_for(lambda: stack.healthy("api"))
    admin = (lab.folder / "credentials/server/admin-token").read_text().strip()
    url = f"http://127.0.0.1:{stack.ports['api']}/api/v1/tags/bed-7/history"
    assert httpx.delete(url, headers={"Authorization": f"Bearer {admin}"}, timeout=30).status_code == 200
    wait_for(lambda: worker.received)
    assert all(b"bed-7" in payload for _, payload in worker.received)


@needs_mosquitto
def test_the_scale_profile_gives_the_positions_of_one_server_and_survives_a_worker(lab, demo_stack, postgres):
    stack = demo_stack
    stack.moves[r"postgresql://crossfix@database:5432/postgres"] = postgres.new_database()
    workers = {name: stack.start(name) for name in ("worker-0", "worker-1", "api")}
    site, tags = load_site(DEMO_FOLDER / "site.toml"), [f"tag{number}" for number in range(1, 7)]
    ids = [word for name in site.anchor_ids for word in ("--id", name)]
    lab.crossfix(
        "gateway",
        "anchor",
        DEMO_FOLDER / "site.toml",
        *ids,
        env=stack.environment("a1") | {"CROSSFIX_SOURCE": "report"},
    )
    client = lab.client(
        "crossfix/demo/positions", "crossfix/demo/events", login=login(lab, "operator", "server/operator-password")
    )

    def send(first, count):
        """Walk every tag east, out of "stores", and return the positions that follow."""
        before = len(client.rows)
        for sequence in range(first, first + count):
            for number, tag in enumerate(tags):
                reports = plane_waves(
                    site, [[2 + sequence / 10, 1 + number / 4, 1.1]], tag=tag, first_sequence=sequence
                )
                for name, rows in report_messages(site, reports):
                    client.publish(f"crossfix/demo/report/{name}", rows)
            wait_for(
                lambda sequence=sequence: (
                    sum(row.get("sequence") == sequence for row in client.rows[before:]) == len(tags)
                )
            )
        return {(row["tag"], row["sequence"]): row["raw"] for row in client.rows[before:] if "raw" in row}

    def await_ready(*names):
        wait_for(
            lambda: all(
                stack.healthy(name) and "offline" not in json.dumps(stack.get(name, "anchors", stack.token))
                for name in names
            )
        )

    await_ready(*workers)
    shared = send(0, 10)
    wait_for(lambda: len(stack.get("api", "events", stack.token)["events"]) == len(tags))
    workers["worker-1"].kill()
    workers["worker-1"].wait()
    workers["worker-1"] = stack.start("worker-1")
    await_ready("worker-1")
    send(10, 35)
    wait_for(lambda: len(stack.get("api", "events", stack.token)["events"]) >= 2 * len(tags))
    events = stack.get("api", "events", stack.token)["events"]
    assert sorted((event["tag"], event["type"]) for event in events) == [
        (t, kind) for t in tags for kind in ("enter", "exit")
    ]
    wait_for(lambda: sorted(row["id"] for row in client.rows if "id" in row) == [event["id"] for event in events])
    for name in workers:
        assert [tag["tag"] for tag in stack.get(name, "tags", stack.token)["tags"]] == tags

    for worker in workers.values():
        worker.terminate()
        assert worker.wait(20) == 0
    stack.start("server")
    await_ready("server")
    for (tag, sequence), raw in send(0, 10).items():
        # Until a new tag's counters have been seen to agree, a model leaves out any anchor whose report is slow.
        # The radius is not compared, since it follows what the site has learned by then.
        unsized = {"radius95_m": 0}
        assert sequence == 0 or raw | unsized == pytest.approx(shared[tag, sequence] | unsized, abs=1e-3)


@pytest.fixture
def deployment(lab):
    assert run_crossfix("init", "--room", "9x6x2.8", "--name", 'Hall "B"', cwd=lab.folder).returncode == 0
    site_file = lab.folder / "site.toml"
    site_file.write_text(site_file.read_text().replace('"anchor-1"', '"0A:1B 50%"'))
    result = run_crossfix(
        "init", "--deploy", "deploy", "--broker-host", "localhost", "--source", "report", cwd=lab.folder
    )
    assert result.returncode == 0, result.stderr
    return lab.folder / "deploy"


def test_the_manuals_copy_step_updates_an_anchor(deployment, tmp_path):
    line = re.search(r"sudo (cp .*)", (ROOT / "docs/guides/deployment.md").read_text())[1]
    line = line.replace("anchor-<id>", "anchor-anchor-2").replace("/etc/crossfix", str(tmp_path / "etc"))
    for text in ("first", "second"):
        (deployment / "anchors/anchor-anchor-2/password").write_text(text)
        subprocess.run(shlex.split(line), cwd=deployment / "anchors", check=True)
        assert (tmp_path / "etc/password").read_text() == text


def test_init_writes_a_site_and_overwrites_nothing(lab, deployment):
    site = load_site(deployment / "site/site.toml")
    assert (site.name, site.element_counts.tolist()) == ('Hall "B"', [16] * 4)
    assert sorted(site.positions_m.tolist()) == [
        [2.25, 1.5, 2.75],
        [2.25, 4.5, 2.75],
        [6.75, 1.5, 2.75],
        [6.75, 4.5, 2.75],
    ]
    assert "has been changed since" in run_crossfix("init", "--room", "3x3", cwd=lab.folder).stderr
    assert "holds other files" in run_crossfix("init", "--deploy", ".", cwd=lab.folder).stderr
    secrets = {
        path: path.read_bytes() for path in deployment.rglob("*") if re.search(r"password$|token|\.key", path.name)
    }
    assert run_crossfix("init", "--deploy", "deploy", "--broker-host", "localhost", cwd=lab.folder).returncode == 0
    assert len(secrets) > 8
    assert all(path.read_bytes() == secret and path.stat().st_mode & 0o077 == 0 for path, secret in secrets.items())


@pytest.mark.skipif(not COMPOSE, reason="docker-compose is not installed")
def test_compose_accepts_both_files(deployment):
    for folder in (ROOT, deployment):
        subprocess.run([COMPOSE, "--profile", "scale", "config", "--quiet"], cwd=folder, check=True)


@needs_mosquitto
def test_a_deployment_runs_over_verified_tls(lab, deployment):
    stack = deployed_stack(lab, deployment)
    for name in ("broker", "server"):
        stack.start(name)
    for folder in (deployment / "anchors").iterdir():
        lab.crossfix(folder.name, *unit_arguments(folder, stack.tls_port))
    token = (deployment / "credentials/server/token").read_text().strip()
    wait_for(lambda: {anchor["state"] for anchor in stack.get("server", "anchors", token)["anchors"]} == {"silent"})
    assert stack.healthy("server")

    login_url = (
        f"mqtts://operator@localhost:{stack.tls_port}?password_file={deployment}/credentials/server/operator-password"
    )
    assert "certificate verify failed" in problem_of(login_url)
    connection = BrokerConnection(
        BrokerAddress.parse(f"{login_url}&ca_file={deployment}/credentials/broker/broker.crt"),
        ['crossfix/Hall "B"/positions'],
        Drops(),
    )
    wait_for(lambda: connection.poll(0.1) or connection.ready)
    site = load_site(deployment / "site/site.toml")
    # A real BRD4191A distorts a wave, and the site corrects for that.
    for name, rows in report_messages(site, undo_calibration(site, plane_waves(site, [[4, 2, 1]]))):
        connection.publish(Message(f'crossfix/Hall "B"/report/{name.replace("%", "%25")}', rows))
    (position,) = json.loads(wait_for(lambda: connection.poll(0.1))[0].payload)
    assert [position["x_m"], position["y_m"], position["anchors"]] == pytest.approx([4, 2, 4], abs=0.1)
    connection.close()


def test_the_server_refuses_the_lan_without_a_token_and_a_taken_port(room_file, tmp_path):
    assert "needs --token" in run_crossfix("serve", room_file, "--host", "0.0.0.0", cwd=tmp_path).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert (
            "Choose another --port"
            in run_crossfix("serve", room_file, "--port", taken.getsockname()[1], cwd=tmp_path).stderr
        )
