"""Choosing among several brokers: every process uses the first that answers, so they all meet at the same one."""

import math
import secrets
import ssl
import threading
import time
from collections.abc import Sequence
from typing import Any

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

#: A broker that hangs is noticed within twice this time.
PROBE_KEEPALIVE_S = 2
#: A broker is left once it has been away for the first of these, and an earlier one is returned to after the second.
LEAVE_S, RETURN_S = 0.5, 2.0

Host = tuple[str, int]


class Probe:
    """An idle connection to one broker, on a thread of its own, for as long as the process runs."""

    def __init__(self, host: Host, username: str | None, password: str | None, tls: ssl.SSLContext | None) -> None:
        #: Whether the broker answers, and since when it has or has not.
        self.state = False, time.monotonic()
        client = mqtt.Client(CallbackAPIVersion.VERSION2, f"crossfix{secrets.token_hex(7)}")
        if username:
            client.username_pw_set(username, password)
        if tls:
            client.tls_set_context(tls)
        client.connect_timeout = PROBE_KEEPALIVE_S
        client.reconnect_delay_set(1, 1)
        client.on_connect = lambda _client, _data, _flags, reason, _more: self._note(answers=not reason.is_failure)
        client.on_disconnect = lambda *_: self._note(answers=False)
        client.connect_async(*host, PROBE_KEEPALIVE_S)
        client.loop_start()

    def lasted_s(self, *, answers: bool) -> float:
        """Return for how long the broker has answered, or has not. It is negative if the opposite is so."""
        present, since_s = self.state
        return time.monotonic() - since_s if present == answers else -math.inf

    def _note(self, *, answers: bool) -> None:
        if answers != self.state[0]:
            self.state = answers, time.monotonic()


#: All of a process's connections share the probes, with the login of the first.
_probes: dict[Host, Probe] = {}
_lock = threading.Lock()


def probes_of(hosts: Sequence[Host], *login: Any) -> list[Probe]:
    """Return a probe for each of some brokers, given the rest of `Probe`'s arguments."""
    with _lock:
        return [_probes.get(host) or _probes.setdefault(host, Probe(host, *login)) for host in hosts]


def choose(probes: Sequence[Probe], present: int) -> int:
    """Return the index of the broker to use, given the one in use."""
    has_failed = probes[present].lasted_s(answers=False) >= LEAVE_S
    candidates, steady_s = (probes, 0.0) if has_failed else (probes[:present], RETURN_S)
    return next((index for index, each in enumerate(candidates) if each.lasted_s(answers=True) >= steady_s), present)
