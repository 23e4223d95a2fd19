"""The generated deployment over TLS, with each anchor on a host of its own that holds nothing but its login."""

import json
import shutil
import signal
import threading
from itertools import count

import httpx
import numpy as np
import pytest
from typer.testing import CliRunner

from crossfix.cli.app import app
from crossfix.cli.options import DEMO_FOLDER
from crossfix.fusion_server.editing.store import SiteStore
from crossfix.shared.site import load_site
from crossfix.shared.transport.topics import Topics
from tests.helpers import CROSSFIX, plane_waves, report_messages
from tests.live import Lab, needs_mosquitto, wait_for
from tests.namespaces import HUB_ADDRESS, Network
from tests.ops.stack import deployed_stack, problem_of, unit_arguments
from tests.shipping import write_other_bundle

pytestmark = [needs_mosquitto, pytest.mark.slow]

SITE = load_site(DEMO_FOLDER / "site.toml")
TOPICS = Topics(SITE.name)
HERE, RATE_HZ = [5.0, 4.0, 1.1], 10


def crossfix(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)))
    assert result.exit_code == 0, result


class Deployment:
    """The demo's room, in which a tag sends ten packets a second."""

    def __init__(self, lab, network):
        self.lab, self.network, self.folder = lab, network, lab.folder / "deploy"
        crossfix(
            *("init", "--site", DEMO_FOLDER / "site.toml", "--deploy", self.folder),
            *("--broker-host", HUB_ADDRESS, "--source", "report"),
        )
        self.store = SiteStore(self.folder / "site/site.toml")
        self.change(model=None, tags={"t1": "Ada Lovelace"}, joining={"partitions": 1, "spread_s": 0.5})
        shutil.copytree(DEMO_FOLDER / "bundle", self.folder / "site/tuned")
        self.stack = deployed_stack(lab, self.folder, HUB_ADDRESS)
        self.processes = {name: self.stack.start(name) for name in ("broker", "server")}
        self.operator = self.client("operator", "server/operator-password", TOPICS.positions)
        self.sent, self.stop = 0, threading.Event()
        self.feeder = threading.Thread(target=self._feed)
        self.feeder.start()

    def secret(self, file):
        return (self.folder / "credentials" / file).read_text().strip()

    def client(self, user, file, *topics):
        return self.lab.client(*topics, login=(user, self.secret(file)))

    def start_anchor(self, name):
        arguments = unit_arguments(self.folder / "anchors" / f"anchor-{name}", self.stack.tls_port)
        del arguments[arguments.index("--id") : arguments.index("--id") + 2]  # The login says it.
        self.processes[name] = self.lab.spawn(name, [*self.network.on(name), *CROSSFIX, *arguments])

    def end(self, name):
        self.processes[name].terminate()
        assert self.processes[name].wait(30) == 0

    def change(self, **keys):
        def edit(values):
            values.update(keys)
            for key in [key for key, value in keys.items() if value is None]:
                del values[key]

        self.store.update(edit, "A test's change")

    def get(self, path):
        return self.stack.get("server", path, self.secret("server/token"))

    def undo(self):
        response = httpx.post(
            f"http://127.0.0.1:{self.stack.ports['server']}/api/v1/rollout/undo",
            params={"revision": self.get("rollout")["revision"]},
            headers={"Authorization": f"Bearer {self.secret('server/admin-token')}"},
            timeout=60,
        )
        assert response.status_code == 204, response.text

    def settled(self, but=None):
        """Wait until all run one revision, other than the state `but`, and make fixes together. Return that state."""

        def state():
            rollout = self.get("rollout")
            current = {anchor["state"] for anchor in rollout["anchors"]} == {"current"} and not rollout["pending"]
            return current and (found := (rollout["revision"], rollout["bundle"])) != but and found

        found, since = wait_for(state), self.sent + RATE_HZ
        wait_for(lambda: any(row["sequence"] > since and row["anchors"] == 4 for row in self.operator.rows[-20:]))
        self.state = found
        return found

    def roll_out(self, label, change):
        """Make a change to a site that has settled, and check what it costs. Return the new state."""
        before, first = self.state, self.sent
        change()
        after, last = self.settled(but=before), self.sent - RATE_HZ
        rows = [row for row in self.operator.rows if first <= row["sequence"] < last]
        lost = last - first - len({row["sequence"] for row in rows})
        print(f"{label}: {lost} of {last - first} packets lost, {sum(row['anchors'] < 4 for row in rows)} incomplete")
        assert lost < RATE_HZ
        assert max(np.hypot(row["x_m"] - HERE[0], row["y_m"] - HERE[1]) for row in rows) < 1
        return after

    def _feed(self):
        for self.sent in count():
            for name, rows in report_messages(SITE, plane_waves(SITE, [HERE], first_sequence=self.sent)):
                self.operator.publish(TOPICS.of("report", name), rows)
            self.operator.publish(TOPICS.of("report", "spare"), b'[{"tag": "t1", "rssi_dbm": -35, "i0": 1, "q0": 0}]')
            if self.stop.wait(1 / RATE_HZ):
                return


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Network() as network:
        lab, deployment = Lab(tmp_path_factory.mktemp("rollout")), None
        try:
            deployment = Deployment(lab, network)
            for name in SITE.anchor_ids:
                deployment.start_anchor(name)
            deployment.settled()
            yield deployment
        finally:
            if deployment:
                deployment.stop.set()
                deployment.feeder.join()
            lab.close()


def test_models_are_rolled_out_and_undone_with_under_a_second_lost(site):
    plain = site.settled()
    tuned = site.roll_out("no model to a bundle", lambda: site.change(model="tuned"))
    retrained = site.roll_out("bundle replaced in place", lambda: write_other_bundle(SITE, site.folder / "site/tuned"))
    assert (plain[1], retrained[0]) == (None, tuned[0])
    assert None not in (tuned[1], retrained[1])
    assert site.roll_out("undo", site.undo)[1] == tuned[1]
    assert site.roll_out("bundle to builtin", lambda: site.change(model="builtin"))[1] not in (tuned[1], None)
    anchors = site.store.read().values["anchors"]
    anchors[0]["yaw_deg"] = anchors[0].get("yaw_deg", 0) + 0.5
    site.roll_out("an anchor turned, with builtin", lambda: site.change(anchors=anchors))
    assert site.roll_out("builtin to no model", lambda: site.change(model=None))[1] is None
    assert all(process.poll() is None for process in site.processes.values())
    kept = [path for path in (site.folder / "anchors").rglob("*") if path.is_file()]
    assert any(path.name == "site.json" for path in kept)
    assert not any(b"Lovelace" in path.read_bytes() for path in kept)


def test_an_anchor_starts_from_its_disk_while_unplugged_and_then_catches_up(site):
    before = site.settled()
    site.end("a1")
    site.network.plug("a1", plugged=False)
    site.change(tags={"t1": "Grace Hopper"})
    site.start_anchor("a1")
    wait_for(lambda: f"starting with revision {before[0]}, from the disk" in site.lab.log("a1"))
    site.network.plug("a1", plugged=True)
    site.settled(but=before)


def test_a_restarted_broker_gets_the_offer_again(site):
    site.end("broker")
    site.processes["broker"] = site.stack.start("broker")
    listener = site.client("operator", "server/operator-password", TOPICS.rollout + "/#")
    wait_for(
        lambda: {topic for topic, payload in listener.received if payload} == {TOPICS.rollout, TOPICS.piece("site", 0)}
    )


def test_only_the_server_ships_and_no_anchor_speaks_as_another(site):
    site.settled()
    listener = site.client("operator", "server/operator-password", "crossfix/#")
    topics = [TOPICS.rollout, TOPICS.piece("site", 0), TOPICS.piece("model", 0), TOPICS.identify]
    topics += [TOPICS.of("levels", "a2"), TOPICS.of("status", "a2"), TOPICS.of("status", "server")]
    logins = {
        "operator": "server/operator-password",
        "reader": "broker/reader-password",
        "anchor-a1": "anchors/anchor-a1",
    }
    for user, file in logins.items():
        client = site.client(user, file)
        for topic in topics:
            client.publish(topic, b"forged", qos=1, retain=True).wait_for_publish(30)
    client.publish(TOPICS.of("levels", "a1"), b"forged")
    wait_for(lambda: (TOPICS.of("levels", "a1"), b"forged") in listener.received)
    assert [topic for topic, payload in listener.received if payload == b"forged"] == [TOPICS.of("levels", "a1")]


def test_a_new_radio_is_enrolled_found_placed_and_revoked_while_all_runs(site):
    before = site.settled()
    crossfix("enrol", site.folder, "spare")
    site.start_anchor("spare")
    radios = wait_for(lambda: (found := site.get("radios?tag=t1"))["over_tag"] and len(found["radios"]) == 5 and found)
    assert [radio["id"] for radio in radios["radios"] if not radio["placed"]] == [radios["over_tag"]] == ["spare"]
    assert site.settled() == before

    anchors = site.store.read().values["anchors"]
    site.change(anchors=[*anchors, {"id": "spare", "position_m": [6, 0, 2]}])
    wait_for(lambda: ["spare", "current"] in [[each["id"], each["state"]] for each in site.get("rollout")["anchors"]])

    site.change(anchors=anchors)
    files = site.folder / "anchors/anchor-spare"
    url = f"mqtts://anchor-spare:{site.secret('anchors/anchor-spare')}@{HUB_ADDRESS}:{site.stack.tls_port}"
    url += f"?ca_file={files}/broker.crt"
    assert problem_of(url) is None
    crossfix("enrol", site.folder, "spare", "--revoke")
    wait_for(lambda: "Not authorized" in (problem_of(url) or ""))
    wait_for(lambda: "spare" not in json.dumps(site.get("radios")))
    site.settled()


def test_a_rollout_is_finished_after_the_server_and_an_anchor_are_killed_halfway(site):
    before, first = site.settled(), site.sent
    site.processes["a2"].send_signal(signal.SIGSTOP)  # The server then waits for it.
    site.change(model="builtin" if before[1] is None else None)
    wait_for(lambda: [anchor["state"] for anchor in site.get("rollout")["anchors"]].count("ready") >= 1)
    for name in ("server", "a2"):
        site.processes[name].kill()
        site.processes[name].wait()
    site.processes["server"] = site.stack.start("server")
    site.start_anchor("a2")
    assert site.settled(but=before)[1] != before[1]
    rows = [row for row in site.operator.rows if row["sequence"] >= first]
    assert max(np.hypot(row["x_m"] - HERE[0], row["y_m"] - HERE[1]) for row in rows) < 1
