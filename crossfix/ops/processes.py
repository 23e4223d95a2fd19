"""Starting a site's processes on one machine, and making sure that they end."""

import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from types import TracebackType
from typing import Self

from crossfix.shared.errors import InputError

DEFAULT_HTTP_PORT = 8000
STOP_S = 8.0
#: Up to this many anchors get a process each. More share a few gateways.
MAX_ANCHOR_PROCESSES = 12
#: Set for a child whose standard input closes when its launcher dies, however that happens.
LIFELINE = "CROSSFIX_LIFELINE"


def free_port(wanted: int = 0, option: str = "--port") -> int:
    """Return a loopback port that is free: the wanted one, or with 0 any."""
    try:
        with socket.create_server(("127.0.0.1", wanted)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise InputError(f"cannot use port {wanted}: {error.strerror}. Choose another {option}") from error


def http_port(wanted: int | None) -> int:
    """Return the wanted port. With none wanted, it is `DEFAULT_HTTP_PORT`, or any if that is taken."""
    if wanted is None:
        with suppress(InputError):
            return free_port(DEFAULT_HTTP_PORT)
    return free_port(wanted or 0)


def as_options(values: Mapping[str, object]) -> list[str]:
    """Spell values as command-line options, leaving out those that are None."""
    return [f"--{name}={value}" for name, value in values.items() if value is not None]


def anchor_groups(ids: list[str]) -> dict[str, list[str]]:
    """Share a site's anchors among processes. Return each one's name and its --id options."""
    if len(ids) <= MAX_ANCHOR_PROCESSES:
        return {f"anchor {anchor_id}": [f"--id={anchor_id}"] for anchor_id in ids}
    gateways = max(min(os.cpu_count() or 1, MAX_ANCHOR_PROCESSES), -(-len(ids) // 200))
    return {f"anchor gateway {n + 1}": [f"--id={anchor_id}" for anchor_id in ids[n::gateways]] for n in range(gateways)}


def stop_with_launcher() -> None:
    """In a child of `Processes`, end as on SIGTERM when the launcher is gone."""
    if os.environ.pop(LIFELINE, None):
        import threading

        def watch() -> None:
            os.read(0, 1)
            os.kill(os.getpid(), signal.SIGTERM)

        threading.Thread(target=watch, daemon=True).start()


class Processes:
    """Named children. On leaving the context they are stopped, the one named "broker" last."""

    def __init__(self) -> None:
        self.running: dict[str, subprocess.Popen[bytes]] = {}

    def start(self, name: str, arguments: Sequence[object], module: str = "crossfix", broker: str = "") -> None:
        """Run one of Crossfix's modules. The launcher's own CROSSFIX_ variables do not reach it.

        The broker's URL goes by the environment, since it may hold a password.
        """
        environment = {key: value for key, value in os.environ.items() if not key.startswith("CROSSFIX_")}
        level = os.environ.get("CROSSFIX_LOG_LEVEL", "warning")
        environment |= {LIFELINE: "1", "CROSSFIX_BROKER": broker, "CROSSFIX_LOG_LEVEL": level}
        self.start_program(name, [sys.executable, "-P", "-m", module, *arguments], environment)

    def start_program(self, name: str, command: Sequence[object], environment: dict[str, str] | None = None) -> None:
        """Run any program, in a session of its own: Ctrl-C reaches only the launcher, which stops it in order."""
        words = list(map(str, command))
        # The child ignores SIGHUP until it has a handler, as it would otherwise die of one that is passed on.
        handler = signal.signal(signal.SIGHUP, signal.SIG_IGN)
        try:
            self.running[name] = subprocess.Popen(words, stdin=subprocess.PIPE, env=environment, start_new_session=True)
        finally:
            signal.signal(signal.SIGHUP, handler)

    def await_port(self, port: int) -> None:
        """Wait until a child listens on a loopback port."""
        while not (ended := self.ended()):
            with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
                return
            time.sleep(0.02)
        raise InputError(f"the {next(iter(ended))} did not start; any message of its own is above")

    def hang_up(self) -> None:
        """Pass SIGHUP on to every child."""
        for process in list(self.running.values()):
            process.send_signal(signal.SIGHUP)

    def ended(self) -> dict[str, int]:
        """Return the exit status of each child that has ended since the last call."""
        statuses = {name: process.returncode for name, process in self.running.items() if process.poll() is not None}
        for name in statuses:
            self.running.pop(name).communicate()
        return statuses

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: type[BaseException] | BaseException | TracebackType | None) -> None:
        broker = self.running.pop("broker", None)
        for group in (list(self.running.values()), [broker] if broker else []):
            for process in group:
                process.terminate()
            for process in group:
                try:
                    process.wait(STOP_S)
                except subprocess.TimeoutExpired:
                    process.kill()
