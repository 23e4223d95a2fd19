"""Real processes and a real broker, with things going wrong."""

import json
import random
import signal
import socket
import sqlite3
import sys
import threading
import time
from collections import Counter
from contextlib import closing, suppress

import numpy as np
import pytest

from crossfix.cli.options import DEMO_FOLDER
from crossfix.files.bundle_folder import BundleFolder
from crossfix.shared.bundles.bundle import Bundle, load_bundle
from crossfix.shared.site import load_site
from tests.helpers import plane_waves, report_messages
from tests.live import Lab, free_port, get_json, needs_mosquitto, wait_for

pytestmark = [needs_mosquitto, pytest.mark.slow]

SITE_FILE, BUNDLE = DEMO_FOLDER / "site.toml", DEMO_FOLDER / "bundle"
SITE = load_site(SITE_FILE)
#: The tag "jumper" sends each packet from the next of these places, so a fix that mixes packets lands at none.
PLACES_M = np.array([[5, 2, 1.1], [7.5, 3, 1.1], [5.2, 5.5, 1.1], [3, 4, 1.1], [8.5, 5.5, 1.1]])
#: The tag "sitter" stays in the zone "stores", and so has one event in all.
SEAT_M = [2, 4, 1.1]
SKEWED = "import sys, time; t = time.time; time.time = lambda: t() + {}; from crossfix.cli.app import main; main()"


class Proxy:
    """Passes MQTT on to the broker. While `bad` it loses, repeats and delays what clients publish."""

    def __init__(self, broker_port):
        self.bad, self._broker_port, self._random = False, broker_port, random.Random(0)
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        while self.listener.fileno() >= 0:
            with suppress(OSError), self.listener.accept()[0] as client:
                pair = client.dup(), socket.create_connection(("127.0.0.1", self._broker_port))
                for source, sink in (pair, pair[::-1]):
                    threading.Thread(target=self._pass, args=(source, sink, source is pair[0]), daemon=True).start()

    def _pass(self, source, sink, upstream):
        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        lock = threading.Lock()

        def send(packet):
            with lock, suppress(OSError):
                sink.sendall(packet)

        with suppress(OSError, IndexError), source.makefile("rb") as stream:
            while True:
                header = stream.read(2)
                while header[-1] & 0x80:
                    header += bytes([stream.read(1)[0]])
                packet = header + stream.read(sum((byte & 0x7F) << 7 * n for n, byte in enumerate(header[1:])))
                if not (self.bad and upstream and header[0] >> 4 == 3):
                    send(packet)
                elif self._random.random() > 0.2:
                    threading.Timer(0.2, send, [packet * self._random.choice([1, 1, 2])]).start()
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Site:
    """Anchors behind the proxy, a server, and two tags that send ten packets a second."""

    def __init__(self, lab):
        self.lab, self.proxy, self.port = lab, Proxy(lab.port), free_port()
        self.sequence, self.paused, self.stop = 0, False, threading.Event()
        self.nodes = {name: self.start(name) for name in ("a1", "a2", "server", "broker", "a3", "a4")}
        self.client = lab.client("crossfix/demo/positions")
        threading.Thread(target=self._send, daemon=True).start()

    def start(self, name, model=BUNDLE, skew_s=0):
        if name == "broker":
            return self.lab.mosquitto()
        if name == "server":
            return self.lab.serve(SITE_FILE, "--model", model, port=self.port)
        arguments = ["anchor", SITE_FILE, "--id", name, "--model", model, "--broker", self.proxy.url]
        return self.lab.spawn(name, [sys.executable, "-P", "-c", SKEWED.format(skew_s), *arguments])

    def kill(self, name):
        self.nodes[name].kill()
        self.nodes[name].wait()

    def restart(self, name, **options):
        self.kill(name)
        self.nodes[name] = self.start(name, **options)

    def get(self, path):
        return get_json(f"http://127.0.0.1:{self.port}/api/v1/{path}")

    def rows_after(self, sequence):
        return [row for row in self.client.rows if row["tag"] == "jumper" and row["sequence"] > sequence]

    def await_fixes(self, anchors, count=5):
        """Wait for new packets to be located with so many anchors. Return how many packets went by before the first."""
        sequence = self.sequence

        def found():
            return [row["sequence"] for row in self.rows_after(sequence) if anchors in (None, row["anchors"])]

        wait_for(lambda: len(found()) >= count)
        return min(found()) - sequence

    def _send(self):
        while not self.stop.wait(0.1):
            if self.paused:
                continue
            self.sequence += 1
            for tag, place_m in (("jumper", PLACES_M[self.sequence % len(PLACES_M)]), ("sitter", SEAT_M)):
                for name, rows in report_messages(
                    SITE, plane_waves(SITE, [place_m], tag=tag, first_sequence=self.sequence)
                ):
                    self.client.publish(f"crossfix/demo/report/{name}", rows)


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    with closing(Lab(tmp_path_factory.mktemp("faults"))) as lab:
        site = Site(lab)
        yield site
        site.stop.set()
        site.proxy.listener.close()
        for node in site.nodes.values():
            node.terminate()
        assert [node.wait(20) for node in site.nodes.values()] == [0] * 6


@pytest.fixture
def site(running):
    """A healthy site. Afterwards it must be healthy again, and must never have made a wrong fix or event."""
    running.await_fixes(4)
    yield running
    running.await_fixes(4)
    rows = running.rows_after(0)
    assert max(Counter(row["sequence"] for row in rows).values()) == 1
    # The jumper's track means nothing, so only its single fixes are judged.
    for row in (row for row in rows if "tracked" not in row["raw"]):
        distances_m = np.hypot(*(PLACES_M[:, :2] - [row["raw"]["x_m"], row["raw"]["y_m"]]).T)
        assert distances_m[row["sequence"] % len(PLACES_M)] < max(0.5, row["raw"]["radius95_m"]), row
    with closing(sqlite3.connect(running.lab.folder / "crossfix-demo.db")) as history:
        assert history.execute("SELECT type, zone FROM crossfix_events WHERE tag = 'sitter'").fetchall() == [
            ("enter", "stores")
        ]
    assert not any("Traceback" in running.lab.log(name) for name in running.nodes if name != "broker")


def test_an_anchor_is_killed(site):
    site.kill("a2")
    assert site.await_fixes(3) <= 10
    assert [anchor["state"] for anchor in site.get("anchors")["anchors"]] == ["up", "offline", "up", "up"]
    site.restart("a2")


def test_the_server_is_killed(site):
    site.kill("server")
    killed_s = time.time()
    site.paused = True
    site.restart("server")
    sitter = wait_for(lambda: site.get("tags/sitter"))
    assert (sitter["state"], sitter["zones"], sitter["raw"]) == ("stale", ["stores"], None)
    assert sitter["age_s"] > 0 < killed_s - sitter["time_s"] < 3
    site.paused = False
    assert site.await_fixes(None) <= 30


def test_the_broker_is_killed(site):
    site.kill("broker")
    time.sleep(1)
    site.restart("broker")
    assert site.await_fixes(4) <= 30


def test_an_anchor_freezes(site):
    site.nodes["a3"].send_signal(signal.SIGSTOP)
    assert site.await_fixes(3, 35) <= 10
    site.nodes["a3"].send_signal(signal.SIGCONT)
    assert site.await_fixes(4) <= 30


def test_messages_are_lost_repeated_and_late(site):
    site.proxy.bad = True
    site.await_fixes(None, 30)
    site.proxy.bad = False
    assert site.await_fixes(4) <= 30
    assert any(anchor["drops"].get("late") for anchor in site.get("anchors")["anchors"])


def test_clocks_are_an_hour_apart(site):
    site.restart("a1", skew_s=3600)
    site.restart("a4", skew_s=-3600)
    site.await_fixes(4)
    assert site.get("tags/sitter")["time_s"] == pytest.approx(time.time(), abs=5)


def test_a_new_bundle_is_rolled_out(site):
    old = load_bundle(BUNDLE, SITE)
    new = site.lab.folder / "new"
    layout = old.manifest.layout.model_copy(update={"architecture": "new"})
    BundleFolder(new, "train").write(Bundle.assemble(SITE, layout, old.models, {}).files)
    new_id = json.loads((new / "manifest.json").read_text())["id"]
    for name, anchors in (("a1", 3), ("a2", 2), ("server", 2), ("a3", 3), ("a4", 4)):
        site.restart(name, model=new)
        wait_for(
            lambda name=name: (
                new_id
                in [
                    site.get("site")["bundle"]
                    if name == "server"
                    else site.get("anchors")["anchors"][int(name[1]) - 1]["bundle"]
                ]
            )
        )
        sequence = site.sequence
        assert site.await_fixes(anchors) <= 30
        assert max(row["anchors"] for row in site.rows_after(sequence)) == anchors
    assert f"runs bundle {new_id} and the server runs bundle {old.manifest.id}" in site.lab.log("server")
