"""The connection to an MQTT broker. It has no thread of its own: its owner calls `poll` in a loop."""

import logging
import math
import secrets
import select
import socket
import ssl
import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

import paho.mqtt.client as mqtt
from paho.mqtt.enums import CallbackAPIVersion

from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.bulk_client import BulkClient
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.failover import choose, probes_of

log = logging.getLogger(__name__)

MAX_MESSAGE_BYTES = 8 << 20
#: Past this much waiting in either direction, messages are shed.
MAX_BACKLOG_BYTES = 16 << 20
#: One `poll` reads for at most this long.
MAX_READ_S = 0.25
#: After a pause this long (a frozen process), what waits at the broker is too old to be worth a fix.
STALL_S = 2.0
#: Four heartbeats. It is less than `status.EXPIRY_S`, so a hung broker is noticed before the anchors seem down.
SILENT_S = 2.0
MAX_UNACKNOWLEDGED = 1000
RETRY_S = 0.25
KEEPALIVE_S = 10


class Message(NamedTuple):
    """An MQTT message, in either direction."""

    topic: str
    payload: bytes
    retain: bool = False
    #: 1 has the broker acknowledge the message, and keeps it through a reconnection.
    qos: int = 0


class Seat(NamedTuple):
    """A connection that belongs to a role, which one process hands on to the next.

    The broker ends the last holder's connection, and sends its last will, when the next connects with the same id.
    While the role is not held, the connection sends and takes nothing.
    """

    client_id: str
    is_held: Callable[[], bool]


class BrokerConnection:
    """Connects, reconnects and resubscribes for as long as it is polled. Use it from one thread."""

    def __init__(
        self,
        address: BrokerAddress,
        topics: Iterable[str],
        drops: Drops,
        will: Message | None = None,
        *,
        logged: bool = True,
        keeps_late: bool = False,
        optional: Collection[str] = (),
        seat: Seat | None = None,
    ) -> None:
        """With `keeps_late`, what has come during a pause of the process is still taken."""
        #: The broker that is in use, or being tried.
        self.address, self._logged = address, logged
        self._hosts, self._host = [(address.host, address.port), *address.fallbacks], 0
        login = address.username, address.password, address.tls
        self._probes = probes_of(self._hosts, *login) if address.fallbacks else None
        client_id, self._is_held = seat or Seat(f"crossfix{secrets.token_hex(7)}", lambda: True)
        self._held_back: deque[Message] = deque(maxlen=MAX_UNACKNOWLEDGED)
        self._stall_s = math.inf if keeps_late else STALL_S
        #: The subscriptions that the broker may refuse.
        self._optional = optional
        #: How many times the broker has accepted the connection.
        self.connections = 0
        #: True while the broker is connected and its subscriptions are in place.
        self.ready = False
        #: Why it is not, in plain words.
        self.problem: str | None = None
        #: Is shown each message that is dropped unread because too many wait.
        self.on_overflow: Callable[[Message], None] = lambda _: None
        self._topics = list(topics)
        self._drops = drops
        self._will = will
        self._inbox: deque[Message] = deque()
        self._inbox_bytes = self._unsent_bytes = 0
        self._most_bytes = MAX_BACKLOG_BYTES
        self._retry_s = 0.0
        self._polled_s = self._heard_s = time.monotonic()
        self._client = client = BulkClient(CallbackAPIVersion.VERSION2, client_id)
        client.connect_timeout = 2
        client.max_queued_messages_set(MAX_UNACKNOWLEDGED)
        client.on_socket_open = _on_socket_open
        client.on_connect = self._on_connect
        client.on_subscribe = self._on_subscribe
        client.on_disconnect = self._on_disconnect
        client.on_message = self._on_message
        if address.username:
            client.username_pw_set(address.username, address.password)
        if address.tls:
            client.tls_set_context(address.tls)
        if will:
            client.will_set(will.topic, will.payload, retain=will.retain)

    @property
    def answering(self) -> bool:
        """Whether a node that subscribes to its own heartbeat is getting messages. Any thread may ask.

        A broker that hangs keeps its sockets open, so `ready` stays true until MQTT's keep-alive runs out.
        """
        return self.ready and time.monotonic() < self._heard_s + SILENT_S

    def poll(self, timeout_s: float, most_bytes: int = MAX_BACKLOG_BYTES) -> list[Message]:
        """Wait for input at most this long, then return what has come. Past `most_bytes` the oldest is shed."""
        self._most_bytes = most_bytes
        if not self._is_held():
            time.sleep(timeout_s)
            return []
        for _ in range(len(self._held_back)):
            self.publish(self._held_back.popleft())
        if self._probes and (host := choose(self._probes, self._host)) != self._host:
            self._move_to(host)
        elif self.ready and time.monotonic() > self._polled_s + self._stall_s:
            self._start_afresh()
        if self._client.socket() is None:
            self._connect(timeout_s)
        started_s = time.monotonic()
        if self._exchange(timeout_s):
            stop_s = time.monotonic() + MAX_READ_S
            while self._exchange(0) and time.monotonic() < stop_s:
                pass
        self._client.loop_misc()
        self._polled_s = time.monotonic()
        if self.ready and self._polled_s > started_s + timeout_s + self._stall_s:
            self._start_afresh()
        messages, self._inbox, self._inbox_bytes = list(self._inbox), deque(), 0
        return messages

    def publish(self, message: Message) -> bool:
        """Send a message. Return False if it had to be dropped."""
        if not self._is_held():
            self._held_back += [message] * bool(message.qos)
            return bool(message.qos)
        if message.qos:
            queued = self._client.publish(*message[:2], message.qos, message.retain).rc != mqtt.MQTT_ERR_QUEUE_SIZE
            self._drops.count("unsent", not queued)
            return queued
        if has_room := self._has_room([message]):
            self._client.publish(message.topic, message.payload, retain=message.retain)
        return has_room

    def publish_all(self, messages: list[Message]) -> None:
        """Send messages whose topics are known to be valid, in order. Each run of them at QoS 0 goes as one block."""
        for qos, run in groupby(messages, attrgetter("qos")):
            if qos:
                for message in run:
                    self.publish(message)
            elif self._is_held() and self._has_room(block := list(run)):
                self._client.write(block)

    def subscribe(self, topics: list[str]) -> None:
        """Change the subscriptions to these."""
        if topics == self._topics or not self._is_held():
            return
        dropped, self._topics = set(self._topics).difference(topics), list(topics)
        if self._client.is_connected():
            self._client.subscribe([(topic, 0) for topic in topics])
            if dropped:
                self._client.unsubscribe(sorted(dropped))

    def close(self) -> None:
        """Send what is waiting and the last will, and disconnect."""
        if self.ready and self._will:
            self.publish(self._will)
        self.ready = False
        self._client.on_disconnect = None
        if not self._is_held():  # Even a goodbye would send what is waiting.
            return
        self._client.disconnect()
        stop_s = time.monotonic() + 1
        while self._client.socket() is not None and time.monotonic() < stop_s:
            self._exchange(0.05)

    def _has_room(self, messages: list[Message]) -> bool:
        """Count messages at QoS 0 as waiting to be sent, or else as dropped."""
        if not self._client.want_write():
            self._unsent_bytes = 0
        if not self.ready or self._unsent_bytes > MAX_BACKLOG_BYTES:
            self._drops.count("unsent", len(messages))
            return False
        self._unsent_bytes += sum([len(message.payload) for message in messages])
        return True

    def _exchange(self, timeout_s: float) -> bool:
        """Move bytes both ways. Return whether any came in."""
        sock: Any = self._client.socket()
        if sock is None:
            return False
        decrypted = isinstance(sock, ssl.SSLSocket) and sock.pending() > 0
        writers = [sock] if self._client.want_write() else []
        readable, writable, _ = select.select([sock], writers, [], 0 if decrypted else max(timeout_s, 0))
        if writable and self._is_held():
            self._client.loop_write()
        if (readable or decrypted) and self._is_held():  # An acknowledgement has paho send what is waiting.
            self._heard_s = time.monotonic()
            self._take(self._client.read())
        return bool(readable or decrypted)

    def _connect(self, timeout_s: float) -> None:
        self.ready = False
        if (wait_s := self._retry_s - time.monotonic()) > 0 or not self._is_held():
            time.sleep(max(min(wait_s, timeout_s), 0))
            return
        try:
            self._client.connect(self.address.host, self.address.port, KEEPALIVE_S)
        except (OSError, UnicodeError) as error:
            self._fail(f"cannot reach the broker at {self.address}: {error}")
        self._retry_s = time.monotonic() + RETRY_S

    def _move_to(self, host: int) -> None:
        """Change to another broker. The one that is left sends the last will."""
        left, self._host = self.address, host
        self.address = replace(left, host=self._hosts[host][0], port=self._hosts[host][1])
        if self._logged:
            log.warning("changing from the broker at %s to %s", left, self.address)
        self.problem, self._retry_s = "it is changing to another broker", 0
        self._connect(0)

    def _start_afresh(self) -> None:
        self._drops.count("stall", reason="this process was paused, so it drops what came meanwhile and reconnects")
        self.ready, self.problem = False, "it is reconnecting after a pause"
        self._inbox.clear()
        self._client.disconnect()
        self._retry_s = 0
        self._connect(0)

    def _fail(self, problem: str) -> None:
        if problem != self.problem and self._logged:
            log.warning("%s; retrying", problem)
        self.ready, self.problem = False, problem

    def _succeed(self) -> None:
        if not self.ready and self._logged:
            log.info("connected to %s", self.address)
        self.ready, self.problem = True, None

    def _on_connect(self, client: mqtt.Client, _data: Any, _flags: Any, reason: Any, _properties: Any) -> None:
        self.connections += not reason.is_failure
        if reason.is_failure:
            self._fail(f"the broker at {self.address} refused the connection: {reason}")
        elif self._topics:
            client.subscribe([(topic, 0) for topic in self._topics])
        else:
            self._succeed()

    def _on_subscribe(self, client: mqtt.Client, _data: Any, _id: int, reasons: list[Any], _properties: Any) -> None:
        answers = zip(self._topics, reasons, strict=False)
        if refused := [topic for topic, reason in answers if reason.is_failure and topic not in self._optional]:
            self._fail(f"the broker at {self.address} refused a subscription to {refused[0]}")
            client.disconnect()
        else:
            self._succeed()

    def _on_disconnect(self, *_: Any) -> None:
        if self.ready or self.problem is None:
            turned_away = self.address.tls and not self.ready
            hint = "; it may want a client certificate (cert_file) that it trusts" if turned_away else ""
            self._fail(f"lost the connection to the broker at {self.address}{hint}")

    def _on_message(self, _client: mqtt.Client, _data: Any, message: mqtt.MQTTMessage) -> None:
        """Take one that a broker has sent at a higher QoS than was asked for."""
        self._take([(message._topic, bytes(message.payload), bool(message.retain))])

    def _take(self, received: list[tuple[bytes, bytes, bool]]) -> None:
        inbox, overflow = self._inbox, 0
        for topic, payload, retain in received:
            if len(payload) > MAX_MESSAGE_BYTES:
                self._drops.count("oversize", reason=f"refused a message of over {MAX_MESSAGE_BYTES >> 20} MB")
                continue
            try:
                inbox.append(tuple.__new__(Message, (topic.decode(), payload, retain, 0)))  # Twice as quick as a call.
            except UnicodeDecodeError:
                self._drops.count("malformed", reason="refused a message whose topic is not UTF-8")
                continue
            self._inbox_bytes += len(payload)
        while self._inbox_bytes > self._most_bytes and len(inbox) > 1:
            self.on_overflow(oldest := inbox.popleft())
            self._inbox_bytes -= len(oldest.payload)
            overflow += 1
        self._drops.count("overflow", overflow, "more has come than this process can take, so the oldest is dropped")


def wait_for_connections(
    connections: list[BrokerConnection], timeout_s: float, *alarms: socket.socket
) -> list[BrokerConnection]:
    """Wait at most this long, or until an alarm has bytes to read. Return the connections that have bytes to move."""
    sockets: dict[Any, BrokerConnection] = {
        sock: each for each in connections if (sock := each._client.socket()) is not None and each._is_held()
    }
    writers = [sock for sock, connection in sockets.items() if connection._client.want_write()]
    readable, writable, _ = select.select([*sockets, *alarms], writers, [], max(timeout_s, 0))
    return [sockets[sock] for sock in {*readable, *writable}.difference(alarms)]


def _on_socket_open(client: Any, _data: Any, sock: Any) -> None:
    client.start_stream()
    # Nagle's algorithm would hold a small message back for up to 40 ms.
    sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
