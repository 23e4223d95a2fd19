"""Running slow work with the broker beside the nodes, so that neither its time nor its bytes hold up a position."""

import math
import socket
import threading
import time
from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Protocol, Self

from crossfix.shared.transport.address import BrokerAddress
from crossfix.shared.transport.broker import STALL_S, BrokerConnection, Message, Seat, wait_for_connections
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.retained import Retained

#: The longest that a task waits for a message between its steps.
STEP_S = 0.05
#: What a task reads is asked for, and may be large: all of a site's tags, for one.
MAX_INPUT_BYTES = 128 << 20


class Task(Protocol):
    """Messages in, messages out, as with a node. A step may take seconds. Times are monotonic."""

    @property
    def subscriptions(self) -> list[str]:
        """The topics that it wants now."""

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Take all that has arrived, and return what to publish."""


class TaskRunner:
    """As a context, it runs a task on a thread and a connection of its own.

    The task's retained messages are kept at the broker by `retained`. If a step raises, `stop` is set, and the error is
    raised again when the context ends. It rests for `rest_s` after each step, so that batches grow. The broker may
    refuse the `optional` subscriptions.
    """

    def __init__(
        self,
        task: Task,
        broker: BrokerAddress,
        stop: threading.Event,
        *,
        logged: bool,
        keeps_late: bool = False,
        rest_s: float = 0.0,
        optional: Collection[str] = (),
        seat: Seat | None = None,
    ) -> None:
        self._task, self._stop, self._rest_s = task, stop, rest_s
        drops = Drops(logged=False)
        self._connection = BrokerConnection(
            broker, task.subscriptions, drops, logged=logged, keeps_late=keeps_late, optional=optional, seat=seat
        )
        self._thread = threading.Thread(target=self._run, name="broker task", daemon=True)
        self._closed = False
        self._failure: Exception | None = None
        self.retained = Retained()
        #: Its owner may set this to a function that is called before the first step of each connection.
        self.on_connection: Callable[[], None] = lambda: None
        #: The same for the first step after a pause of the process. It is given the pause's length, and the time.
        self.on_pause: Callable[[float, float], None] = lambda _pause_s, _now_s: None
        self._polled_s = math.inf
        self._alarm, self._button = socket.socketpair()
        self._alarm.setblocking(False)
        self._button.setblocking(False)

    @property
    def ready(self) -> bool:
        """Whether the broker is connected, and the task's subscriptions are in place. Any thread may ask."""
        return self._connection.ready

    def wake(self) -> None:
        """From any thread, have the task take a step now."""
        with suppress(OSError):  # It is closed, or has been woken already.
            self._button.send(b"!")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def close(self) -> None:
        """From any thread, have the task end, without waiting for that."""
        self._closed = True

    def __exit__(self, *_: object) -> None:
        self.close()
        self._thread.join(1)
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        try:
            while not self._closed:
                self._turn()
                time.sleep(self._rest_s)
        except Exception as error:
            self._failure = error
            self._stop.set()
        finally:
            for each in (self._connection, self._alarm, self._button):
                each.close()

    def _turn(self) -> None:
        connection = self._connection
        connection.subscribe([*self._task.subscriptions, *self.retained.subscriptions])
        wait_for_connections([connection], STEP_S, self._alarm)
        with suppress(BlockingIOError):
            self._alarm.recv(4096)
        connections, received = connection.connections, connection.poll(0, MAX_INPUT_BYTES)
        if connection.connections != connections:
            self.on_connection()
        before_s, self._polled_s = self._polled_s, time.monotonic()
        if self._polled_s > before_s + STALL_S:
            self.on_pause(self._polled_s - before_s, self._polled_s)
        outgoing = self._task.step(received, self._polled_s)
        for message in outgoing:
            if not message.retain:
                connection.publish(message)
        self.retained.add([message for message in outgoing if message.retain])
        self.retained.step(connection, received, time.monotonic())
