"""Running slow work with the broker beside the nodes, so that neither its time nor its bytes hold up a position."""

import socket
import threading
import time
from contextlib import suppress
from typing import Protocol, Self

from crossfix.shared.transport.broker import BrokerAddress, BrokerConnection, Message, wait_for_connections
from crossfix.shared.transport.drops import Drops
from crossfix.shared.transport.retained import Retained

#: The longest that a task waits for a message between its steps.
STEP_S = 0.05
#: What a task reads is asked for, and may be large: all of a site's tags, for one.
MAX_INPUT_BYTES = 128 << 20


class Task(Protocol):
    """Messages in, messages out, as with a node. A step may take seconds. Times are monotonic."""

    subscriptions: list[str]

    def step(self, messages: list[Message], now_s: float) -> list[Message]:
        """Take all that has arrived, and return what to publish."""


class TaskRunner:
    """As a context, it runs a task on a thread and a connection of its own.

    The task's retained messages are kept at the broker by `retained`. If a step raises, `stop` is set, and the error is
    raised again when the context ends.
    """

    def __init__(
        self, task: Task, broker: BrokerAddress, stop: threading.Event, *, logged: bool, keeps_late: bool = False
    ) -> None:
        self._task, self._stop = task, stop
        self._connection = BrokerConnection(
            broker, task.subscriptions, Drops(logged=False), logged=logged, keeps_late=keeps_late
        )
        self._thread = threading.Thread(target=self._run, name="broker task", daemon=True)
        self._closed = False
        self._failure: Exception | None = None
        self.retained = Retained()
        self._alarm, self._button = socket.socketpair()
        self._alarm.setblocking(False)
        self._button.setblocking(False)

    def wake(self) -> None:
        """From any thread, have the task take a step now."""
        with suppress(OSError):  # It is closed, or has been woken already.
            self._button.send(b"!")

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed = True
        self._thread.join(1)
        if self._failure:
            raise self._failure

    def _run(self) -> None:
        try:
            while not self._closed:
                self._turn()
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
        received = connection.poll(0, MAX_INPUT_BYTES)
        outgoing = self._task.step(received, time.monotonic())
        for message in outgoing:
            if not message.retain:
                connection.publish(message)
        self.retained.add([message for message in outgoing if message.retain])
        self.retained.step(connection, received, time.monotonic())
