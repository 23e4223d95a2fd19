"""Real brokers, processes and clients on loopback, for tests."""

import itertools
import json
import os
import random
import shutil
import socket
import subprocess
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

import paho.mqtt.client as mqtt
import pytest

from tests.helpers import CROSSFIX

MOSQUITTO = shutil.which("mosquitto") or shutil.which("mosquitto", path="/usr/sbin")
needs_mosquitto = pytest.mark.skipif(not MOSQUITTO, reason="Mosquitto is not installed (apt-get install mosquitto)")


#: Ports below those that the kernel hands out, so that no other socket takes one first. Each worker has its own.
_FIRST_PORT = 12_000 + 1000 * (int(os.environ.get("PYTEST_XDIST_WORKER", "gw0")[2:]) % 20)
_ports = itertools.cycle(random.sample(range(_FIRST_PORT, _FIRST_PORT + 1000), 1000))


def free_port():
    while True:
        with suppress(OSError), socket.create_server(("127.0.0.1", next(_ports))) as listener:
            return listener.getsockname()[1]


def wait_for(condition, timeout_s=60):
    """Return the condition's first true value. Not being able to connect counts as false."""
    deadline_s, last = time.monotonic() + timeout_s, None
    while time.monotonic() < deadline_s:
        try:
            if value := condition():
                return value
        except OSError as error:
            last = error
        time.sleep(0.05)
    raise AssertionError(f"still not so after {timeout_s} s ({last})")


def get_json(url, token=None):
    with urlopen(Request(url, headers={"Authorization": f"Bearer {token}"} if token else {}), timeout=10) as response:
        return json.load(response)


class Lab:
    """Starts processes in a scratch folder, keeps their logs there, and ends them all."""

    def __init__(self, folder):
        self.folder = folder
        self.port = free_port()
        self.broker_url = f"mqtt://127.0.0.1:{self.port}"
        self._processes, self._clients = [], []

    def spawn(self, name, command, **options):
        with (self.folder / f"{name}.log").open("a") as log:
            process = subprocess.Popen(list(map(str, command)), stdout=log, stderr=log, cwd=self.folder, **options)
        self._processes.append(process)
        return process

    def crossfix(self, name, *arguments, **options):
        return self.spawn(name, [*CROSSFIX, *arguments], **options)

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()

    def mosquitto(self, settings="allow_anonymous true"):
        config = self.folder / "mosquitto.conf"
        config.write_text(f"user root\nset_tcp_nodelay true\nlistener {self.port} 127.0.0.1\n{settings}\n")
        process = self.spawn("mosquitto", [MOSQUITTO, "-c", config])
        wait_for(lambda: socket.create_connection(("127.0.0.1", self.port)).close() is None)
        return process

    def anchor(self, site_file, anchor_id, *options, **process_options):
        arguments = ["anchor", site_file, "--id", anchor_id, "--broker", self.broker_url, *options]
        return self.crossfix(anchor_id, *arguments, **process_options)

    def serve(self, site_file, *options, name="server", port=None, **process_options):
        """Start a server; its `url` is the root of its HTTP API."""
        port = port or free_port()
        arguments = ["serve", site_file, "--broker", self.broker_url, "--port", port, *options]
        process = self.crossfix(name, *arguments, **process_options)
        process.port, process.url = port, f"http://127.0.0.1:{port}"
        return process

    def client(self, *topics, login=None):
        """Connect a plain MQTT client. Its `received` lists (topic, payload), and `rows` the JSON arrays' items."""
        client = mqtt.Client(mqtt.CallbackAPIVersion.VERSION2)
        client.received, client.rows, subscribed = [], [], []
        if login:
            client.username_pw_set(*login)

        def on_message(_client, _data, message):
            client.received.append((message.topic, message.payload))
            if message.payload.startswith(b"[") and message.topic.endswith(("positions", "events")):
                client.rows.extend(json.loads(message.payload))

        client.on_message = on_message
        client.on_connect = lambda *_: topics and client.subscribe([(topic, 0) for topic in topics])
        client.on_subscribe = lambda *_: subscribed.append(True)
        client.reconnect_delay_set(0.1, 0.1)
        wait_for(lambda: client.connect("127.0.0.1", self.port) == 0)
        client.loop_start()
        self._clients.append(client)
        wait_for(lambda: subscribed if topics else client.is_connected())
        return client

    def close(self):
        for client in self._clients:
            client.disconnect()
            client.loop_stop()
        for process in self._processes:
            process.terminate()
        for process in self._processes:
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()


class Postgres:
    """A PostgreSQL server of the tests' own."""

    def __enter__(self):
        found = [*Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), *filter(None, [shutil.which("pg_ctl")])]
        if not found:
            pytest.skip("PostgreSQL is not installed (apt-get install postgresql)")
        self._bin, self.port = Path(found[0]).parent, free_port()
        self._user = "nobody" if os.geteuid() == 0 else None  # It refuses to run as root.
        self._folder = tempfile.mkdtemp()
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "-E", "UTF8", "-A", "trust", "-U", "crossfix", "data")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k {self._folder} -c fsync=off"
        self._run("pg_ctl", "-D", "data", "-o", options, "-l", "log", "start")

    def stop(self):
        self._run("pg_ctl", "-D", "data", "-m", "immediate", "stop")

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self._run("createdb", "-h", "127.0.0.1", "-p", str(self.port), "-U", "crossfix", name)
        return f"postgresql://crossfix@127.0.0.1:{self.port}/{name}"

    def drop_database(self, url):
        """Its hundreds of files are far quicker to remove now than after they have reached the disk."""
        self._run("dropdb", "--force", "-h", "127.0.0.1", "-p", str(self.port), "-U", "crossfix", url.split("/")[-1])

    def _run(self, program, *arguments):
        subprocess.run(
            [self._bin / program, *arguments], user=self._user, cwd=self._folder, check=True, capture_output=True
        )
