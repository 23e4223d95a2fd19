"""Running a compose file's services, and an anchor's systemd unit, as local processes."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import yaml

from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import BrokerConnection
from crossfix.shared.transport.drops import Drops
from tests.live import MOSQUITTO, free_port, get_json, wait_for


class Stack:
    """Runs a compose file's services with their containers' paths, hosts and ports moved to this machine."""

    def __init__(self, lab, file, paths, tls_host="127.0.0.1"):
        self.lab, self.services = lab, yaml.safe_load(file.read_text())["services"]
        self.tls_port, self.second_port = free_port(), free_port()
        self.ports = {name: free_port() for name in self.services}
        self.moves = {f"(?<![\\w./]){inside}(?![\\w.])": str(outside) for inside, outside in paths.items()}
        self.moves |= {
            "broker:1883": f"127.0.0.1:{lab.port}",
            "-p 1883": f"-p {lab.port}",
            r"0\.0\.0\.0": "127.0.0.1",
            r"\$\$": "$",
        }
        self.moves |= {
            "listener 1883": f"listener {lab.port} 127.0.0.1",
            "listener 8883": f"listener {self.tls_port} {tls_host}",
            "listener 8884": f"listener {self.second_port} {tls_host}",
        }
        source = file.parent / self.services["broker"]["volumes"][0].split(":")[0]
        (lab.folder / "mosquitto.conf").write_text("user root\n" + self.moved(source.read_text(), "broker"))
        self.moves["/config/"] = f"{lab.folder}/"

    def moved(self, text, name):
        moves = self.moves | {"8000": str(self.ports[name]), "/tmp/connected": f"{self.lab.folder}/{name}.connected"}
        return re.sub(
            "|".join(f"({old})" for old in moves), lambda match: list(moves.values())[match.lastindex - 1], text
        )

    def environment(self, name):
        path = os.pathsep.join([str(Path(sys.executable).parent), str(Path(MOSQUITTO).parent), os.environ["PATH"]])
        return {"PATH": path, "PYTHONPATH": os.environ.get("PYTHONPATH", "")} | {
            key: self.moved(value, name) for key, value in self.services[name].get("environment", {}).items()
        }

    def start(self, name):
        return self.lab.spawn(
            name, [self.moved(word, name) for word in self.services[name]["command"]], env=self.environment(name)
        )

    def healthy(self, name):
        test = self.services[name]["healthcheck"]["test"]
        words = [self.moved(word, name) for word in (["sh", "-c", test] if isinstance(test, str) else test[1:])]
        return subprocess.run(words, env=self.environment(name), capture_output=True).returncode == 0

    def get(self, name, path, token):
        return get_json(f"http://127.0.0.1:{self.ports[name]}/api/v1/{path}", token)


def deployed_stack(lab, folder, tls_host="127.0.0.1"):
    """The stack of a folder that `init --deploy` wrote."""
    paths = {f"/{name}": folder / name for name in ("site", "credentials", "history")}
    return Stack(lab, folder / "docker-compose.yml", paths, tls_host)


def problem_of(url):
    connection = BrokerConnection(BrokerAddress.parse(url), ["x"], Drops())
    wait_for(lambda: connection.poll(0.1) or connection.problem or connection.ready)
    connection.close()
    return connection.problem


def unit_arguments(folder, tls_port):
    """The arguments of `crossfix` in an anchor's unit, with its folder in place of the anchor's own disk."""
    line = re.search(r"ExecStart=\S+ (.*)", (folder / "crossfix-anchor.service").read_text().replace("\\\n", ""))[1]
    line = re.sub(r"/etc/crossfix|\$\{CREDENTIALS_DIRECTORY}", str(folder), line)
    line = line.replace("/var/lib/crossfix", str(folder / "state"))
    return shlex.split(line.replace("%%", "%").replace(":8883", f":{tls_port}"))
