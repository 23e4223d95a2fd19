"""Several hosts on one machine: network namespaces that a test makes, joined by a bridge that leads nowhere else."""

import ctypes
import secrets
import shutil
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

IP = shutil.which("ip") or shutil.which("ip", path="/usr/sbin:/sbin")
#: From the block that is set aside for documentation.
HUB_ADDRESS = "192.0.2.1"


class Network:
    """As a context, it moves the test's thread, and all that it starts, to a hub to which hosts can be added."""

    def __enter__(self):
        if IP is None:
            pytest.skip("iproute2 is not installed (apt-get install iproute2)")
        self._prefix, self._hosts = f"crossfix-{secrets.token_hex(4)}", []
        with ExitStack() as self._undo:
            try:
                self._make("hub")
                self._ip("hub", "link add lan type bridge")
            except subprocess.CalledProcessError as error:
                pytest.skip(f"network namespaces cannot be made here: {error.stderr.strip()}")
            self._ip("hub", f"address add {HUB_ADDRESS}/24 dev lan", "link set lan up")
            self._undo.callback(_enter, self._undo.enter_context(Path("/proc/thread-self/ns/net").open()))
            with Path(f"/run/netns/{self._prefix}-hub").open() as hub:
                _enter(hub)
            self._undo = self._undo.pop_all()
        return self

    def __exit__(self, *_):
        self._undo.close()

    def on(self, host):
        """Return what runs a command on a host, which is made at first use."""
        if host not in self._hosts:
            self._hosts.append(host)
            self._make(host)
            veth = f"link add to-{host} type veth peer name eth0 netns {self._prefix}-{host}"
            self._ip("hub", veth, f"link set to-{host} master lan up")
            self._ip(host, f"address add 192.0.2.{len(self._hosts) + 1}/24 dev eth0", "link set eth0 up")
        return [IP, "netns", "exec", f"{self._prefix}-{host}"]

    def plug(self, host, *, plugged):
        self._ip("hub", f"link set to-{host} {'up' if plugged else 'down'}")

    def _make(self, host):
        _run("netns", "add", f"{self._prefix}-{host}")
        self._undo.callback(_run, "netns", "delete", f"{self._prefix}-{host}")
        self._ip(host, "link set lo up")

    def _ip(self, host, *commands):
        for command in commands:
            _run("-netns", f"{self._prefix}-{host}", *command.split())


def _run(*arguments):
    subprocess.run([IP, *arguments], check=True, capture_output=True, text=True)


def _enter(namespace):
    """`os.setns` came only with Python 3.12."""
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):
        raise OSError(ctypes.get_errno(), "cannot enter a network namespace")
